"""From a listing of any layout to clips."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from auricle.data.clip import Clip
from auricle.data.listings.layout import (
    AUDIO_COLUMNS,
    DURATION_COLUMNS,
    END_TIME_COLUMNS,
    ID_COLUMNS,
    SPEAKER_COLUMNS,
    START_TIME_COLUMNS,
    TEXT_COLUMNS,
    Layout,
)
from auricle.data.listings.table import TableRows
from auricle.data.tables import column_name, parse_number
from auricle.errors import InputError

_PLACEHOLDER = re.compile(r"(\$[A-Za-z_]\w*|\$?\{\w+\})/")


@dataclass(frozen=True)
class ListingReader:
    """Turns a listing into clips. A fault in its structure is an error; a fault in a row rejects the row."""

    data_root: str
    audio_column: str | None = None
    text_column: str | None = None
    keep_cells: bool = False  # as the clip's labels, by column name
    speaker_column: str | None = None

    def read(self, path: Path) -> Iterator[Clip]:
        layout = self.layout_of(path)
        if isinstance(layout, TableRows):  # also where it has no rows
            self._pick_columns(f"{path}, line {layout.table.header_line}", layout.columns(), renamed=True)
        return self._clips(layout)

    def layout_of(self, path: Path) -> Layout:
        if not os.path.exists(path):
            raise InputError(f"{path} does not exist. Check the path of the table.")
        if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise InputError(f"{path} is a spreadsheet. Save it as CSV.")
        path = path / "wav.scp" if path.is_dir() else path
        kinds = sorted(Layout.known, key=lambda kind: kind.claims_by_content)
        kind = next((kind for kind in kinds if kind.claims(path)), TableRows)
        return kind(path, tuple(column_name(name) for name in (self.audio_column, self.text_column) if name))

    def recognises(self, path: Path) -> bool:
        """Whether a file that was merely found in a folder lists audio."""
        try:
            columns = self.layout_of(path).columns()
        except InputError:
            return False
        return bool(set(columns) & {*AUDIO_COLUMNS, column_name(self.audio_column or "wav")})

    def _pick_columns(self, where: str, columns: Iterable[str], renamed: bool) -> tuple[str, str | None, str | None]:
        def pick(key: str, usual: tuple[str, ...], required: bool) -> str | None:
            chosen = getattr(self, key) if renamed else None
            found = next((name for name in ([column_name(chosen)] if chosen else usual) if name in columns), None)
            if found is None and (chosen or required):
                raise InputError(
                    f"{where}: there is no column called {chosen or ', '.join(usual[:4])}. "
                    f"The columns are: {', '.join(columns)[:300]}. Name the right one with --{key}."
                )
            return found

        audio = str(pick("audio_column", AUDIO_COLUMNS, True))
        return audio, pick("text_column", TEXT_COLUMNS, False), pick("speaker_column", SPEAKER_COLUMNS, False)

    def _clips(self, layout: Layout) -> Iterator[Clip]:
        path, renamed = layout.path, layout.has_named_columns
        folder = os.path.dirname(os.path.abspath(path))
        locate = lru_cache(maxsize=1024)(lambda name: self._locate(name, folder))
        pick = lru_cache(maxsize=16)(lambda columns: self._pick_columns(f"{path}, {where}", columns, renamed))
        seen: dict[int, str] = {}
        for where, cells in layout.rows():
            audio, text, speaker = pick(tuple(cells))
            clip = Clip(locate(cells[audio]), _first(cells, ID_COLUMNS), source=f"{folder}/{path.name}, {where}")
            if self.keep_cells:
                clip.labels |= cells
            if text:
                clip.labels["wrd"] = cells[text]
            clip.speaker = cells[speaker] if speaker else ""
            clip = _with_segment(clip, cells) if cells[audio] else clip.rejected("missing", "the path is empty")
            earlier = seen.setdefault(hash(clip.id or clip.stretch), where)
            if earlier is not where and clip.id:
                raise InputError(
                    f"{path}, {where}: duplicate ID '{clip.id}', first used at {earlier}. Give each row its own."
                )
            yield clip if earlier is where else clip.rejected("listed twice", f"first at {earlier}")

    def _locate(self, name: str, table_folder: str) -> str:
        """The first reading of a path that exists, or failing that the most likely one."""
        slashed = name.replace("\\", "/")
        spellings = dict.fromkeys([slashed, name, *(unicodedata.normalize(f, slashed) for f in ("NFC", "NFD"))])
        candidates = []
        for spelling in spellings:
            if placeholder := _PLACEHOLDER.match(spelling):
                rest = spelling[placeholder.end() :].lstrip("/")
                candidates += [os.path.join(base, rest) for base in (self.data_root, table_folder)]
            bases = (table_folder, self.data_root, os.path.join(table_folder, "clips"))
            candidates += [os.path.join(base, spelling) for base in bases]
        # Kaldi's paths are relative to the recipe's folder, two levels above data/train.
        candidates += [os.path.join(table_folder, "..", "..", slashed), os.path.abspath(slashed)]
        return os.path.normpath(next(filter(os.path.lexists, candidates), candidates[0]))


def _first(cells: dict[str, str], names: Iterable[str]) -> str:
    return next((cells[name] for name in names if name in cells), "")


def _with_segment(clip: Clip, cells: dict[str, str]) -> Clip:
    """Apply the row's duration and segment: `start` and `stop` count samples, and all others seconds."""
    given = _first(cells, DURATION_COLUMNS)
    duration = parse_number(given)
    if given and (duration is None or duration <= 0):
        return clip.rejected("bad duration", f"'{given}' is not a positive number of seconds")
    if "stop" in cells:
        first, last = cells.get("start", ""), cells["stop"]
        if not all(re.fullmatch(r"(\d{1,18}([.,]00?)?)?", cell) for cell in (first, last)):
            return clip.rejected("bad segment", f"start '{first}' and stop '{last}' must be whole numbers of samples")
        clip.start, clip.stop = int(parse_number(first) or 0), int(parse_number(last) or 0) if last else None
        return clip
    first, last = _first(cells, START_TIME_COLUMNS), _first(cells, END_TIME_COLUMNS)
    if first or last:
        begin, end = parse_number(first or "0"), parse_number(last)
        if begin is None or (last and end is None) or max(abs(begin), abs(end or 0), duration or 0) > 1e9:
            return clip.rejected("bad segment", f"'{first}' to '{last}' are not times in seconds")
        clip.seconds = (begin, begin + duration if end is None and duration else end)
    return clip
