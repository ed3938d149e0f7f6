"""Tables with a column for each class, whose cells say whether the row's clip has it."""

import csv
import json
import re
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path

import auricle
from auricle.data import Table, column_name
from auricle.files import read_lines

_PRESENT = ("1", "1.0", "1,0", "true", "yes")
_ABSENT = ("0", "0.0", "0,0", "false", "no")
_NO_CLASS = re.compile(r"|id|index|unnamed.*|fold|.*channel.*|(start|begin|end|stop|offset|duration|length)(_.*)?")


def join_class_columns(path: Path, rows: Sequence[auricle.Clip], others: Collection[str]) -> None:
    """Give each row a `label` cell that lists its classes. `others` are columns that are known to be none."""
    named = [name for name in rows[0].labels if name not in others and not _NO_CLASS.fullmatch(name)]
    classes = [name for name in named if all(row.labels.get(name, "").lower() in _PRESENT + _ABSENT for row in rows)]
    for name in set(named) - set(classes):
        odd = [row for row in rows if row.labels.get(name, "").lower() not in _PRESENT + _ABSENT]
        if classes and 2 * len(odd) < len(rows):
            raise auricle.InputError(f"{odd[0].source}: '{odd[0].labels[name]}' in the column {name} is not 0 or 1.")
    if not classes or (len(classes) == 1 and len(named) > 2):
        return  # a lone flag among other columns, such as `verified`, is no class
    spelt = _as_spelt(path, classes)
    auricle.log.info("%s has a column for each class: %s.", path, ", ".join(spelt.values()))
    for row in rows:
        present = [spelt[name] for name in classes if row.labels[name].lower() in _PRESENT]
        row.labels["label"] = json.dumps(present, ensure_ascii=False)


def _as_spelt(path: Path, columns: list[str]) -> dict[str, str]:
    """With the capitals and spaces that the header has."""
    table = Table(path, columns)
    header = next(csv.reader(islice(read_lines(path), table.header_line - 1, None), delimiter=table.delimiter))
    spelt = {column_name(cell): cell.strip() for cell in header}
    return {name: spelt.get(name, name) for name in columns}
