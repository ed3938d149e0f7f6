"""Reading Raven selection tables, and finding the recordings they describe."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from auricle.data.folders import walk
from auricle.data.tables import Table, column_name, parse_number
from auricle.errors import InputError
from auricle.files import read_lines
from auricle.systems import with_slashes

BEGIN = "begin_time_(s)"
END = "end_time_(s)"
OFFSET = "file_offset_(s)"
_LABEL_COLUMNS = ("species_code", "species", "label", "annotation", "class", "common_name")
_CODE, _NAME, _PREDICTED = "species_code", "common_name", "predicted"  # a prediction has its label in all three


class Selection(NamedTuple):
    """A labelled stretch of a recording, in seconds, with the lowest frequency of its sound if that is known."""

    start: float
    end: float
    text: str
    low_hertz: float = 0.0


Selections = dict[str, Selection]  # of one recording, by table and line


def read_selections(root: str, recordings: Iterable[str], label_column: str | None) -> dict[str, Selections]:
    """Those of all Raven tables under `root`, by recording. One that is not found has the path it was expected at."""
    by_name = defaultdict(list)
    for path in recordings:
        for name in {os.path.basename(path), Path(path).stem}:
            by_name[name].append(path)

    @cache
    def find(table: Path, named: str) -> str:
        """The recording that a row names, or with no name the one that the table is called after."""
        if os.path.isfile(given := os.path.normpath(table.parent / named)):
            return given
        names = [os.path.basename(named)] if named else beginnings_of(table.name)
        paths = next((by_name[name] for name in names if name in by_name), [])
        if not paths:
            return given if named else str(table.with_name(table.name.split(".")[0] + ".wav"))
        # Recorders give many sites' files the same name, so the folders decide.
        fits = [(_shared_ending(path, named), Path(path).parent == table.parent) for path in paths]
        best, *others = (path for path, fit in zip(paths, fits, strict=True) if fit == max(fits))
        if others:
            raise InputError(f"{table} could describe {best} or {others[0]}. Put it beside its recording.")
        return best

    selections: dict[str, Selections] = defaultdict(dict)
    for table in filter(is_raven, (Path(folder, name) for folder, names in walk(root) for name in names)):
        rows = list(raven_rows(table, label_column))
        if not rows and os.path.isfile(recording := find(table, "")):
            selections.setdefault(recording, {})  # listened to, and nothing was found
        for named, source, selection in rows:
            selections[find(table, named)][source] = selection
    return dict(selections)


def beginnings_of(name: str) -> list[str]:
    """What the recording of a table with that name may be called, the likeliest first."""
    return [name[: cut.start()] for cut in re.finditer(r"[._ -]", name)][::-1]


def _shared_ending(first: str, second: str) -> int:
    pairs = zip(reversed(with_slashes(first).split("/")), reversed(second.split("/")), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))


def is_raven(path: Path) -> bool:
    if path.suffix.lower() not in (".txt", ".tsv", ".csv"):
        return False
    try:
        head = column_name("".join(itertools.islice(read_lines(path), 20)))
    except InputError:
        if "selection" in path.name.lower():
            raise
        return False
    return BEGIN in head and END in head


def raven_rows(path: Path, label_column: str | None) -> Iterator[tuple[str, str, Selection]]:
    """For each row: the recording that it names, if any, its table and line, and its selection."""
    wanted = (column_name(label_column),) if label_column else _LABEL_COLUMNS
    table = Table(path, {BEGIN, END, *wanted})
    recordings = set()
    if not {BEGIN, END} <= set(table.columns):
        return
    if not label_column:
        _check_for_lost_corrections(table)
    for line, cells in table:
        source = f"{path}, line {line}"
        if not set(wanted) & set(cells):
            raise InputError(
                f"{path}, line {table.header_line}: there is no column called {', '.join(wanted)}. The columns are: "
                f"{', '.join(table.columns)}. Name the right one with --label_column."
            )
        named = (cells.get("begin_path") or cells.get("begin_file", "")).replace("\\", "/")
        recordings.add(named)
        # A table of several recordings counts its times through all of them.
        if len(recordings) > 1 and not cells.get(OFFSET):
            raise InputError(f"{source}: a table of several recordings needs Raven's File Offset (s). Add it.")
        begin = parse_number(cells[BEGIN])
        end = parse_number(cells[END])
        offset = parse_number(cells[OFFSET]) if named and cells.get(OFFSET) else begin
        if begin is None or end is None or offset is None or offset < 0 or end < begin:
            raise InputError(f"{source}: '{cells[BEGIN]}' to '{cells[END]}' is not a span in seconds. Mend it.")
        label = next((cells[name] for name in wanted if cells.get(name)), "")
        if not label_column and {_CODE, _NAME, _PREDICTED} <= set(cells):
            label = _corrected(cells, source)
        low_hertz = parse_number(cells.get("low_freq_(hz)", "")) or 0.0
        yield named, source, Selection(offset, offset + end - begin, label, low_hertz)


def _corrected(cells: dict[str, str], source: str) -> str:
    """Whichever of the two cells a person has changed."""
    changed = {cells[_CODE], cells[_NAME]} - {cells[_PREDICTED]}
    if len(changed - {""}) > 1:
        raise InputError(
            f"{source}: Common Name was changed to '{cells[_NAME]}', and Species Code to '{cells[_CODE]}'. "
            "Make them agree, or name the one to read with --label_column."
        )
    return max(changed, default=cells[_PREDICTED])


def _check_for_lost_corrections(table: Table) -> None:
    """In predictions with only those two cells, where they differ nothing says which was changed."""
    if _PREDICTED in table.columns or not {_CODE, _NAME, "confidence"} <= set(table.columns):
        return
    pairs = {line: (cells[_CODE], cells[_NAME]) for line, cells in table if cells[_CODE] and cells[_NAME]}
    differing = [line for line, (code, name) in pairs.items() if code != name]
    if differing and any(code == name != "nocall" for code, name in pairs.values()):
        code, name = pairs[differing[0]]
        raise InputError(
            f"{table.path}, line {differing[0]}: Species Code is '{code}' and Common Name '{name}', though they agree "
            "in other rows. Name the column that you corrected, as with --label_column='Common Name'."
        )
