"""fairseq's TSV manifests."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from auricle.data.listings.layout import AUDIO_COLUMNS, Layout, Row
from auricle.data.tables import column_name
from auricle.errors import InputError
from auricle.files.reading import read_lines


class Fairseq(Layout):
    claims_by_content = True

    @classmethod
    def claims(cls, path: Path) -> bool:
        head = [line.strip() for line in itertools.islice(read_lines(path), 2)]
        if len(head) < 2 or "\t" in head[0] or column_name(head[0]) in AUDIO_COLUMNS[:3]:
            return False
        return re.fullmatch(r"[^\t]+\.\w+\t\d+", head[1]) is not None

    def rows(self) -> Iterator[Row]:
        return _fairseq_rows(self.path)


def _fairseq_rows(path: Path) -> Iterator[Row]:
    """A root folder, then a file and its length per line. Transcripts are the lines of a `.wrd` or `.ltr` beside it."""
    lines = enumerate(read_lines(path), 1)
    root = next(lines)[1].strip().replace("\\", "/")
    if not (path.parent / root).is_dir():
        root = "$data_root"  # written on another machine
    words = path.with_suffix(".wrd") if path.with_suffix(".wrd").is_file() else path.with_suffix(".ltr")
    transcripts = read_lines(words) if words.is_file() else None
    for number, line in lines:
        if not line.strip():
            continue
        if "\t" not in line.strip():
            raise InputError(f"{path}, line {number}: the row is short. It needs a file, a tab and a length.")
        cells = {"wav": os.path.join(root, line.split("\t")[0])}
        if transcripts is not None:
            if (transcript := next(transcripts, None)) is None:
                raise InputError(f"{words} ends before line {number} of {path.name}. It needs a line per clip.")
            if words.suffix == ".ltr":  # G O O D | D A Y |
                transcript = "".join(transcript.split()).replace("|", " ")
            cells["wrd"] = transcript.strip()
        yield Row(f"line {number}", cells)
