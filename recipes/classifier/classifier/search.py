"""Ranking stored windows: by their likeness to examples, by a trained class's confidence, or by its doubt."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

import auricle
from auricle.data import derive_rng, measure_audio
from auricle.inference import Faults, advance_progress, file_progress

from .answers import Window
from .frozen.store import Span, Store

_ROWS_AT_ONCE = 2**16
_MOST_IN_AN_EXAMPLE = 100  # windows
_STRETCH = re.compile(r"(.+)@(\d+\.?\d*)(?:-(\d+\.?\d*))?", re.DOTALL)


class Hit(NamedTuple):
    window: Window
    score: float
    remark: str = ""


@dataclass
class Query:
    """With a `bias` it is a class's linear layer, and scores are confidences. Without, they are cosines."""

    direction: np.ndarray
    bias: float | None = None
    doubtful: bool = False

    def merits(self, store: Store, rows: range) -> np.ndarray:
        """Higher is better."""
        values = self._values(store, rows)
        return -np.abs(values) if self.doubtful else values

    def score(self, store: Store, row: int) -> float:
        value = self._values(store, range(row, row + 1))[0]
        return float(value if self.bias is None else expit(value))

    def _values(self, store: Store, rows: range) -> np.ndarray:
        products, norms = store.products(self.direction, rows)
        return products if self.bias is None else products * norms + self.bias


def likeness(store: Store, examples: Iterable[Window]) -> Query:
    """To the mean direction of these windows."""
    return Query(_unit(np.sum([_unit(store.embedding(row_of(store, window))) for window in examples], axis=0)))


def row_of(store: Store, example: Window) -> int:
    try:
        return store.rows(example.path, [example.span], lambda _: None)[0]
    except auricle.AudioError as error:
        raise auricle.InputError(f"The example {example.path} cannot be read ({error}). Check its path.") from None


def example_windows(store: Store, given: str) -> list[Window]:
    """Of a clip, or of `FILE@START-END` in seconds. A short stretch is heard with what surrounds it."""
    stretch = None if os.path.exists(given) else _STRETCH.fullmatch(given)
    path = os.path.realpath(os.path.expanduser(stretch[1] if stretch else given))
    try:
        rate, length = measure_audio(path, store.channel)
    except auricle.AudioError as error:
        raise auricle.InputError(f"--like={given} cannot be read ({error}). Give a clip, or FILE@12.5-15.") from None
    start = 0
    stop = (end := round(1000 * length / rate))
    if stretch:
        start = round(1000 * float(stretch[2]))
        stop = min(round(1000 * float(stretch[3])) if stretch[3] else start + store.window, end)
        if start >= stop:
            raise auricle.InputError(f"--like={given} is no stretch of that recording, which lasts {end / 1000:g} s.")
    if stop - start < store.window:
        start = max(0, min((start + stop - store.window) // 2, end - store.window))
        stop = min(start + store.window, end)
    if stop - start > _MOST_IN_AN_EXAMPLE * store.window:
        raise auricle.InputError(
            f"--like={given} is longer than the limit of {_MOST_IN_AN_EXAMPLE} windows. Name the call, as FILE@12.5-15."
        )
    return [Window(path, span) for span in store.spans(start, stop)]


class Archive:
    """The stored windows of some recordings, `hop` milliseconds apart. It keeps a byte for each row of the store."""

    def __init__(self, store: Store, files: Iterable[tuple[str, str]], hop: int, faults: Faults) -> None:
        """`files` are paths, each with its name to show. Those that are new are embedded."""
        self.store = store
        self.hop = hop
        self.names = {os.path.realpath(path): name for path, name in files}
        self.paths: dict[int, str] = {}
        for path in self.names:
            with faults.skipping(path):
                self.paths[store.key(path)] = path
        finished = {key for key, _ in store.finished(hop)}
        new = [path for key, path in self.paths.items() if key not in finished]
        with file_progress(len(new)) as bar:
            for path in new:
                with faults.skipping(path):
                    store.add_recording(path, hop, partial(advance_progress, bar))
        self.is_searched = np.zeros(len(store), bool)
        for key, rows in store.finished(hop):
            if key in self.paths:
                self.is_searched[rows] = True

    def __len__(self) -> int:
        return int(np.count_nonzero(self.is_searched))

    def search(self, query: Query, count: int, at_random: int, known: Iterable[Window]) -> list[Hit]:
        """The best `count`, and then some drawn at random. None is mostly the same audio as another, or a `known`."""
        taken: dict[str, list[Span]] = defaultdict(list)
        for path, span in known:
            taken[path].append(span)
        answered = sum(map(len, taken.values()))
        # Each window that is taken can put so many neighbours out of the running.
        enough = (count + at_random + answered) * (self.store.window // self.hop + 2)

        def fresh(rows: np.ndarray, remark: str) -> Iterator[Hit]:
            for row in rows.tolist():
                key, span = self.store.place_of(row)
                path = self.paths[key]
                if not any(_mostly_the_same(span, other) for other in taken[path]):
                    taken[path].append(span)
                    yield Hit(Window(path, span), query.score(self.store, row), remark)

        best = fresh(self._top(partial(query.merits, self.store), enough), "")
        hits = list(itertools.islice(best, count))
        rng = derive_rng("search", answered, *(each.window.span.start for each in hits))
        drawn = fresh(self._top(lambda rows: rng.random(len(rows)), enough if at_random else 0), "drawn at random")
        return [*hits, *itertools.islice(drawn, at_random)]

    def _top(self, merits_of: Callable[[range], np.ndarray], count: int) -> np.ndarray:
        """The rows of highest merit, best first."""
        best = np.zeros(0, np.int64)
        merits = np.zeros(0, np.float32)
        for first in range(0, len(self.is_searched) if count else 0, _ROWS_AT_ONCE):
            rows = first + np.flatnonzero(self.is_searched[first : first + _ROWS_AT_ONCE])
            if len(rows):
                found = merits_of(range(rows[0], rows[-1] + 1))[rows - rows[0]]
                best = np.concatenate([best, rows])
                merits = np.concatenate([merits, found])
                kept = np.argpartition(-merits, min(count, len(best) - 1))[:count]
                best = best[kept]
                merits = merits[kept]
        return best[np.lexsort((best, -merits))]


def _mostly_the_same(first: Span, second: Span) -> bool:
    shared = min(first.stop, second.stop) - max(first.start, second.start)
    return 2 * shared >= first.stop - first.start


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(float(np.linalg.norm(vector)), 1e-30)
