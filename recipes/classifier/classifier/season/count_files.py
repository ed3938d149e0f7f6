"""The tables of a summary. They may have millions of cells, nearly all of them 0, so rows are joined by hand."""

import csv
import io
from collections.abc import Iterable, Sequence

import numpy as np

from auricle.files import Outputs, to_cell

from .counts import Counter, Tally

COUNTS = "counts.csv"
PER_HOUR = "per_hour.csv"
HISTORIES = "histories.csv"
EFFORT = "effort.csv"
_CELLS_AT_ONCE = 2**20


def write_counts(outputs: Outputs, tally: Tally, classes: list[str]) -> None:
    """A row for each group that was recorded, and a column for each class."""
    header = [*tally.groups.columns, "hours_recorded", *classes]
    keys = [each.map({value: _cell(value) for value in each.unique()}).tolist() for _, each in tally.groups.items()]
    fronts = list(map(",".join, zip(*keys, (f"{hours:.6g}" for hours in tally.hours.tolist()), strict=True)))
    step = max(1, _CELLS_AT_ONCE // max(1, len(classes)))
    blocks = [slice(first, first + step) for first in range(0, len(fronts), step)]
    counts = ((fronts[rows], _spelt(tally.counts[rows], "d")) for rows in blocks)
    _write(outputs, COUNTS, header, counts)
    rates = ((fronts[rows], _spelt(tally.counts[rows] / tally.hours[rows, None], ".6g")) for rows in blocks)
    _write(outputs, PER_HOUR, header, rates)


def write_histories(outputs: Outputs, counter: Counter, days: int) -> None:
    """1 where a class was detected, 0 where it was not, and nothing where nothing was recorded."""
    sites, occasions, hours, detected = counter.histories(days)
    fronts = [_cell(site) for site in sites]
    marks = np.array(["", "0", "1"], object)
    blocks = (
        ([f"{_cell(label)},{site}" for site in fronts], marks[(hours > 0) * (1 + each)])
        for label, each in zip(counter.classes, detected, strict=True)
    )
    _write(outputs, HISTORIES, ["class", "site", *occasions], blocks)
    _write(outputs, EFFORT, ["site", *occasions], [(fronts, np.where(hours > 0, _spelt(hours, ".6g"), ""))])


def _spelt(numbers: np.ndarray, style: str) -> np.ndarray:
    cells = np.full(numbers.shape, "0", object)
    values, places = np.unique(numbers[numbers != 0], return_inverse=True)
    cells[numbers != 0] = np.array([format(value, style) for value in values.tolist()], object)[places]
    return cells


def _cell(value: object) -> str:
    csv.writer(line := io.StringIO()).writerow([to_cell(str(value))])
    return line.getvalue().removesuffix("\r\n")


def _write(outputs: Outputs, name: str, header: Sequence[str], blocks: Iterable[tuple[list[str], np.ndarray]]) -> None:
    """Each block has its rows' first cells, joined already, and the other cells as texts that need no quotes."""
    with outputs.file(name) as file:
        file.write((",".join(map(_cell, header)) + "\r\n").encode("utf-8-sig"))
        for fronts, cells in blocks:
            lines = (",".join([front, *row]) + "\r\n" for front, row in zip(fronts, cells.tolist(), strict=True))
            file.write("".join(lines).encode(errors="backslashreplace"))
