"""Tables of answers: is this class in this window? A row says nothing about other classes, or other windows."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import auricle
from auricle.data import Table, parse_number
from auricle.files import shareable_path

from .data.labels import class_name, parse_answer
from .frozen.store import Span

COLUMNS = ("file", "start_time", "end_time", "label", "answer")


class Window(NamedTuple):
    path: str  # real, so that it works from any folder
    span: Span

    def cells(self, label: str, folder: Path) -> list[str]:
        """For a page or table that lies in `folder`."""
        return [shareable_path(self.path, folder), *(f"{time / 1000:.3f}" for time in self.span), label]


def read_answers(tables: Iterable[Path], folder_of_page: Path = Path()) -> dict[tuple[Window, str], str]:
    """By window and class. A later table overrules an earlier one."""
    answers = {}
    for path in tables:
        table = Table(path, COLUMNS)
        if missing := [name for name in COLUMNS if name not in table.columns]:
            raise auricle.InputError(f"{path} has no column '{missing[0]}'. Give a table that the review page wrote.")
        for line, cells in table:
            start = parse_number(cells["start_time"])
            end = parse_number(cells["end_time"])
            if start is None or end is None or not 0 <= start < end < 1e9:
                raise auricle.InputError(f"{path}, line {line}: the times are not a span in seconds. Mend them.")
            if answer := parse_answer(cells["answer"], f"{path}, line {line}"):
                places = [folder / cells["file"] for folder in (path.parent, folder_of_page)]
                recording = os.path.realpath(next((place for place in places if place.exists()), places[0]))
                window = Window(recording, Span(round(1000 * start), round(1000 * end)))
                if not (label := class_name(cells["label"])):
                    raise auricle.InputError(f"{path}, line {line}: an answer needs its class. Add the label.")
                answers[window, label] = answer
    return answers
