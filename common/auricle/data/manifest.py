"""A run's own manifests: SpeechBrain CSVs, read by row."""

import copy
import csv
import io
import itertools
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import numpy as np

from auricle.data.clip import SPLITS, TRAINED_ON, UNLABELLED, Clip
from auricle.data.listings.layout import CHANNEL_COLUMN
from auricle.data.manifest_index import WORTH_KEEPING_BYTES, find_durations, find_row_ends, store_index, stored_index
from auricle.data.sources.members import as_member, read_range
from auricle.errors import InputError
from auricle.files.spreadsheet import from_manifest_cell, to_manifest_cell
from auricle.options import Options
from auricle.systems import with_own_separators, with_slashes

log = logging.getLogger(__name__)

COLUMNS = ("ID", "duration", "wav", "start", "stop")
_ROOT = "$data_root/"


def given_tables(hparams: Mapping[str, object]) -> dict[str, Path]:
    """The user's own tables, by split."""
    return {split: Path(table) for split, table in Options(hparams).tables.items()}


def data_root(hparams: Mapping[str, object]) -> str:
    """What `$data_root` stands for: the data folder, or failing that the folder of the first table."""
    options = Options(hparams)
    if folder := options.data_folder:
        if not os.path.isdir(folder):
            problem = "is not a folder" if os.path.exists(folder) else "does not exist"
            raise InputError(f"data_folder {folder} {problem}. Give the folder that holds your audio.")
        return os.path.abspath(folder)
    table = next(iter(options.tables.values()), None)
    if table is None:
        raise InputError("No data was given. Add --data_folder=/my/audio, or --train_csv=train.csv.")
    return os.path.dirname(os.path.abspath(table))


def relative_name(path: str, root: str) -> str:
    """The path within the data folder, or the whole path if it lies elsewhere. It has slashes on every system."""
    return with_slashes(path).removeprefix(with_slashes(root).rstrip("/") + "/")


def portable_path(path: str, root: str) -> str:
    name = relative_name(path, root)
    return name if os.path.isabs(name) else _ROOT + name


def real_path(wav: str, root: str) -> str:
    """Undo `portable_path`."""
    file, mark, member = wav.removeprefix(_ROOT).partition("::")  # a name inside a shard keeps its slashes
    path = with_own_separators(file) + mark + member
    return os.path.join(root, path) if wav.startswith(_ROOT) else path


def open_manifest(path: Path, mode: str = "r") -> IO[str]:
    return open(path, mode, encoding="utf-8-sig" if mode == "r" else "utf-8", errors="backslashreplace", newline="")


def splits_in(folder: Path) -> tuple[str, ...]:
    return (*SPLITS, *(split for split in (UNLABELLED, TRAINED_ON) if (folder / f"{split}.csv").exists()))


def manifest_rows(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """Each row of the manifests, with its split."""
    for split in splits_in(folder):
        with open_manifest(folder / f"{split}.csv") as file:
            for row in itertools.islice(csv.reader(file), 1, None):
                yield split, list(map(from_manifest_cell, row))


class Manifest:
    """The rows of a manifest by number. Only offsets and durations are in memory: 16 bytes a row."""

    def __init__(self, path: Path, root: str, channel: int | None = None) -> None:
        self.path = path
        self.root = root
        self.channel = channel
        self._chosen: np.ndarray | None = None
        try:
            status = os.stat(path)
            self._version = status.st_size, status.st_mtime_ns
            self._index = stored_index(path) or {"row_ends": find_row_ends(path), "durations": find_durations(path)}
            self._row_ends = self._index["row_ends"]
            self.durations = np.asarray(self._index["durations"])
            self.columns = self._cells(0, int(self._row_ends[0]))
            if len(self.durations) != len(self._row_ends) - 1:
                raise ValueError("a line is empty")
        except (ValueError, FileNotFoundError) as error:
            raise self._damaged(error) from None

    def shard_starts(self) -> np.ndarray:
        """The first row of each tar or row group. Empty unless all its clips lie in shards."""
        if "shard_starts" not in self._index:
            self._index["shard_starts"] = np.array(self._find_shard_starts(), np.int64)
        starts = self._index["shard_starts"]
        if self._chosen is None or not len(starts):
            return starts
        return np.flatnonzero(np.diff(np.searchsorted(starts, self._chosen, side="right"), prepend=-1))

    def _find_shard_starts(self) -> list[int]:
        """Only a line that lacks the name of the shard before is parsed."""
        starts = list[int]()
        shard = b"\0"
        offset = int(self._row_ends[0])
        with open(self.path, "rb") as file:
            file.seek(offset)
            for line in file:
                if shard not in line and self._row_ends[row := int(self._row_ends.searchsorted(offset))] == offset:
                    cells = dict(zip(self.columns, self._cells(offset, int(self._row_ends[row + 1])), strict=False))
                    if (member := as_member(cells.get("wav", ""))) is None:
                        return []
                    starts += [row] * (shard != member.neighbourhood.encode())
                    shard = member.neighbourhood.encode()
                offset += len(line)
        return starts

    def _damaged(self, why: object) -> InputError:
        return InputError(
            f"{self.path} cannot be used ({why}). Mend it, or delete it and train again to write it anew."
        )

    def select(self, rows: np.ndarray) -> "Manifest":
        """A manifest of these rows, which may repeat."""
        view = copy.copy(self)
        view.durations = self.durations[rows]
        view._chosen = rows if self._chosen is None else self._chosen[rows]
        return view

    def __len__(self) -> int:
        return len(self.durations)

    def __getitem__(self, row: int) -> Clip:
        if not 0 <= row < len(self):
            raise IndexError(row)
        row = row if self._chosen is None else int(self._chosen[row])
        try:
            cells = dict(zip(self.columns, self._cells(*self._row_ends[row : row + 2].tolist()), strict=True))
            name, duration, wav, start, stop = (cells.pop(column, "") for column in COLUMNS)
            samples = int(start or 0), int(stop) if stop else None
            channel = int(own) if (own := cells.pop(CHANNEL_COLUMN, "")) else self.channel
        except ValueError:
            raise self._damaged(f"row {row + 1} does not fit the header") from None
        return Clip(real_path(wav, self.root), name, self.path.stem, float(duration), *samples, cells, channel)

    def __iter__(self) -> Iterator[Clip]:
        return map(self.__getitem__, range(len(self)))

    def _cells(self, begin: int, end: int) -> list[str]:
        text = read_range(str(self.path), self._version, begin, end - begin).decode().removeprefix("\ufeff")
        return list(map(from_manifest_cell, next(csv.reader(io.StringIO(text, newline="")))))


def index_large_manifests(folder: Path) -> None:
    for path in (folder / f"{split}.csv" for split in splits_in(folder)):
        if path.stat().st_size > WORTH_KEEPING_BYTES and not stored_index(path):
            log.info("Indexing %s, once. That takes about two seconds for a million rows.", path)
            manifest = Manifest(path, "")
            manifest.shard_starts()
            store_index(path, manifest._index)


def read_label(path: str | Path, *columns: str) -> Iterator[tuple[str, ...]]:
    """Each row's ID and the labels that are named, in one quick pass over a manifest."""
    with open_manifest(Path(path)) as file:
        for row in csv.DictReader(file):
            yield tuple(from_manifest_cell(row.get(to_manifest_cell(column)) or "") for column in ("ID", *columns))
