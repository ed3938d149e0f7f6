"""The folder that predict.py writes and that review.py and summarise.py read: what was heard, and what was recorded."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import auricle
from auricle.data import Table, parse_number
from auricle.files import Outputs, from_cell, read_json, sha256

from ..data.labels import class_name
from .sites import SiteTable, sites_by_folder

DETECTIONS = "detections.csv"
RECORDINGS = "recordings.csv"
ANALYSIS = "analysis.json"
THRESHOLDS = "thresholds.csv"  # review.py's
_RECORDING_COLUMNS = ("File", "Site", "Start", "Seconds", "Silent (s)", "Path", "Site From")
_NUMBERS = {"start_(s)": "start", "end_(s)": "end", "confidence": "confidence"}
_TEXTS = ("file", "label")


class Effort(NamedTuple):
    """That a recording was listened to, whether or not anything was found."""

    file: str  # as the detections name it
    path: str  # from the output folder
    start: str  # in ISO 8601, or empty
    seconds: float
    silent_seconds: float


def write_recordings(outputs: Outputs, efforts: list[Effort], table: SiteTable | None) -> None:
    """A site that an earlier command took from a table stays, unless this command's table has another."""
    earlier = {}
    if outputs.holds_own(RECORDINGS):
        rows = (cells for _, cells in Table(outputs.folder / RECORDINGS, ["file"]))
        earlier = {cells["path"]: cells["site"] for cells in rows if cells["site_from"] == "table"}
    places = [os.path.normpath(os.path.join(os.path.realpath(outputs.folder), each.path)) for each in efforts]
    by_folder = sites_by_folder(places)

    def row(effort: Effort, place: str) -> list[object]:
        listed = (table and table.find(place)) or earlier.get(effort.path)
        times = effort.start, round(effort.seconds, 3), round(effort.silent_seconds, 3)
        return [effort.file, listed or by_folder[place], *times, effort.path, "table" if listed else "folder"]

    outputs.write_csv(RECORDINGS, _RECORDING_COLUMNS, map(row, efforts, places), for_excel=True)


@dataclass
class Season:
    folder: Path
    analysis: dict[str, Any]  # how the detections were made
    recordings: pd.DataFrame  # file, path, site, seconds, silent
    starts: list[datetime | None]  # of each recording
    detections: pd.DataFrame  # start, end, confidence, label (a category), recording (its row)

    @classmethod
    def read(cls, folder: Path) -> "Season":
        folder = folder.parent if folder.name == DETECTIONS else folder
        for name in (DETECTIONS, RECORDINGS):
            if not (folder / name).is_file():
                raise auricle.InputError(
                    f"{folder} has no {name}. Give the folder that predict wrote with --format=csv."
                )
        recordings, starts = _read_recordings(folder / RECORDINGS)
        detections = _read_detections(folder / DETECTIONS)
        named = detections.pop("file")
        detections["recording"] = pd.Index(recordings["file"]).get_indexer(named.cat.categories)[named.cat.codes]
        if len(lost := named[detections["recording"] < 0]):
            raise auricle.InputError(
                f"{folder / DETECTIONS} has rows of {lost.iloc[0]}, and {RECORDINGS} does not list it. To leave a "
                "recording out, keep its row there and set its Seconds to 0."
            )
        is_left_out = recordings["seconds"].to_numpy() == 0
        if is_left_out.any():
            auricle.log.info("%d recordings have 0 Seconds, and are left out.", is_left_out.sum())
            detections = detections[~is_left_out[detections["recording"]]].reset_index(drop=True)
        return cls(folder, read_json(folder / ANALYSIS), recordings, starts, detections)

    def version(self) -> str:
        """It changes with the detections, and a spreadsheet does not take it for a number."""
        return "v" + sha256(self.folder / DETECTIONS)[:12]

    def lowest_confidence(self, label: str) -> float:
        """What predict did not report cannot be counted. It has four decimals, as the table's confidences have."""
        return math.floor(round(self.analysis.get("thresholds", {}).get(label, 0.0) * 1e4, 6)) / 1e4

    def detected(self) -> list[str]:
        """The classes, commonest first."""
        counts = self.detections["label"].value_counts()
        return list(counts.index[counts > 0])

    def listened_for(self) -> list[str]:
        return [*self.analysis.get("thresholds", {}), *self.detected()]


def _read_recordings(path: Path) -> tuple[pd.DataFrame, list[datetime | None]]:
    rows: dict[str, tuple[object, ...]] = {}
    starts = []
    for line, cells in _table(path, ("file", "site", "start", "seconds")):
        seconds = parse_number(cells["seconds"])
        if seconds is None or not 0 <= seconds < 1e8 or not cells["site"]:
            raise auricle.InputError(f"{path}, line {line}: the row needs a Site, and Seconds as a number. Mend it.")
        if (name := cells["file"]) in rows:
            raise auricle.InputError(
                f"{path}, line {line}: {name} is also listed above. Keep one row. If they are two recordings, run "
                "predict on both from one folder."
            )
        silent = parse_number(cells.get("silent_(s)", "")) or 0.0
        rows[name] = name, cells.get("path") or name, class_name(cells["site"]), seconds, silent
        starts.append(_parse_start(cells["start"], f"{path}, line {line}"))
    if not any(row[3] for row in rows.values()):
        raise auricle.InputError(f"{path} lists no recording with any Seconds. Run predict again.")
    return pd.DataFrame(rows.values(), columns=["file", "path", "site", "seconds", "silent"]), starts


def _parse_start(cell: str, where: str) -> datetime | None:
    if not cell:
        return None
    with suppress(ValueError):
        if ":" in cell:  # a date alone would pass for midnight
            return datetime.fromisoformat(cell)
    raise auricle.InputError(f"{where}: the Start '{cell}' is not written as in 2024-05-01T05:30:00-04:00. Mend it.")


def _table(path: Path, needed: Iterable[str]) -> Table:
    table = Table(path, list(needed))
    if missing := [name for name in needed if name not in table.columns]:
        raise auricle.InputError(f"{path} has no column '{missing[0]}'. Give the table as predict wrote it.")
    return table


def _read_detections(path: Path) -> pd.DataFrame:
    """pandas is many times faster than `Table`, which reads what a spreadsheet saved and names a faulty line."""
    table = _table(path, (*_NUMBERS, *_TEXTS))
    kinds = dict.fromkeys(_NUMBERS, "float64") | dict.fromkeys(_TEXTS, "category")
    names = [name if name in kinds else f"unused {place}" for place, name in enumerate(table.columns)]
    layout = {"sep": table.delimiter, "skiprows": table.header_line, "names": names, "index_col": False}
    try:
        found = pd.read_csv(path, usecols=list(kinds), dtype=kinds, na_filter=False, **layout)
        is_sound = _are_sound(found["start_(s)"], found["end_(s)"], found["confidence"]).all()
        is_sound &= all(label.strip() for label in found["label"].cat.categories)
    except ValueError:
        is_sound = False
    if not is_sound:
        found = pd.DataFrame(_checked_rows(table), columns=list(kinds)).astype(kinds)
    for name, tidy in (("file", str.strip), ("label", class_name)):
        texts = found[name].cat.categories.map(lambda cell, tidy=tidy: tidy(from_cell(cell) if is_sound else cell))
        codes, names = pd.factorize(texts)
        found[name] = pd.Categorical.from_codes(codes[found[name].cat.codes], names)
    return found.rename(columns=_NUMBERS)


def _are_sound(start: Any, end: Any, confidence: Any) -> Any:
    return (start >= 0) & (end >= start) & np.isfinite(end) & (confidence >= 0) & (confidence <= 1)


def _checked_rows(table: Table) -> Iterator[list[object]]:
    for line, cells in table:
        numbers = [parse_number(cells[name]) for name in _NUMBERS]
        if None in numbers or not _are_sound(*numbers) or not cells["label"]:
            raise auricle.InputError(
                f"{table.path}, line {line}: Start and End must be seconds, and Confidence from 0 to 1, with a Label."
            )
        yield [*numbers, *(cells[name] for name in _TEXTS)]
