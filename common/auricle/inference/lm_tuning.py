"""Choosing a language model's weights, by the errors that they leave on clips whose text is known."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from auricle.inference.beam_search import BeamSearch
from auricle.inference.language_model import LanguageModel
from auricle.inference.search import Search
from auricle.progress import progress_bar
from auricle.text.characters import Vocabulary
from auricle.text.clip_scores import ClipScores


class _Range(NamedTuple):
    start: float
    step: float  # in the first round; the second takes half
    lowest: float
    highest: float


_TUNING_BEAMS = 16  # the best weights hardly depend on the beams, and the time does
_MOST_FAILURES = 2
_WEIGHT = _Range(0.5, 0.2, 0.05, 3.0)
_BONUS = _Range(1.0, 1.0, -5.0, 8.0)
_FOR_WORDS = {"unknown_score": _Range(-5.0, 1.0, -12.0, -1.0), "lm_weight": _WEIGHT, "word_bonus": _BONUS}
_FOR_CHARACTERS = {"blank_penalty": _Range(1.0, 0.5, -2.0, 5.0), "lm_weight": _WEIGHT, "word_bonus": _BONUS}
_TOGETHER = {"lm_weight", "blank_penalty"}  # a heavier model drops more letters, unless the penalty rises too


class Tuned(NamedTuple):
    search: Search
    wer: float
    cer: float

    @property
    def errors(self) -> float:
        """Either rate alone would be bought at the other's cost."""
        return self.wer + self.cer


class Tuning:
    """Clips with their log probabilities, [frames, tokens], and their normalised transcripts."""

    def __init__(self, vocabulary: Vocabulary, clips: Sequence[np.ndarray], references: Sequence[str]) -> None:
        self.vocabulary = vocabulary
        self.clips = clips
        self.references = references

    def greedy(self) -> Tuned:
        return self._score(Search(), lambda clip: clip.argmax(-1))

    def tune(self, model: LanguageModel, given: Search) -> Tuned:
        """Move one weight at a time, for as long as that helps. Those that are `given` stay."""
        ranges = _FOR_CHARACTERS if model.of_characters else _FOR_WORDS
        ranges = {name: each for name, each in ranges.items() if getattr(given, name) is None}
        if self.vocabulary.space is None:
            ranges.pop("word_bonus", None)
        starts: dict = {name: each.start for name, each in ranges.items()}
        moves = [{name: each} for name, each in ranges.items()]
        if ranges.keys() >= _TOGETHER:
            moves.insert(0, {name: ranges[name] for name in _TOGETHER})

        @cache
        def attempt(search: Search) -> Tuned:
            bar.update()
            narrow = replace(search, beam_size=min(search.beam_size or _TUNING_BEAMS, _TUNING_BEAMS))
            return self._score(search, BeamSearch(self.vocabulary, narrow, model))

        with progress_bar(f"Tuning {model.path.name}", None, " tries", transient=True) as bar:
            best = attempt(replace(given, lm=str(model.path), **starts).completed())
            for scale in (1, 0.5):
                for move in moves:
                    for direction in (scale, -scale):
                        best = _walk(best, move, direction, attempt)
        return self._score(best.search, BeamSearch(self.vocabulary, best.search, model))

    def _score(self, search: Search, best_path: Callable[[np.ndarray], np.ndarray]) -> Tuned:
        hypotheses = [self.vocabulary.decode(best_path(clip).tolist()) for clip in self.clips]
        scores = ClipScores(self.references, hypotheses, self.vocabulary.space is not None)
        return Tuned(search, scores.rate("wer"), scores.rate("cer"))


def _walk(best: Tuned, move: dict[str, _Range], scale: float, attempt: Callable[[Search], Tuned]) -> Tuned:
    """On a few minutes of speech, one step may fail by chance. So it takes two to end the walk."""
    search = best.search
    failures = 0
    while failures < _MOST_FAILURES:
        values: dict = {name: round(getattr(search, name) + scale * each.step, 3) for name, each in move.items()}
        if not all(each.lowest <= values[name] <= each.highest for name, each in move.items()):
            break
        search = replace(search, **values)
        tried = attempt(search)
        if tried.errors < best.errors:
            best = tried
            failures = 0
        else:
            failures += 1
    return best
