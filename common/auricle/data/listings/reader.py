"""From a listing of any layout to clips."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from auricle.data.clip import Clip
from auricle.data.listings.channels import Channels
from auricle.data.listings.layout import (
    AUDIO_COLUMNS,
    ID_COLUMNS,
    ORIGIN_COLUMNS,
    SPEAKER_COLUMNS,
    TEXT_COLUMNS,
    Layout,
    Tiers,
)
from auricle.data.listings.table import TableRows
from auricle.data.listings.times import with_segment
from auricle.data.sources.members import as_member
from auricle.data.split_names import split_in_cell
from auricle.data.tables import column_name
from auricle.errors import InputError
from auricle.files.nesting import PastLimit
from auricle.files.reading import EncodingError, check_size

MAX_TABLE_BYTES = 2**32
_PLACEHOLDER = re.compile(r"(\$[A-Za-z_]\w*|\$?\{\w+\})/")


@dataclass(frozen=True)
class ListingReader:
    """Turns a listing into clips. A fault in its structure is an error; a fault in a row rejects the row."""

    data_root: str
    audio_column: str | None = None
    text_column: str | None = None
    keep_cells: bool = False  # as the clip's labels, by column name
    speaker_column: str | None = None
    group_column: str | None = None
    tiers: Tiers = field(default_factory=Tiers)
    split_column: str | None = None
    needs_text: bool = False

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
        if path.suffix.lower() not in (".tar", ".parquet"):
            check_size(path, MAX_TABLE_BYTES, "Split it into several tables in the data folder, or use shards.")
        kinds = sorted(Layout.known, key=lambda kind: (not kind.is_asked_first, kind.claims_by_content))
        kind = next((kind for kind in kinds if kind.claims(path)), TableRows)
        audio, text = ((column_name(name),) if name else () for name in (self.audio_column, self.text_column))
        return kind(path, (*audio, *text), self.tiers, audio)

    def recognises(self, path: Path) -> bool:
        """Whether a file that was merely found in a folder lists audio."""
        try:
            columns = self.layout_of(path).columns()
        except (EncodingError, PastLimit):
            raise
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
        path = layout.path
        renamed = layout.has_named_columns
        folder = os.path.dirname(os.path.abspath(path))
        table = os.path.join(folder, path.name)
        locate = lru_cache(maxsize=1024)(lambda name: self._locate(name, folder))
        pick = lru_cache(maxsize=16)(lambda columns: self._pick_columns(f"{path}, {where}", columns, renamed))
        seen: dict[int, str] = {}
        texts: dict[int, int] = {}  # hashes of whole recordings, and of their texts
        channels = Channels(layout)
        for where, cells, fault, measured in layout.rows():
            if fault and list(cells) == ["wav"]:  # such as a shard's lost end, which has no columns to choose from
                yield Clip(locate(cells["wav"]), source=f"{table}, {where}").rejected(*fault)
                continue
            audio, text, speaker = pick(tuple(cells))
            clip = Clip(locate(cells[audio]), _first(cells, ID_COLUMNS), source=f"{table}, {where}")
            clip.measured = measured
            clip.speaker = cells[speaker] if speaker else ""
            if self.group_column:
                cells = {"speaker": clip.speaker, **cells} if speaker and self.group_column == "speaker" else cells
                clip.group = cells.get(column_name(self.group_column), "")
            if self.split_column:
                clip.split = _split_of(clip, cells.get(column_name(self.split_column), ""))
            if self.keep_cells:
                clip.labels |= cells
                clip.origins = {kind: cell for kind, names in ORIGIN_COLUMNS.items() if (cell := _first(cells, names))}
            if text:
                clip.labels["wrd"] = cells[text]
            if fault:
                yield clip.rejected(*fault)
                continue
            clip = with_segment(clip, cells) if cells[audio] else clip.rejected("missing", "the path is empty")
            clip = channels.apply(clip, cells)
            earlier = seen.setdefault(hash(clip.id or (clip.stretch, clip.split)), where)
            if earlier is not where and clip.id:
                raise InputError(
                    f"{path}, {where}: duplicate ID '{clip.id}', first used at {earlier}. Give each row its own."
                )
            if self.needs_text and clip.seconds is None and clip.stop is None and cells[audio]:
                _check_one_text(clip, texts)
            yield clip if earlier is where else clip.rejected("listed twice", f"first at {earlier}")

    def _locate(self, name: str, table_folder: str) -> str:
        """The first reading of a path that exists, or failing that the most likely one."""
        if member := as_member(name):
            is_located = os.path.isabs(member.shard)
            return name if is_located else member._replace(shard=self._locate(member.shard, table_folder)).path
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


def _check_one_text(clip: Clip, texts: dict[int, int]) -> None:
    text = hash(clip.labels.get("wrd"))
    if clip.labels.get("wrd") and texts.setdefault(hash(clip.stretch), text) != text:
        raise InputError(
            f"{clip.source}: {os.path.basename(clip.path)} has several texts and no times. If they are parts of it, "
            "call their columns of seconds start_time and end_time. Otherwise keep one row."
        )


def _split_of(clip: Clip, cell: str) -> str:
    if cell and not split_in_cell(cell):
        raise InputError(
            f"{clip.source}: the split '{cell}' is not train, valid or test. Change it, or if the column means "
            "something else, add --split_column=null."
        )
    return split_in_cell(cell)


def _first(cells: dict[str, str], names: Iterable[str]) -> str:
    return next((cells[name] for name in names if name in cells), "")
