"""A sweep's table: each setting's mean and spread over its seeds, and which one validation chooses."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from auricle.commands.sweep.grid import Setting
from auricle.errors import InputError
from auricle.files.atomic import read_json
from auricle.run.folder import RunFolder

_SPLITS = ("valid", "test")


@dataclass
class Row:
    setting: Setting
    scores: dict[str, list[float]]  # by split, one for each run that has one
    failed: int
    waiting: int  # runs that have not begun, are under way or were stopped

    @classmethod
    def read(cls, setting: Setting, runs: Sequence[RunFolder], metric: str) -> "Row":
        row = cls(setting, {split: [] for split in _SPLITS}, failed=0, waiting=0)
        for run in runs:
            status = run.status().get("status")
            if status == "finished" and run.results.is_file():
                row._add(run.results, metric)
            elif status == "failed":
                row.failed += 1
            else:
                row.waiting += 1
        return row

    def _add(self, path: Path, metric: str) -> None:
        results = read_json(path)
        if not results["valid"]:
            raise InputError(f"{path} has no validation score to choose by. Add data, or give --valid_csv.")
        if metric not in results["valid"]:
            raise InputError(f"{path} has no {metric}. Give --choose_by one of: {', '.join(results['valid'])}.")
        if results["valid"][metric] is None:  # it was not finite
            self.failed += 1
            return
        for split in _SPLITS:
            if (score := results[split].get(metric)) is not None:
                self.scores[split].append(score)

    def mean(self, split: str) -> float | None:
        return statistics.fmean(self.scores[split]) if self.scores[split] else None

    def spread(self, split: str) -> float | None:
        """The sample's standard deviation."""
        return statistics.stdev(self.scores[split]) if len(self.scores[split]) > 1 else None


class Table:
    def __init__(self, rows: list[Row], metric: str, best_is: str) -> None:
        self.rows = rows
        self.metric = metric
        self.best_is = best_is
        self.waiting = sum(row.waiting for row in rows)
        # A mean over only the seeds that survived would flatter an unstable setting.
        whole = [] if self.waiting else [row for row in rows if not row.failed]
        pick = max if best_is == "highest" else min
        self.chosen = pick(whole, key=lambda row: statistics.fmean(row.scores["valid"]), default=None)

    @property
    def header(self) -> list[str]:
        scores = [f"{split}_{self.metric}{suffix}" for split in _SPLITS for suffix in ("", "_sd")]
        return [*self.rows[0].setting.values, "seeds", "failed", *scores, "chosen"]

    def cells(self) -> Iterator[list[object]]:
        for row in self.rows:
            scores = [value for split in _SPLITS for value in (row.mean(split), row.spread(split))]
            counts = [len(row.scores["valid"]), row.failed]
            yield [*row.setting.values.values(), *counts, *scores, "yes" * (row is self.chosen)]

    def __str__(self) -> str:
        lines = [self.header, *([_shown(cell) for cell in cells] for cells in self.cells())]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        padded = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        return "\n".join([*padded, self._verdict()])

    def _verdict(self) -> str:
        if self.waiting:
            return f"Nothing is chosen yet: {self.waiting} runs have still to finish."
        if self.chosen is None:
            return "Nothing is chosen: each setting failed with some seed."
        verdict = f"Chosen by the {self.best_is} mean {self.metric} on validation: {self.chosen.setting}."
        if self.metric == "loss":
            verdict += " If the settings change what the loss measures, name another metric with --choose_by."
        return verdict


def _shown(cell: object) -> str:
    if cell is None:
        return ""
    return f"{cell:.4g}" if isinstance(cell, float) else str(cell)
