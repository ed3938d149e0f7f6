"""A second model that hears a recogniser's own frames, and helps to choose among the texts of its beam search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import Tensor

from auricle.errors import InputError
from auricle.inference.beam_search import BeamSearch
from auricle.text.characters import Vocabulary, Word

USUAL_RESCORING_WEIGHT = 0.4
_CANDIDATES = 16


class Judge(Protocol):
    """What a model offers for that."""

    def hear(self, frames: Tensor, valid: Tensor | None) -> Tensor:
        """From the encoder's frames to its own, both [clips, frames, channels]."""

    def scores(self, heard: np.ndarray, texts: Sequence[str]) -> Sequence[float]:
        """Each text's log probability, given a stretch of its frames."""


@dataclass(frozen=True)
class Rescoring:
    """A judge, and how much it counts. Its frames travel beside the logits, so the encoder runs only once."""

    judge: Judge
    weight: float = USUAL_RESCORING_WEIGHT

    def __post_init__(self) -> None:
        if not 0 <= self.weight < math.inf:
            raise InputError(f"The weight of rescoring must be a number from 0 upwards, not {self.weight}.")

    def best_words(
        self, search: BeamSearch, log_probabilities: np.ndarray, heard: np.ndarray, vocabulary: Vocabulary
    ) -> list[Word]:
        """Those of the candidate with the best sum of both scores."""
        by_text: dict[str, tuple[float, list[Word]]] = {}
        for score, path in search.candidates(log_probabilities, _CANDIDATES):
            words = vocabulary.words(path.tolist())
            by_text.setdefault(vocabulary.separator.join(word.text for word in words), (score, words))
        own, candidates = zip(*by_text.values(), strict=True)
        judged = self.judge.scores(heard, list(by_text)) if len(by_text) > 1 else [0.0]
        return candidates[int(np.argmax(np.array(own) + self.weight * np.array(judged)))]
