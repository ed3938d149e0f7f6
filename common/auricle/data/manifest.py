"""A run's own manifests: SpeechBrain CSVs, read by row."""

import copy
import csv
import io
import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import numpy as np

from auricle.data.clip import SPLITS, UNLABELLED, Clip
from auricle.errors import InputError
from auricle.files.spreadsheet import from_manifest_cell
from auricle.options import Options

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
    """The path within the data folder, or the whole path if it lies elsewhere."""
    return path.removeprefix(root.rstrip("/") + "/")


def portable_path(path: str, root: str) -> str:
    name = relative_name(path, root)
    return name if os.path.isabs(name) else _ROOT + name


def real_path(wav: str, root: str) -> str:
    """Undo `portable_path`."""
    return os.path.join(root, wav[len(_ROOT) :]) if wav.startswith(_ROOT) else wav


def open_manifest(path: Path, mode: str = "r") -> IO[str]:
    return open(path, mode, encoding="utf-8-sig" if mode == "r" else "utf-8", errors="backslashreplace", newline="")


def splits_in(folder: Path) -> tuple[str, ...]:
    return (*SPLITS, UNLABELLED) if (folder / f"{UNLABELLED}.csv").exists() else SPLITS


def manifest_rows(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """Each row of the manifests, with its split."""
    for split in splits_in(folder):
        with open_manifest(folder / f"{split}.csv") as file:
            for row in itertools.islice(csv.reader(file), 1, None):
                yield split, list(map(from_manifest_cell, row))


class Manifest:
    """The rows of a manifest by number. Only offsets and durations are in memory: 16 bytes a row."""

    def __init__(self, path: Path, root: str, channel: int | None = None) -> None:
        import pandas as pd

        self.path, self.root, self.channel = path, root, channel
        self._chosen: np.ndarray | None = None
        try:
            self._row_ends = _find_row_ends(path)
            self.columns = self._cells(0, int(self._row_ends[0]))
            durations = pd.read_csv(path, usecols=["duration"], dtype=np.float64)["duration"]
            self.durations: np.ndarray = durations.to_numpy()
            if len(durations) != len(self._row_ends) - 1 or durations.hasnans:
                raise ValueError("a line is empty, or has no duration")
        except (ValueError, FileNotFoundError) as error:
            raise self._damaged(error) from None

    def _damaged(self, why: object) -> InputError:
        return InputError(
            f"{self.path} cannot be used ({why}). Mend it, or delete it and train again to write it anew."
        )

    def select(self, rows: np.ndarray) -> "Manifest":
        """A manifest of these rows, which may repeat."""
        view = copy.copy(self)
        view.durations, view._chosen = self.durations[rows], rows if self._chosen is None else self._chosen[rows]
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
        except ValueError:
            raise self._damaged(f"row {row + 1} does not fit the header") from None
        return Clip(real_path(wav, self.root), name, self.path.stem, float(duration), *samples, cells, self.channel)

    def _cells(self, begin: int, end: int) -> list[str]:
        with open(self.path, "rb") as file:
            file.seek(begin)
            text = file.read(end - begin).decode("utf-8-sig")
        return list(map(from_manifest_cell, next(csv.reader(io.StringIO(text, newline="")))))


def read_label(path: str | Path, *columns: str) -> Iterator[tuple[str, ...]]:
    """Each row's ID and the labels that are named, in one quick pass over a manifest."""
    with open_manifest(Path(path)) as file:
        for row in csv.DictReader(file):
            yield tuple(from_manifest_cell(row.get(column) or "") for column in ("ID", *columns))


def _find_row_ends(path: Path) -> np.ndarray:
    """The offset after each line end that is not inside quotes."""
    ends, offset, quotes_before = [], 0, 0
    with open(path, "rb") as file:
        while block := file.read(2**22):
            content = np.frombuffer(block, np.uint8)
            line_ends, quotes = np.flatnonzero(content == ord("\n")), np.flatnonzero(content == ord('"'))
            outside = (np.searchsorted(quotes, line_ends) + quotes_before) % 2 == 0
            ends.append(line_ends[outside] + offset + 1)
            offset, quotes_before = offset + len(block), quotes_before + len(quotes)
    if offset == 0:
        raise ValueError("it is empty")
    found = np.concatenate(ends)
    return found if offset in found[-1:] else np.append(found, offset)  # an editor may drop the last line end
