"""Decoded audio, kept between epochs. A small model learns from Opus or MP3 faster than one core decodes it."""

import os
from collections.abc import Callable, Hashable

import numpy as np

from auricle.data.sources.members import file_of

_BYTES_PER_ENTRY = 500  # of the key and the array's header
_BYTES_PER_SECOND = 4 * 16000
_LEAST_SHARE = 0.1


class AudioCache:
    """Keeps what it is first asked for, until it is full. Epochs are shuffled, so no other choice would hit more often.

    It changes no result: a file that was changed or has gone is read again.
    """

    def __init__(self, most_bytes: int, corpus_seconds: float) -> None:
        share = min(1.0, most_bytes / max(1.0, corpus_seconds * _BYTES_PER_SECOND))
        self.share = share if share >= _LEAST_SHARE else 0.0  # of the corpus; a sliver would only take memory
        self.bytes_left = most_bytes if self.share else 0
        self._waves: dict[Hashable, np.ndarray] = {}

    def fetch(self, path: str, what: Hashable, read: Callable[[], np.ndarray]) -> np.ndarray:
        """`what` says all else that decides the samples. The caller may change the array that it gets."""
        try:
            status = os.stat(file_of(path))
        except (OSError, ValueError):
            return read()  # which explains the fault
        key = (path, status.st_size, status.st_mtime_ns, what)
        if key in self._waves:
            return self._waves[key].copy()
        wave = read()
        if wave.nbytes + _BYTES_PER_ENTRY <= self.bytes_left:
            self._waves[key] = wave.copy()
            self.bytes_left -= wave.nbytes + _BYTES_PER_ENTRY
        return wave
