"""What a language model adds to a text's score with each token of a CTC head, in natural logarithms."""

import math
import sys
from bisect import bisect_left
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

from auricle.inference.language_model import LanguageModel
from auricle.text.characters import SPACE_TOKEN
from auricle.text.ngram_tables import END, UNKNOWN

_REMEMBERED = 2**16
_LAST_LETTER = chr(sys.maxunicode)


class TextScores:
    """With no language model, every text is as good as another. A state stands for the text so far."""

    def start(self) -> Hashable:
        return None

    def add(self, state: Any, token: int) -> tuple[float, Hashable]:
        """What the token gains, and the state after it."""
        return 0.0, None

    def finish(self, state: Any) -> float:
        """What it gains to end the sentence."""
        return 0.0


class CharacterScores(TextScores):
    """By a model of characters, or of the head's own tokens."""

    def __init__(self, model: LanguageModel, lm_weight: float, word_bonus: float) -> None:
        self.ngrams = model.ngrams
        self.weight = lm_weight * math.log(10)
        self.bonuses = [word_bonus * letters.count(SPACE_TOKEN) for letters in model.letters]
        self.entries = [
            [model.numbers.get(unit, UNKNOWN) for unit in ([token] if token in model.numbers else letters)]
            for token, letters in zip(model.vocabulary.tokens, model.letters, strict=True)
        ]

    def start(self) -> Hashable:
        return self.ngrams.start()

    def add(self, state: Hashable, token: int) -> tuple[float, Hashable]:
        gain = self.bonuses[token]
        for entry in self.entries[token]:
            score, state = self.ngrams.score(state, entry)
            gain += self.weight * score
        return gain, state

    def finish(self, state: Hashable) -> float:
        return self.weight * self.ngrams.score(state, END)[0]


_WordState = tuple[Hashable, str]  # the model's, and the letters of the unfinished word


class WordScores(TextScores):
    """By a model of words. One that it lacks counts as several unknown pieces, each the beginning of some word.

    An unfinished word pays in advance for the likeliest that it could become, or long words would crowd the beam.
    """

    def __init__(self, model: LanguageModel, lm_weight: float, word_bonus: float, unknown_score: float) -> None:
        self.model = model
        self.ngrams = model.ngrams
        self.weight = lm_weight * math.log(10)
        self.word_bonus = word_bonus
        self.unknown_score = unknown_score
        self.unknown_offset = unknown_score - model.unknown_word_score()
        self._advance = lru_cache(_REMEMBERED)(self._best_ending)

    def start(self) -> _WordState:
        return self.ngrams.start(), ""

    def add(self, state: _WordState, token: int) -> tuple[float, _WordState]:
        context, begun = state
        gain = -self._paid(begun)
        for letter in self.model.letters[token]:
            is_space = letter == SPACE_TOKEN
            if begun and (is_space or self._advance(begun + letter) is None):
                score, context = self._close(context, begun, is_whole=is_space)
                gain += score
                begun = ""
            if not is_space:
                begun += letter
        return gain + self._paid(begun), (context, begun)

    def finish(self, state: _WordState) -> float:
        context, begun = state
        gain, context = self._close(context, begun, is_whole=True) if begun else (0.0, context)
        return gain - self._paid(begun) + self.weight * self.ngrams.score(context, END)[0]

    def _close(self, context: Hashable, letters: str, is_whole: bool) -> tuple[float, Hashable]:
        if is_whole and letters in self.model.numbers:
            score, context = self.ngrams.score(context, self.model.numbers[letters])
            return self.weight * score + self.word_bonus, context
        score, context = self.ngrams.score(context, UNKNOWN)
        return self.weight * (score + self.unknown_offset), context

    def _paid(self, begun: str) -> float:
        if not begun:
            return 0.0
        best = self._advance(begun)
        return self.weight * (self.unknown_score if best is None else best)

    def _best_ending(self, begun: str) -> float | None:
        """The log10 probability of the likeliest word that begins so, if any does."""
        words, scores = self.model.lexicon
        return max(scores[bisect_left(words, begun) : bisect_left(words, begun + _LAST_LETTER)], default=None)


def text_scores(model: LanguageModel | None, lm_weight: float, word_bonus: float, unknown_score: float) -> TextScores:
    if model is None:
        return TextScores()
    if model.of_characters:
        return CharacterScores(model, lm_weight, word_bonus)
    return WordScores(model, lm_weight, word_bonus, unknown_score)
