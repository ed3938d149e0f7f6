"""The class of each example, from its folder or from a table. Labels are for the report: nothing learns from them."""

import os
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import auricle
from auricle.data import Table, column_name, data_root, parse_number, relative_name, split_named_by
from auricle.files import read_lines

from ..graphs.graph import Graph
from .inputs import facts_beside

_FILE_COLUMNS = ("file", "file_name", "filename", "path", "file_path", "filepath", "wav", "image", "picture", "id")
_LABEL_COLUMNS = ("label", "class", "category", "species", "target")


def find_labels(hparams: Mapping[str, Any], graph: Graph, clips: Iterable[auricle.Clip]) -> dict[str, int]:
    """The place of each clip's class among the model's outputs, by the clip's ID. `clips` are those of all splits."""
    source = hparams["labels"]
    root = data_root(hparams)
    is_table = source not in (None, "auto", "folders")
    if hparams["label_column"] and not is_table:
        raise auricle.InputError("label_column is for a table of labels. Name that with --labels=labels.csv.")
    if source is None:
        return {}
    name_of = _LabelTable(Path(source), hparams["label_column"], root).name_of if is_table else _Folders(root).name_of
    names = {clip.id: name_of(clip) for clip in clips}
    try:
        if not any(names.values()):
            raise auricle.InputError(f"labels={source} names the class of no example in {root}. Check the paths.")
        places = _places({name for name in names.values() if name}, hparams["classes"], graph)
    except auricle.InputError as error:
        if source != "auto" or hparams["classes"]:
            raise
        why = f"Its folders are not taken for classes: {error} " if any(names.values()) else ""
        auricle.log.info("The data has no labels, so accuracy is not reported. %sFor a table, give --labels.", why)
        return {}
    if unnamed := [clip for clip, name in names.items() if not name]:
        auricle.log.warning(
            "%d examples have no label, such as %s. Accuracy leaves them out.", len(unnamed), unnamed[0]
        )
    return {clip: places[name] for clip, name in names.items() if name}


def _places(names: set[str], given: Sequence[str], graph: Graph) -> dict[str, int]:
    count = graph.class_count()
    if not count or len(graph.shapes[graph.outputs[0]]) > 1 + graph.shapes[graph.outputs[0]].count(1):
        raise auricle.InputError(f"The first output of {graph.path} is not a score for each class. Set --labels=null.")
    if given and len(given) != count:
        raise auricle.InputError(f"classes lists {len(given)}, and {graph.path} has {count}. List all, in its order.")
    classes = {_same(str(name)): place for place, name in enumerate(given or _classes_beside(graph, count))}
    numbers = {name: parse_number(name) for name in names}
    if classes and all(_same(name) in classes for name in names):
        return {name: classes[_same(name)] for name in names}
    if not given and all(number in range(count) for number in numbers.values()):
        return {name: int(number or 0) for name, number in numbers.items()}
    if classes:
        unknown = min(name for name in names if _same(name) not in classes)
        raise auricle.InputError(
            f"'{unknown}' is none of the classes {list(classes)[:20]}. Rename it, or give --classes."
        )
    ordered = sorted(names, key=lambda name: (numbers[name] or 0, name))
    spellings = list(dict.fromkeys(map(_same, ordered)))
    if len(spellings) != count:
        raise auricle.InputError(
            f"There are {len(spellings)} labels, and the model has {count} classes. List those: --classes=[a,b,...]."
        )
    auricle.log.info("The model's classes are taken to be in this order; --classes gives another: %s.", spellings[:20])
    return {name: spellings.index(_same(name)) for name in names}


def _same(name: str) -> str:
    """Equal for the spellings of a name that people and spreadsheets take for the same."""
    number = parse_number(name.strip())
    return f"{number:g}" if number is not None else unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def _classes_beside(graph: Graph, count: int) -> list[str]:
    """From a classifier's model.json, a transformers config.json or a labels.txt, if one has so many."""
    heads = facts_beside(graph, "model.json").get("classes")
    listed = graph.path.with_name("labels.txt")
    by_number = facts_beside(graph, "config.json").get("id2label") or {}
    found = [
        next(iter(heads.values()), []) if isinstance(heads, dict) else [],
        [by_number[str(place)] for place in range(count) if str(place) in by_number],
        [line for line in read_lines(listed) if line.strip()] if listed.is_file() else [],
    ]
    return next((names for names in found if len(names) == count), [])


class _Folders:
    def __init__(self, root: str) -> None:
        self.root = root

    def name_of(self, clip: auricle.Clip) -> str:
        """The top folder, or the one inside it if that is a split's."""
        folders = Path(relative_name(clip.path, self.root)).parts[:-1]
        return folders[bool(folders[1:] and split_named_by(folders[0]))] if folders else ""


class _LabelTable:
    """A row names a file and its class. With a column `row`, it is for that row of the file, counted from 0."""

    def __init__(self, path: Path, chosen: str | None, root: str) -> None:
        if not path.is_file():
            raise auricle.InputError(f"labels={path} is no file. Give a CSV table, or auto, folders or null.")
        wanted = (column_name(chosen),) if chosen else _LABEL_COLUMNS
        table = Table(path, {*_FILE_COLUMNS, *wanted, "row"})
        self.path = path
        file, label = (next((name for name in names if name in table.columns), "") for names in (_FILE_COLUMNS, wanted))
        if not (file and label):
            raise auricle.InputError(
                f"{path}, line {table.header_line}: it needs a column called file, and one called {wanted[0]}. It has: "
                f"{', '.join(table.columns)[:300]}. Rename them, or give --label_column."
            )
        self.rows: dict[tuple[str, float | None], tuple[int, str]] = {}  # a line and a label, by file and row
        self.used_by: dict[int, str] = {}
        for line, cells in table:
            if (row := parse_number(cells.get("row", ""))) is None and cells.get("row"):
                raise auricle.InputError(f"{path}, line {line}: the row '{cells['row']}' is no number. Count from 0.")
            for folder in (root, os.path.dirname(os.path.abspath(path))):
                key = _same_path(os.path.join(folder, cells[file].replace("\\", "/"))), row
                first, name = self.rows.setdefault(key, (line, cells[label]))
                if _same(name) != _same(cells[label]):
                    raise auricle.InputError(f"{path}, line {line}: line {first} gives it another class. Keep one.")

    def name_of(self, clip: auricle.Clip) -> str:
        file = _same_path(clip.path)
        names = [f"{file}:{clip.labels.get('array')}", file, os.path.splitext(file)[0]]
        for row in (None,) if clip.duration else (clip.start, None):
            for line, label in (self.rows[name, row] for name in names if (name, row) in self.rows):
                if row is not None and self.used_by.setdefault(line, clip.id) != clip.id:
                    raise auricle.InputError(
                        f"{self.path}, line {line}: it fits {clip.id} and {self.used_by[line]}. Write FILE:ARRAY."
                    )
                return label
        return ""


def _same_path(path: str) -> str:
    return unicodedata.normalize("NFC", os.path.normpath(path))
