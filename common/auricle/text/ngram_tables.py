"""Reading an n-gram model, and asking it how likely the next word or character is."""

import gzip
import itertools
import mmap
from array import array
from bisect import bisect_left
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from auricle.errors import import_extra
from auricle.files.reading import read_lines
from auricle.progress import progress_bar
from auricle.text.ngrams import MARKERS

UNKNOWN, BEGIN, END = range(len(MARKERS))  # their numbers in every model
_UNLISTED_MARKERS = (-100.0, -1.0, -1.0)  # lmplz leaves out the last two if its text has no line end
_ROOT = 0
_BINARY_MARK = b"mmap lm "
_GZIP_MARK = b"\x1f\x8b"
_LINES_AT_ONCE = 2**16


class Ngrams(Protocol):
    """`entries` are its words or characters, after the `MARKERS`. A state stands for the text so far."""

    entries: list[str]

    def start(self, in_sentence: bool = True) -> Hashable:
        """The state at a sentence's beginning, or else with no context at all."""

    def score(self, state: Any, entry: int) -> tuple[float, Hashable]:
        """The log10 probability of that entry, and the state after it."""


def read_ngrams(path: Path) -> Ngrams:
    """ARPA text, which may be gzipped, or KenLM's binary format. A broken file raises `ValueError`."""
    with open(path, "rb") as file:
        head = file.read(len(_BINARY_MARK))
    if head == _BINARY_MARK:
        return KenlmBinary(path)
    if head.startswith(_GZIP_MARK):
        with gzip.open(path, "rb") as lines:
            return NgramTables(iter(lines))
    return NgramTables(map(str.encode, read_lines(path)))  # as bytes, a line splits only at ASCII's spaces


class NgramTables:
    """An ARPA model as four arrays with a row for each n-gram: 20 bytes, where a dictionary would take 200.

    Row 0 is the empty context. An n-gram's key is its context's row times the number of entries, plus its last entry.
    The keys are sorted. `shorter` is the row of its longest ending that the model has. A state is a row.
    """

    def __init__(self, lines: Iterator[bytes]) -> None:
        counts = _read_counts(lines)
        self._numbers = {marker.encode(): number for number, marker in enumerate(MARKERS)}
        self.keys = np.array([-1], np.int64)
        self.scores = np.zeros(1, np.float32)
        self.backoffs = np.zeros(1, np.float32)
        self.shorter = np.zeros(1, np.int32)
        with progress_bar("Reading the language model", sum(counts), " n-grams", transient=True) as bar:
            for order, count in enumerate(counts, 1):
                section = _Section(order)
                for first in range(0, count, _LINES_AT_ONCE):
                    size = min(_LINES_AT_ONCE, count - first)
                    section.read(itertools.islice(lines, size), self._numbers)
                    bar.update(size)
                following = rb"\end" + b"\\" if order == len(counts) else rb"\%d-grams:" % (order + 1)
                if len(section.scores) != count or _next_filled(lines) != following:
                    raise ValueError(f"it does not have the {count:,} {order}-grams that its header lists")
                self._add(section)
        self.entries = [entry.decode() for entry in self._numbers]
        self._columns = [column.data for column in (self.keys, self.scores, self.backoffs, self.shorter)]

    def start(self, in_sentence: bool = True) -> int:
        return 1 + BEGIN if in_sentence else _ROOT

    def score(self, state: int, entry: int) -> tuple[float, int]:
        keys, scores, backoffs, shorter = self._columns  # memory views give plain numbers, several times as fast
        total = 0.0
        while True:
            key = state * len(self.entries) + entry
            row = bisect_left(keys, key)
            if row < len(keys) and keys[row] == key:
                return total + scores[row], row
            total += backoffs[state]
            state = shorter[state]

    def _add(self, section: "_Section") -> None:
        if section.order == 1:
            section.add_missing_markers()
        grams = np.frombuffer(section.entries, np.int32).reshape(-1, section.order)
        contexts = np.full(len(grams), _ROOT)
        for column in grams.T[:-1]:
            contexts, is_found = self._find(contexts, column)
            if not is_found.all():
                raise ValueError(f"one of its {section.order}-grams begins with an n-gram that it lacks")
        keys, kept = np.unique(contexts * len(self._numbers) + grams[:, -1], return_index=True)
        shorter = np.zeros(len(kept)) if section.order == 1 else self._endings(contexts[kept], grams[kept, -1])
        self.keys = np.append(self.keys, keys)
        self.scores = np.append(self.scores, np.frombuffer(section.scores, np.float32)[kept])
        self.backoffs = np.append(self.backoffs, np.frombuffer(section.backoffs, np.float32)[kept])
        self.shorter = np.append(self.shorter, shorter.astype(np.int32))

    def _find(self, contexts: np.ndarray, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keys = contexts.astype(np.int64) * len(self._numbers) + entries
        rows = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return rows, self.keys[rows] == keys

    def _endings(self, contexts: np.ndarray, entries: np.ndarray) -> np.ndarray:
        """A pruned model may lack an n-gram's next shorter ending. It has every unigram."""
        endings = np.zeros(len(entries), np.int32)
        waiting = np.arange(len(entries))
        while len(waiting):
            contexts = self.shorter[contexts]
            endings[waiting], is_found = self._find(contexts, entries[waiting])
            waiting = waiting[~is_found]
            contexts = contexts[~is_found]
        return endings


class _Section:
    """An ARPA file's n-grams of one length."""

    def __init__(self, order: int) -> None:
        self.order = order
        self.entries = array("i")
        self.scores = array("f")
        self.backoffs = array("f")

    def read(self, lines: Iterator[bytes], numbers: dict[bytes, int]) -> None:
        """Unigrams are added to `numbers`."""
        end = 1 + self.order
        for line in lines:
            cells = line.split()
            try:
                if self.order == 1:
                    numbers.setdefault(cells[1], len(numbers))
                self.entries.extend([numbers[cell] for cell in cells[1:end]])
                self.scores.append(float(cells[0]))
                self.backoffs.append(float(cells[-1]) if len(cells) != end else 0.0)
            except (LookupError, ValueError):
                shown = line.decode(errors="replace").strip()[:100]
                raise ValueError(f"'{shown}' is not a {self.order}-gram of its words") from None

    def add_missing_markers(self) -> None:
        for number, score in enumerate(_UNLISTED_MARKERS):
            if number not in self.entries:
                self.entries.append(number)
                self.scores.append(score)
                self.backoffs.append(0.0)


def _read_counts(lines: Iterator[bytes]) -> list[int]:
    """The header's, after which `lines` is at the first unigram."""
    next((line for line in lines if line.strip() == b"\\data\\"), None)
    counts = []
    while (line := _next_filled(lines)).startswith(b"ngram "):
        counts.append(int(line.partition(b"=")[2]))
    if not counts or line != rb"\1-grams:":
        raise ValueError("it has no ARPA header")
    return counts


def _next_filled(lines: Iterator[bytes]) -> bytes:
    return next(filter(None, map(bytes.strip, lines)), b"")


class KenlmBinary:
    """KenLM's binary format, through KenLM's own reader, which is not built for every system."""

    def __init__(self, path: Path) -> None:
        kenlm = import_extra("flashlight.lib.text.decoder.kenlm", "lm")
        dictionary = import_extra("flashlight.lib.text.dictionary", "lm")
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            start = content.rfind(f"{MARKERS[UNKNOWN]}\0".encode())  # the file ends with them; the reader lists none
            if start < 0:
                raise ValueError("it lists no words")
            self.entries = list(dict.fromkeys([*MARKERS, *content[start:].decode().split("\0")[:-1]]))
        try:
            self._model = kenlm.KenLM(str(path), dictionary.Dictionary(self.entries))
        except RuntimeError as error:
            raise ValueError(str(error).strip().splitlines()[-1][:300]) from None

    def start(self, in_sentence: bool = True) -> Hashable:
        return self._model.start(not in_sentence)

    def score(self, state: Any, entry: int) -> tuple[float, Hashable]:
        after, score = self._model.score(state, entry)
        return score, after
