"""Which recordings go into which shard. It follows from the scan alone, so a second start plans the same."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from auricle.data.clip import SPLITS, Clip
from auricle.data.listings.layout import CHANNEL_COLUMN
from auricle.data.listings.shards import only_labels
from auricle.data.manifest import relative_name
from auricle.data.sources.members import as_member, file_of, size_of
from auricle.seeds import derive_seed

_BYTES_PER_SAMPLE = {"wav": 2.0, "flac": 1.1, "opus": 0.25}  # roughly, for the size of shards


class Encoding(NamedTuple):
    """With a `format`, each clip is cut out and encoded anew, in mono."""

    format: str | None = None
    sample_rate: int = 16000
    channel: int | None = None


@dataclass(slots=True)
class Sample:
    """What becomes one audio file in a tar."""

    path: str
    clips: list[str]  # the cells of each, as JSON, which takes a fraction of a dictionary's memory
    size: float
    changed: int  # the source's time


class Shard(NamedTuple):
    name: str
    first_key: int
    samples: list[Sample]

    def digest(self, root: str, encoding: Encoding) -> str:
        """By which a second start knows that it is written already."""
        sources = [(relative_name(each.path, root), each.clips, each.size, each.changed) for each in self.samples]
        return hashlib.sha256(json.dumps([self.first_key, encoding, sources]).encode()).hexdigest()


def plan_shards(clips: Iterable[Clip], root: str, most_bytes: float, encoding: Encoding) -> list[Shard]:
    samples: dict[str, dict[object, Sample]] = defaultdict(dict)
    for clip in clips:
        own = samples[clip.split]
        key = clip.id if encoding.format else clip.path
        if key not in own:
            own[key] = Sample(clip.path, [], _size(clip, encoding), os.stat(file_of(clip.path)).st_mtime_ns)
        own[key].clips.append(json.dumps(_cells(clip), ensure_ascii=False))
    shards = list[Shard]()
    keys = 0
    for split in SPLITS:
        for number, members in enumerate(_filled(_mixed(list(samples[split].values()), root), most_bytes)):
            shards.append(Shard(f"{split}-{number:06d}.tar", keys, members))
            keys += len(members)
    return shards


def _size(clip: Clip, encoding: Encoding) -> float:
    if encoding.format:
        return clip.duration * encoding.sample_rate * _BYTES_PER_SAMPLE[encoding.format]
    return size_of(clip.path)


def _cells(clip: Clip) -> dict[str, str]:
    folder = {} if as_member(clip.path) else {"folder": os.path.basename(os.path.dirname(clip.path))}
    speaker = {"speaker": clip.speaker} if clip.speaker else {}
    channel = {} if clip.channel is None else {CHANNEL_COLUMN: str(clip.channel)}
    return (
        {"id": clip.id}
        | folder
        | only_labels(clip.labels)
        | speaker
        | channel
        | {"start": str(clip.start), "stop": str(clip.stop)}
    )


def _mixed(samples: list[Sample], root: str) -> list[Sample]:
    """So that a few shards are a fair sample. What lies in shards already is slow to read in any order but theirs."""
    if samples and as_member(samples[0].path):
        return samples
    return sorted(samples, key=lambda each: derive_seed("pack", relative_name(each.path, root), each.clips[0]))


def _filled(samples: list[Sample], most_bytes: float) -> Iterator[list[Sample]]:
    shard = list[Sample]()
    size = 0.0
    for sample in samples:
        if shard and size + sample.size > most_bytes:
            yield shard
            shard = []
            size = 0.0
        shard.append(sample)
        size += sample.size
    if shard:
        yield shard
