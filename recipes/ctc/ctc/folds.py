"""Cross-validation's folds, and the score over all of them."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import auricle
from auricle.data import SPLITS, Manifest, derive_rng
from auricle.files import read_json
from auricle.text import rate_interval

_VALID_SHARE = 0.1
_MOST_VALID_SECONDS = 900.0
_FEWEST_TO_HOLD_OUT = 4  # with fewer groups, training cannot spare a whole one for validation
_COUNTS = {"cer": ("character_errors", "characters"), "wer": ("word_errors", "words")}


class Fold(NamedTuple):
    train: list[auricle.Clip]
    valid: list[auricle.Clip]
    test: list[auricle.Clip]

    @classmethod
    def of(cls, others: list[auricle.Clip], test: list[auricle.Clip], by: str) -> "Fold":
        """Validation comes from the `others`: whole groups if there are enough, and else single clips."""
        groups = list(_grouped(others, by).values())
        if len(groups) < _FEWEST_TO_HOLD_OUT:
            groups = [[clip] for clip in others]
        wanted = min(_VALID_SHARE * _seconds(others), _MOST_VALID_SECONDS)
        valid = list[auricle.Clip]()
        for number in derive_rng("validation").permutation(len(groups)):
            if _seconds(valid) < wanted and _seconds(valid + groups[number]) <= 2 * wanted:
                valid += groups[number]
        held_out = {clip.id for clip in valid or min(groups, key=_seconds)}
        train = [clip for clip in others if clip.id not in held_out]
        return cls(train, [clip for clip in others if clip.id in held_out], test)

    def halved(self) -> "Fold":
        """With a random half of the training clips."""
        rows = derive_rng("half").permutation(len(self.train))[::2]
        return self._replace(train=[self.train[row] for row in sorted(rows)])


def read_clips(run: Path) -> list[auricle.Clip]:
    """Those of a prepared run, numbered anew so that no two splits share a name."""
    data = read_json(run / "run.json")["data"]
    root = data["data_folder"] or str(Path(next(filter(None, data.values()))).parent)
    clips = (clip for split in SPLITS for clip in Manifest(run / "manifests" / f"{split}.csv", root))
    return [replace(clip, id=f"{number}_{clip.id}") for number, clip in enumerate(clips)]


def make_folds(clips: list[auricle.Clip], by: str, most: int) -> list[Fold]:
    """Each group goes, largest first, to the fold that has the least audio so far."""
    groups = _grouped(clips, by)
    if "" in groups:
        raise auricle.InputError(
            f"{len(groups[''])} clips name no speaker, such as {groups[''][0].path}. Name them all in a column "
            "`speaker`, or use --by=recording."
        )
    if len(groups) < 2:
        raise auricle.InputError(f"The data has only one {by}, so none can be left out. Add data, or change --by.")
    tests: list[list[auricle.Clip]] = [[] for _ in range(min(most, len(groups)))]
    for group in sorted(groups.values(), key=_seconds, reverse=True):
        min(tests, key=_seconds).extend(group)
    folds = []
    for test in tests:
        tested = {clip.id for clip in test}
        folds.append(Fold.of([clip for clip in clips if clip.id not in tested], test, by))
    return folds


def table_of(clips: Sequence[auricle.Clip]) -> tuple[list[str], list[list[object]]]:
    """The columns and rows of a table that a run reads."""
    columns = ["ID", "wav", "start", "stop", "wrd", "speaker", "language"]
    rows: list[list[object]] = [
        [clip.id, clip.path, clip.start, clip.stop, *(clip.labels.get(label, "") for label in columns[4:])]
        for clip in clips
    ]
    if all(clip.channel is None for clip in clips):
        return columns, rows
    return [*columns, "wav_channel"], [[*row, clip.channel] for row, clip in zip(rows, clips, strict=True)]


def pooled_scores(runs: Sequence[Path], clips: Sequence[auricle.Clip], by: str) -> dict[str, float]:
    """Over the folds' tests, with the language model where one was kept. Intervals draw whole groups."""
    group_of = {clip.id: name for name, group in _grouped(clips, by).items() for clip in group}
    rows = _rows(runs, "errors_test.csv")
    passages = _rows(runs, "whole_test.csv")
    groups, group_of_row = np.unique([group_of[row["clip"]] for row in rows], return_inverse=True)
    scores: dict[str, float] = {"clips": len(rows), "groups": len(groups)}
    for name, (errors, length) in _COUNTS.items():
        wrong = np.bincount(group_of_row, [int(row.get(f"{errors}_lm") or row[errors]) for row in rows])
        lengths = np.bincount(group_of_row, [int(row[length]) for row in rows])
        scores[name] = float(wrong.sum() / lengths.sum())
        scores[f"{name}_low"], scores[f"{name}_high"] = rate_interval(wrong, lengths)
        if passages:
            wrong_in_passages = sum(int(row[errors]) for row in passages)
            scores[f"{name}_whole"] = wrong_in_passages / sum(int(row[length]) for row in passages)
    return scores


def _rows(runs: Sequence[Path], name: str) -> list[dict[str, str]]:
    rows: list[dict[str, str]] = []
    for path in filter(Path.is_file, (run / name for run in runs)):
        with open(path, encoding="utf-8-sig", newline="") as file:
            rows += csv.DictReader(file)
    return rows


def with_twice_the_labels(half: float, whole: float) -> float:
    """Error rates follow a power of the amount of labels, so each doubling removes the same share."""
    return whole * min(1.0, whole / half) if half else whole


def _grouped(clips: Sequence[auricle.Clip], by: str) -> dict[str, list[auricle.Clip]]:
    groups = defaultdict(list)
    for clip in clips:
        groups[clip.labels.get("speaker", "") if by == "speaker" else clip.path].append(clip)
    return groups


def _seconds(clips: Sequence[auricle.Clip]) -> float:
    return sum(clip.duration for clip in clips)
