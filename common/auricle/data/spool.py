"""Clips that wait on disk, for work that needs several passes over a corpus of any size."""

import itertools
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from auricle.data.clip import Clip

_CHUNK = 2000


def in_chunks(clips: Iterable[Clip]) -> Iterator[list[Clip]]:
    clips = iter(clips)
    while chunk := list(itertools.islice(clips, _CHUNK)):
        yield chunk


@contextmanager
def spooled(clips: Iterable[Clip]) -> Iterator[Callable[[], Iterator[Clip]]]:
    """Reads all the clips, and gives a function that goes through them again."""
    with tempfile.TemporaryFile() as file:
        chunks = 0
        for chunk in in_chunks(clips):
            pickle.dump(chunk, file)
            chunks += 1

        def again() -> Iterator[Clip]:
            file.seek(0)
            for _ in range(chunks):
                yield from pickle.load(file)

        yield again
