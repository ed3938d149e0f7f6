"""A recogniser's probabilities for whole folders, stored once, and the search for a word in them."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import auricle
from auricle.files import read_json, write_json
from auricle.inference import Faults, OutputStore, Span, Transcriber
from auricle.text import Vocabulary

from .spotting import find_matches, with_pauses_as_spaces

_FLOOR = -20.0  # of a log probability; the store keeps three digits
_VALUES_AT_ONCE = 2**20  # frames times tokens
_FRAMES_OF_A_LETTER = 25  # at most, for the overlap of two blocks
_MOST_LETTERS = 200
_CONTEXT_SECONDS = 2.0
_WHOLE = 0  # the store's `hop`, as all frames are kept


class Hit(NamedTuple):
    file: str
    start: float  # seconds
    end: float
    score: float  # the probability per letter of the word there, from 0 to 1
    context: str  # what the recogniser writes around it


class WordIndex:
    """`folder` must stand for the model. Each recording's frames lie between two rows that no word can cross."""

    def __init__(self, folder: Path, vocabulary: Vocabulary, channel: int | None = None) -> None:
        self.vocabulary = vocabulary
        self.channel = channel
        self.store = OutputStore(folder, len(vocabulary))
        self._facts = folder / "frames.json"

    def missing(self, paths: Sequence[str], faults: Faults) -> list[str]:
        """Those that are new, or have changed."""
        stored = {key for key, _ in self.store.finished(_WHOLE)}
        return [path for path, key in self._keys(paths, faults).items() if key not in stored]

    def _keys(self, paths: Sequence[str], faults: Faults) -> dict[str, int]:
        keys = {}
        for path in paths:
            with faults.skipping(path):
                keys[path] = self.store.key_of(path, self.channel)
        return keys

    def add(self, paths: Sequence[str], model: Transcriber, faults: Faults) -> None:
        write_json(self._facts, {"seconds": model.encoder.hop / model.encoder.sample_rate})
        for frames in model.logits(model.sources(paths)):
            with faults.skipping(frames.source.name):
                self.add_logits(frames.source.name, frames.blocks)

    def add_logits(self, path: str, blocks: Iterable[np.ndarray]) -> None:
        key = self.store.key_of(path, self.channel)
        spans: list[Span] = []
        for block in blocks:
            if not self.store.has_room(len(block)):
                self.store.check_room(len(block))
            start = spans[-1].stop if spans else 0
            spans.append(Span(start, start + len(block)))
            self.store.append({(key, spans[-1]): torch.from_numpy(block).log_softmax(-1).clamp(min=_FLOOR).numpy()})
        rows = self.store.rows_of(key)
        self.store.mark_finished(key, _WHOLE, [edge for span in spans for edge in (rows[span].start, rows[span].stop)])

    def search(self, phrase: str, paths: Sequence[str], most: int) -> list[Hit]:
        """The best first."""
        tokens = spelling_of(phrase, self.vocabulary)
        stored = dict(self.store.finished(_WHOLE))
        keys = self._keys(paths, Faults())
        recordings = {path: _ranges(stored[key]) for path, key in keys.items() if key in stored}
        found: list[tuple[float, str, int, int]] = []
        for block in self._blocks(recordings, overlap=_FRAMES_OF_A_LETTER * len(tokens)):
            found += self._matches_in(block, tokens, most)
        seconds = read_json(self._facts).get("seconds", 0.0)
        context = round(_CONTEXT_SECONDS / seconds) if found else 0
        return [
            Hit(
                path,
                round(start * seconds, 3),
                round(stop * seconds, 3),
                round(math.exp(score / len(tokens)), 4),
                self._best_guess(recordings[path], range(max(0, start - context), stop + context)),
            )
            for score, path, start, stop in heapq.nlargest(most, found, key=lambda match: match[0])
        ]

    def _blocks(self, recordings: dict[str, list[range]], overlap: int) -> Iterator[list["_Part"]]:
        """Many short recordings are searched together, and a long one in parts that overlap."""
        size = max(_VALUES_AT_ONCE // len(self.vocabulary), 2 * overlap)
        block: list[_Part] = []
        filled = 0
        for path, rows in recordings.items():
            length = sum(map(len, rows))
            for start in range(0, length, size):
                heard = range(max(0, start - overlap), min(length, start + size + overlap))
                block.append(_Part(path, range(start, start + size), heard.start, self._read(rows, heard)))
                filled += len(heard)
                if filled >= size:
                    yield block
                    block = []
                    filled = 0
        if block:
            yield block

    def _matches_in(self, block: list["_Part"], tokens: list[int], most: int) -> Iterator[tuple[float, str, int, int]]:
        vocabulary = self.vocabulary
        wall = np.full((2, len(vocabulary)), 100 * _FLOOR, np.float32)
        scores = np.concatenate([*(rows for part in block for rows in (wall, part.scores)), wall])
        firsts = np.cumsum([len(wall), *(len(wall) + len(part.scores) for part in block)])
        scores = with_pauses_as_spaces(scores, vocabulary, np.concatenate([firsts - 1, firsts - 2]))
        for score, start, stop in find_matches(scores, tokens, vocabulary, most):
            at = int(firsts.searchsorted(start, "right")) - 1
            if not 0 <= at < len(block):
                continue
            part = block[at]
            shift = part.first - int(firsts[at])
            if stop <= firsts[at] + len(part.scores) and start + shift in part.own:
                yield score, part.path, start + shift, stop + shift

    def _read(self, rows: list[range], frames: range) -> np.ndarray:
        parts = []
        first = 0
        for own in rows:
            if wanted := own[max(0, frames.start - first) : max(0, frames.stop - first)]:
                parts.append(self.store.read(wanted))
            first += len(own)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _best_guess(self, rows: list[range], frames: range) -> str:
        return self.vocabulary.decode(self._read(rows, frames).argmax(-1).tolist())


class _Part(NamedTuple):
    path: str
    own: range  # the frames at which its matches may start
    first: int  # the frame that its scores begin with
    scores: np.ndarray


def _ranges(edges: np.ndarray) -> list[range]:
    return [range(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def spelling_of(phrase: str, vocabulary: Vocabulary) -> list[int]:
    """Its tokens, or an error that names what the model cannot write."""
    if not (tokens := vocabulary.spelling(phrase)):
        lacking = dict.fromkeys(letter for letter in vocabulary.nearest_spelling(phrase) if isinstance(letter, str))
        why = f"the model cannot write {' '.join(lacking)}" if lacking else "it has no letters"
        raise auricle.InputError(f"'{phrase}' cannot be searched for, as {why}. Spell it as the training texts do.")
    if len(tokens) > _MOST_LETTERS:
        raise auricle.InputError(f"A phrase may have {_MOST_LETTERS} letters. Search for a part of it.")
    return tokens
