"""Which detections a person has judged, and which to ask about next."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import auricle
from auricle.data import Table, derive_rng, parse_number

from ..data.labels import class_name, parse_answer
from .precision import Bands, edges_from
from .tables import Season

COLUMNS = ("file", "start_time", "end_time", "label", "confidence", "answer")


class Question(NamedTuple):
    """A detection, as a table of answers spells it."""

    file: str
    start: str
    end: str
    label: str
    confidence: str

    @classmethod
    def of(cls, file: str, start: float, end: float, label: str, confidence: float) -> "Question":
        return cls(file, f"{start:.3f}", f"{end:.3f}", label, f"{confidence:.4f}")


def read_judgements(paths: Iterable[Path]) -> dict[Question, str]:
    """A later table overrules an earlier one."""
    answers = {}
    for path in paths:
        table = Table(path, COLUMNS)
        if missing := [name for name in COLUMNS if name not in table.columns]:
            raise auricle.InputError(
                f"{path} has no column '{missing[0]}'. Give answers from this command's page: those from a search "
                "are no random sample, and would flatter the precision."
            )
        for line, cells in table:
            start, end, confidence = (parse_number(cells[name]) for name in ("start_time", "end_time", "confidence"))
            if start is None or end is None or confidence is None:
                raise auricle.InputError(f"{path}, line {line}: the times and the confidence must be numbers. Mend it.")
            if answer := parse_answer(cells["answer"], f"{path}, line {line}"):
                answers[Question.of(cells["file"], start, end, class_name(cells["label"]), confidence)] = answer
    return answers


class Sample:
    """One class's detections in their bands, with the answers so far. Unsure counts as wrong."""

    def __init__(self, season: Season, label: str, found: pd.DataFrame, answers: dict[Question, str]) -> None:
        self.label = label
        self._paths = season.recordings["path"].to_numpy()
        self._found = found
        self._confidences = found["confidence"].to_numpy()
        edges = edges_from(season.lowest_confidence(label))
        used, self._band = np.unique(np.searchsorted(edges[1:], self._confidences, "right"), return_inverse=True)
        own = {question: answer for question, answer in answers.items() if question.label == label}
        maybe = np.flatnonzero(np.isin(self._confidences.round(4), [float(each.confidence) for each in own]))
        asked = dict(zip(maybe.tolist(), self._questions(maybe), strict=True))
        self._answers = {row: own[question] for row, question in asked.items() if question in own}
        self.answered = {asked[row] for row in self._answers}
        self.unsure = sum(answer == "unsure" for answer in self._answers.values())

        def count(rows: Iterable[int]) -> np.ndarray:
            return np.bincount(self._band[np.fromiter(rows, int)], minlength=len(used))

        right = (row for row, answer in self._answers.items() if answer == "yes")
        self.bands = Bands(edges[used], np.bincount(self._band), count(self._answers), count(right))

    def draw(self, wanted: np.ndarray, most: int) -> list[Question]:
        """At random from each band, up to `most` in all. Asking again gives the same ones."""
        rng = derive_rng("review", self.label)
        order = rng.permutation(len(self._band))
        order = order[~np.isin(order, list(self._answers))]
        chosen = np.concatenate([order[self._band[order] == band][:count] for band, count in enumerate(wanted)])
        return self._questions(rng.permutation(chosen)[:most])

    def _questions(self, rows: np.ndarray) -> list[Question]:
        found = self._found.iloc[rows]
        columns = self._paths[found["recording"]], found["start"], found["end"], found["confidence"]
        return [
            Question.of(path, start, end, self.label, confidence)
            for path, start, end, confidence in zip(*columns, strict=True)
        ]
