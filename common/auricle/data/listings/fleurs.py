"""FLEURS: `train.tsv`, `dev.tsv` and `test.tsv` with no header, beside `audio/<split>/`."""

import re
from collections.abc import Iterator
from pathlib import Path

from auricle.data.listings.layout import Layout, Row
from auricle.files.reading import read_lines

_ROW = re.compile(r"\d+\t(?P<file>[^\t]+\.wav)\t(?P<text>[^\t]*)\t.*\t\d+\t[A-Z]+\s*")


class Fleurs(Layout):
    claims_by_content = True

    @classmethod
    def claims(cls, path: Path) -> bool:
        return path.suffix == ".tsv" and _ROW.fullmatch(next(read_lines(path), "")) is not None

    def rows(self) -> Iterator[Row]:
        split = self.path.stem
        folder = next((each for each in (f"audio/{split}", split) if (self.path.parent / each).is_dir()), "audio")
        for number, line in enumerate(read_lines(self.path), 1):
            if row := _ROW.fullmatch(line):
                yield Row(f"line {number}", {"wav": f"{folder}/{row['file']}", "wrd": row["text"]})
            elif line.strip():
                yield Row(f"line {number}", {"wav": self.path.name}, ("bad row", "it does not have FLEURS's columns"))
