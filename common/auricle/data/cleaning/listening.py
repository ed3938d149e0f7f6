"""One pass over the audio gives what cleaning needs, for every 32 ms. It is kept on disk, so a scan carries on."""

import os
import re
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from auricle.data.clip import Clip
from auricle.data.sources.audio_file import read_audio
from auricle.data.sources.members import file_of
from auricle.errors import AudioError
from auricle.processes import helper_pool
from auricle.progress import progress_bar
from auricle.seeds import derive_seed
from auricle.systems import usable_cores

CACHE_NAME = ".cleaning-cache"
RATE = 16000
HOP = 512
FRAME_SECONDS = HOP / RATE
_BLOCK_FRAMES = 4000  # about two minutes: what a helper takes at once, and what a stop loses
_CONTEXT_FRAMES = 64  # heard on each side of a block
_SECONDS_AT_RISK = 2.0  # of work, in a kill


class Sense(NamedTuple):
    """Something to learn about audio. Give it a new `name` whenever its results change."""

    name: str
    dtype: str
    hear: Callable[[np.ndarray], np.ndarray]  # from samples at RATE to a value for each HOP of them


FrameFeatures = dict[str, np.ndarray]  # by the sense's name, for each frame of a clip
Listen = Callable[[Sequence[Clip]], Iterator[FrameFeatures | AudioError]]


class _Block(NamedTuple):
    path: str
    rate: int
    start: int  # of its clip, in samples at that rate
    stop: int
    first: int  # its first frame within the clip
    channel: int | None


def frames_of(clip: Clip) -> int:
    return _frames(clip.start, clip.stop or 0, clip.rate)


def _frames(start: int, stop: int, rate: int) -> int:
    return max(1, (stop - start) * RATE // (rate * HOP))


@contextmanager
def listening(
    senses: Sequence[Sense], channel: int | None, cache: Path | None, title: str = "Cleaning"
) -> Iterator[Listen]:
    """A function from measured clips to what the senses hear in each, in order. It works on all cores."""
    with ExitStack() as stack:
        store = stack.enter_context(closing(_Store(cache)))
        pool = stack.enter_context(helper_pool(usable_cores()))
        bar = stack.enter_context(progress_bar(title, 0, " s of audio", transient=True))

        def listen(clips: Sequence[Clip]) -> Iterator[FrameFeatures | AudioError]:
            blocks = [_blocks(clip, channel) for clip in clips]
            keys = {block: [_key(block, sense) for sense in senses] for own in blocks for block in own}
            new = [block for block in keys if not all(key in store for key in keys[block])]
            answers = pool.share_out(partial(_hear, senses), new, 1 + len(new) // 256)
            waiting = set(new)
            faults = dict[_Block, AudioError]()
            bar.total = (bar.total or 0) + round(sum(clip.duration for clip in clips))
            for clip, own in zip(clips, blocks, strict=True):
                for block in own:
                    if block in waiting:
                        waiting.remove(block)
                        if isinstance(answer := next(answers), AudioError):
                            faults[block] = answer
                        else:
                            store.add(keys[block], answer)
                    bar.update(int(min(_BLOCK_FRAMES, frames_of(clip) - block.first) * FRAME_SECONDS))
                if fault := next((faults[block] for block in own if block in faults), None):
                    yield fault
                    continue
                joined = (b"".join(store[keys[block][at]] for block in own) for at in range(len(senses)))
                yield {sense.name: np.frombuffer(raw, sense.dtype) for sense, raw in zip(senses, joined, strict=True)}

        yield listen


def _blocks(clip: Clip, usual_channel: int | None) -> list[_Block]:
    channel = usual_channel if clip.channel is None else clip.channel
    firsts = range(0, frames_of(clip), _BLOCK_FRAMES)
    return [_Block(clip.path, clip.rate, clip.start, clip.stop or 0, first, channel) for first in firsts]


def _key(block: _Block, sense: Sense) -> int:
    version = ""
    with suppress(OSError):  # reading it will say what is wrong
        status = os.stat(file_of(block.path))
        version = f"{status.st_size} {status.st_mtime_ns}"
    return derive_seed(sense.name, version, *map(str, block)) // 2  # SQLite's integers have a sign


def _hear(senses: Sequence[Sense], block: _Block) -> list[bytes] | AudioError:
    frames = min(_BLOCK_FRAMES, _frames(block.start, block.stop, block.rate) - block.first)
    lead = min(block.first, _CONTEXT_FRAMES)
    start, stop = (
        min(block.stop, block.start + round(frame * FRAME_SECONDS * block.rate))
        for frame in (block.first - lead, block.first + frames + _CONTEXT_FRAMES)
    )
    try:
        wave = read_audio(block.path, RATE, start, stop, block.channel)
    except AudioError as error:
        return error
    wave = np.pad(wave, (0, HOP))  # resampling can be a sample short
    return [sense.hear(wave)[lead : lead + frames].astype(sense.dtype).tobytes() for sense in senses]


class _Store:
    """What was heard, by key. Nothing of it is in memory. It is only a cache, so a damaged one is begun again."""

    def __init__(self, path: Path | None) -> None:
        try:
            self._open(path)
        except sqlite3.DatabaseError:
            assert path is not None
            self._table.close()
            path.unlink()
            self._open(path)
        self._saved_at = time.monotonic()

    def _open(self, path: Path | None) -> None:
        # The run folder has a lock of its own, and many network disks have none.
        # The host of a Windows share must be part of the path, and so stand after an empty one.
        uri = re.sub(r"^file://(?!/)", "file:////", path.resolve().as_uri()) + "?nolock=1" if path else ""
        self._table = sqlite3.connect(uri, uri=True)
        self._table.execute("CREATE TABLE IF NOT EXISTS heard (key INTEGER PRIMARY KEY, content BLOB)")

    def __contains__(self, key: int) -> bool:
        return self._table.execute("SELECT 1 FROM heard WHERE key = ?", [key]).fetchone() is not None

    def __getitem__(self, key: int) -> bytes:
        return self._table.execute("SELECT content FROM heard WHERE key = ?", [key]).fetchone()[0]

    def add(self, keys: Sequence[int], contents: Sequence[bytes]) -> None:
        self._table.executemany("REPLACE INTO heard VALUES (?, ?)", zip(keys, contents, strict=True))
        if time.monotonic() > self._saved_at + _SECONDS_AT_RISK:
            self._table.commit()
            self._saved_at = time.monotonic()

    def close(self) -> None:
        self._table.commit()
        self._table.close()
