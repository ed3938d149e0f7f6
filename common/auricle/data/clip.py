"""A stretch of one recording, on its way from a folder or table to a manifest, and from there to a batch."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from auricle.data.sources.audio_file import AudioFile
from auricle.data.sources.cache import AudioCache
from auricle.data.sources.decoders import Repair
from auricle.data.sources.source import AudioSource
from auricle.data.windows import cut_windows

SPLITS = ("train", "valid", "test")
UNLABELLED = "unlabelled"  # a fourth split, whose manifest exists only in a run that has such clips
RESERVED = "reserved"  # in no manifest: another run's held-out audio, which this one must not learn from
TRAINED_ON = "trained_on"  # in an evaluation, the clips that the model has learnt from
_WHOLE = Repair(0)


@dataclass(slots=True)
class Clip:
    """What a recipe's `prepare` yields, and its `example` is given. It holds no audio: `audio` reads that."""

    path: str
    id: str = ""
    split: str = ""
    duration: float = 0.0  # seconds
    start: int = 0  # in samples at the file's own rate
    stop: int | None = None  # exclusive
    labels: dict[str, str] = field(default_factory=dict)  # more manifest columns; `wrd` is the transcript
    channel: int | None = None
    source: str = ""  # the table and line that named it
    seconds: tuple[float, float | None] | None = None  # start and stop, where a table gave them as times
    reason: str = ""  # why it is left out, as a short phrase that can be counted
    detail: str = ""
    group: str = ""  # what a split keeps together; by default, the recording
    cache: AudioCache | None = field(default=None, repr=False, compare=False)  # the loader's
    speaker: str = ""  # where the corpus names one; a manifest has it only if `prepare` makes it a label
    repairs: Repair = _WHOLE  # what was wrong with its file
    measured: tuple[int, int, int] | None = None  # its file's rate, length and repairs, if the listing knows them
    origins: dict[str, str] = field(default_factory=dict)  # its `site`, `fold` and `source`, where a table names them

    @property
    def stretch(self) -> tuple[object, ...]:
        """Equal for rows that name the same audio."""
        return self.path, self.start, self.stop, self.seconds, self.channel

    @property
    def is_held_out(self) -> bool:
        """Whether it is validated or tested on, and so must not be learnt from."""
        return self.split in ("valid", "test", RESERVED)

    def rejected(self, reason: str, detail: str) -> "Clip":
        """This clip, bound for `rejected.csv`."""
        return self if self.reason else replace(self, reason=reason, detail=detail)

    def superseded(self, reason: str, detail: str) -> "Clip":
        """Rejected for good: a recipe may take back a row that is only `listed twice`, as one with another label."""
        return (replace(self, reason="") if self.reason == "listed twice" else self).rejected(reason, detail)

    @property
    def rate(self) -> int:
        """The file's own sample rate, once the clip is measured."""
        assert self.stop is not None
        return round((self.stop - self.start) / self.duration)

    def part(self, start: int, stop: int) -> "Clip":
        """These samples of its recording, with its labels."""
        return replace(self, id=f"{self.id}@{start}", start=start, stop=stop, duration=(stop - start) / self.rate)

    def windows(self, seconds: float, overlap: float = 0.0) -> Iterator["Clip"]:
        """Equal parts that share `overlap` of their length. The last ends with the clip; a short clip gives one."""
        assert self.stop is not None
        size = min(round(seconds * self.rate), self.stop - self.start)
        hop = max(1, round(size * (1 - overlap)))
        spans = cut_windows(self.stop - self.start, size, hop, end_aligned=True)
        return (self.part(self.start + span.start, self.start + span.stop) for span in spans)

    @property
    def audio(self) -> AudioSource:
        """The whole recording."""
        return AudioFile(self.path, self.channel)

    def read(self, sample_rate: int) -> np.ndarray:
        """Its audio, as mono float32."""
        read = partial(self.audio.read, sample_rate, self.start, self.stop)
        if self.cache is None:
            return read()
        return self.cache.fetch(self.path, (self.channel, sample_rate, self.start, self.stop), read)


class Rejection(NamedTuple):
    """A row of `rejected.csv`."""

    id: str
    path: str
    reason: str
    detail: str
    duration: float
    source: str

    @classmethod
    def of(cls, clip: Clip, reason: str, detail: str) -> "Rejection":
        return cls(clip.id, clip.path, reason, detail, clip.duration, clip.source)
