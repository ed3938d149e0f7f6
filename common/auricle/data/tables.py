"""The one table reader: CSV and TSV as editors and spreadsheets really save them. Every cell stays text."""

import csv
import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from auricle.data.sources.audio_file import has_audio_suffix
from auricle.errors import InputError
from auricle.files.reading import read_lines
from auricle.files.spreadsheet import from_cell

_HEADER_WITHIN = 50  # lines
_DELIMITERS = ",;\t|"
_WHOLLY_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def column_name(cell: str) -> str:
    """`File Name`, ` file-name` and `FILE_NAME` are the same column."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", cell).strip().strip("\ufeff\u200b").lower())


def parse_number(cell: str) -> float | None:
    """A finite number with a decimal point or comma, else None."""
    cell = unicodedata.normalize("NFKC", cell)
    if not _NUMBER.fullmatch(cell):
        return None
    number = float(cell.replace(",", "."))
    return number if math.isfinite(number) else None


class Table:
    """A table's `columns`, and on iteration each row's line number and cells.

    The header is the early line that names the most of `known` columns, so a title above it does no harm.
    With no known column, it is the first line that has the shape of most others. Cells come without the apostrophe
    that `to_cell` gave them.
    """

    def __init__(self, path: Path, known: Collection[str]) -> None:
        self.path = path
        head = list(itertools.islice(read_lines(path), _HEADER_WITHIN))
        guesses = [
            (line, delimiter, [column_name(from_cell(cell)) for cell in _split_line(text, delimiter)])
            for line, text in enumerate(head, 1)
            if text.strip()
            for delimiter in _DELIMITERS
        ]
        if not guesses:
            raise InputError(f"{path} is empty. It needs a header and one row per clip.")
        shapes = Counter((delimiter, len(names)) for _, delimiter, names in guesses if len(names) > 1)

        def rank(guess: tuple[int, str, list[str]]) -> tuple[int, int]:
            _, delimiter, names = guess
            matches = len(set(names) & set(known))
            return matches, sum(map(bool, names)) if matches else shapes[delimiter, len(names)] * all(names[:2])

        self.header_line, self.delimiter, self.columns = max(guesses, key=rank)
        for name in known:
            if self.columns.count(name) > 1:
                raise InputError(f"{path}, line {self.header_line}: two columns are called '{name}'. Rename one.")
        # Common Voice never quotes: a sentence in quotation marks has them as part of its text.
        self._quotes_are_text = head[self.header_line - 1].startswith("client_id\t")

    def __iter__(self) -> Iterator[tuple[int, dict[str, str]]]:
        named = max(index for index, name in enumerate(self.columns, 1) if name or index == 1)
        lines = itertools.islice(read_lines(self.path), self.header_line, None)
        for line, cells in self._tab_rows(lines) if self.delimiter == "\t" else self._csv_rows(lines):
            cells = [from_cell(cell.strip()) for cell in cells]
            if not any(cells):
                continue
            if len(cells) < named or any(cells[len(self.columns) :]):
                cure = "Add the missing cells" if len(cells) < named else f"Quote cells that hold {self.delimiter!r}"
                raise InputError(
                    f"{self.path}, line {line}: the row has {len(cells)} cells and the header {named}. {cure}."
                )
            yield line, dict(zip(self.columns, cells, strict=False))

    def _tab_rows(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        """One row per line, so that an unbalanced quote cannot swallow the rows after it."""
        for line, text in enumerate(lines, self.header_line + 1):
            cells = text.rstrip("\r\n").split("\t")
            if '"' in text and not self._quotes_are_text:
                cells = [c[1:-1].replace('""', '"') if _WHOLLY_QUOTED.fullmatch(c) else c for c in cells]
                if len(cells) > len(self.columns):  # a quoted cell may hold a tab
                    cells = next(csv.reader([text], delimiter="\t"))
            yield line, self._mended(cells) if self._quotes_are_text and "sentence" in self.columns else cells

    def _mended(self, cells: list[str]) -> list[str]:
        """Common Voice's sentences may hold tabs and line ends. A part of a row names no file, and so is left out."""
        at = self.columns.index("sentence")
        surplus = len(cells) - len(self.columns)
        if surplus < 0:
            return [" ".join(cells), *[""] * (len(self.columns) - 1)]
        return [*cells[:at], " ".join(cells[at : at + surplus + 1]), *cells[at + surplus + 1 :]]

    def _csv_rows(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        line = self.header_line + 1
        try:
            for cells in reader:
                after = self.header_line + reader.line_num + 1
                if after > line + 1 and any(map(self._swallowed_a_row, cells)):
                    raise csv.Error("the cell runs into the next rows")
                yield line, cells
                line = after
        except csv.Error as error:
            raise InputError(
                f"{self.path}, line {line}: a quote is not closed where its cell ends ({error}). "
                'Put quotes around the whole cell, and write a quote inside it as "".'
            ) from None

    def _swallowed_a_row(self, cell: str) -> bool:
        later_lines = [text.split(self.delimiter) for text in cell.splitlines()[1:]]
        return any(len(parts) > 1 and any(map(has_audio_suffix, parts)) for parts in later_lines)


def _split_line(text: str, delimiter: str) -> list[str]:
    return next(csv.reader([text[:65536].rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True), [])
