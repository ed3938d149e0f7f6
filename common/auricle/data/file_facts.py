"""Facts about files that took a read to learn. They are kept on disk, so that a scan carries on after any stop."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from auricle.data.sources.members import file_of, open_bytes
from auricle.errors import AudioError
from auricle.processes import become_helper, helper_pool
from auricle.seeds import derive_seed
from auricle.systems import usable_cores

CACHE_NAME = ".scan-cache"
Fact = tuple[int, int]
Learn = Callable[[str], Fact | AudioError]
Survey = Callable[[Sequence[str]], Iterator[Fact | AudioError]]

_RECORD_BYTES = 24  # a key and a fact, as three uint64
_BLOCKS = 8
_BLOCK_BYTES = 4096


class _Known:
    """By a hash of the file's path, size and time, and of the question. Faults are not kept: they may pass."""

    def __init__(self, cache: Path | None, question: str, learn: Learn) -> None:
        self.question = question
        self.learn = learn
        content = cache.read_bytes() if cache and cache.exists() else b""
        if cache and (torn := len(content) % _RECORD_BYTES):
            os.truncate(cache, len(content) - torn)
        records = np.frombuffer(content, "<u8", len(content) // _RECORD_BYTES * 3).reshape(-1, 3)
        order = records[:, 0].argsort()
        self.keys = records[order, 0]
        self.facts = records[order, 1:]

    def __call__(self, path: str) -> tuple[int | None, Fact | AudioError]:
        """The key to keep the fact under, if it is new, and the fact."""
        try:
            status = os.stat(file_of(path))
        except (OSError, ValueError):
            return None, self.learn(path)
        key = derive_seed(self.question, path, status.st_size, status.st_mtime_ns)
        place = self.keys.searchsorted(np.uint64(key))
        if place < len(self.keys) and int(self.keys[place]) == key:
            return None, (int(self.facts[place, 0]), int(self.facts[place, 1]))
        fact = self.learn(path)
        return None if isinstance(fact, AudioError) else key, fact


_known_in_helper: _Known


def _start_helper(known: _Known) -> None:
    global _known_in_helper
    _known_in_helper = known  # once, so that it is not sent with every task
    become_helper()


def _ask_in_helper(path: str) -> tuple[int | None, Fact | AudioError]:
    return _known_in_helper(path)


@contextmanager
def surveying(learn: Learn, question: str, cache: Path | None) -> Iterator[Survey]:
    """A function from paths to what `learn` says of each, in order. It works on all cores."""
    known = _Known(cache, question, learn)
    workers = min(2 * usable_cores(), 32)  # more than the cores: it mostly waits for the disk

    def survey(paths: Sequence[str]) -> Iterator[Fact | AudioError]:
        batch = max(1, len(paths) // (8 * workers))
        answers = pool.share_out(_ask_in_helper, paths, batch, known) if len(paths) > 4 else map(known, paths)
        with open(cache or os.devnull, "ab", buffering=0) as file:
            for key, fact in answers:
                if key is not None and not isinstance(fact, AudioError):
                    file.write(np.array([key, *fact], "<u8").tobytes())
                yield fact

    with helper_pool(workers, partial(_start_helper, known)) as pool:
        yield survey


def sample_content(path: str) -> Fact | AudioError:
    """Its size, and a hash of that and of a few blocks spread over it: reading all would take as long as an epoch."""
    try:
        with open_bytes(path) as file:
            size = file.seek(0, os.SEEK_END)
            digest = hashlib.blake2b(str(size).encode(), digest_size=8)
            for block in range(_BLOCKS):
                file.seek(max(0, size - _BLOCK_BYTES) * block // (_BLOCKS - 1))
                digest.update(file.read(_BLOCK_BYTES))
    except AudioError as error:
        return error
    except (OSError, ValueError) as error:
        return AudioError("unreadable", str(error))
    return size, int.from_bytes(digest.digest(), "little")
