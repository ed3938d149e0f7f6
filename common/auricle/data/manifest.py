"""A run's own manifests: SpeechBrain CSVs, written once and then read by row."""

import copy
import csv
import io
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from auricle.data.clip import SPLITS, Clip
from auricle.errors import InputError

_COLUMNS = ("ID", "duration", "wav", "start", "stop")
_REJECTED_COLUMNS = ("wav", "reason", "duration", "source")
_ROOT = "$data_root/"


def given_tables(hparams: Mapping[str, Any]) -> dict[str, Path]:
    """The user's own tables, by split."""
    return {split: Path(table) for split in SPLITS if (table := hparams[f"{split}_csv"])}


def data_root(hparams: Mapping[str, Any]) -> str:
    """What `$data_root` stands for: the data folder, or failing that the folder of the first table."""
    if folder := hparams["data_folder"]:
        if not os.path.isdir(folder):
            problem = "is not a folder" if os.path.exists(folder) else "does not exist"
            raise InputError(f"data_folder {folder} {problem}. Give the folder that holds your audio.")
        return os.path.abspath(folder)
    table = next(iter(given_tables(hparams).values()), None)
    if table is None:
        raise InputError("No data was given. Add --data_folder=/my/audio, or --train_csv=train.csv.")
    return os.path.dirname(os.path.abspath(table))


def relative_name(path: str, root: str) -> str:
    """The path within the data folder, or the whole path if it lies elsewhere."""
    return path.removeprefix(root.rstrip("/") + "/")


def _portable(path: str, root: str) -> str:
    name = relative_name(path, root)
    return name if os.path.isabs(name) else _ROOT + name


def write_manifests(clips: Iterable[Clip], folder: Path, root: str) -> dict[str, Any]:
    """Write the three splits and `rejected.csv`, and return how much went where."""
    counts: Counter[str] = Counter()
    seconds: Counter[str] = Counter()
    examples: dict[str, str] = {}
    labels: dict[str, None] = {}
    with ExitStack() as stack:
        bodies = {
            split: csv.writer(stack.enter_context(_open(folder / f"{split}.rows", "w")), lineterminator="\r\n")
            for split in SPLITS
        }
        rejected = csv.writer(stack.enter_context(_open(folder / "rejected.csv", "w")))
        rejected.writerow(_REJECTED_COLUMNS)
        for clip in clips:
            counts[clip.reason or clip.split] += 1
            seconds[clip.reason or clip.split] += clip.duration  # type: ignore[assignment]
            if clip.reason:
                rejected.writerow(_rejected_row(clip, root))
                examples.setdefault(clip.reason, f"{clip.source or relative_name(clip.path, root)}: {clip.detail}")
                continue
            labels.update(dict.fromkeys(clip.labels))
            row = (clip.id, f"{clip.duration:.6f}", _portable(clip.path, root), clip.start, clip.stop)
            bodies[clip.split].writerow((*row, *(clip.labels.get(name, "") for name in labels)))
    header = (*_COLUMNS, *labels)  # known only now: the first clips may have had no labels
    for split in SPLITS:
        with _open(folder / f"{split}.rows", "r") as rows, _open(folder / f"{split}.csv", "w") as file:
            writer = csv.writer(file, lineterminator="\r\n")
            writer.writerow(header)
            writer.writerows(row + [""] * (len(header) - len(row)) for row in csv.reader(rows))
        (folder / f"{split}.rows").unlink()
    return {
        "kept": {split: {"clips": counts[split], "seconds": seconds[split]} for split in SPLITS},
        "rejected": {
            reason: {"clips": counts[reason], "seconds": seconds[reason], "example": example}
            for reason, example in examples.items()
        },
    }


def append_rejected(folder: Path, clips: Iterable[Clip], root: str) -> list[Clip]:
    """Add faults that showed at first read to `rejected.csv`. Returns those that were not there yet."""
    with _open(folder / "rejected.csv", "r") as file:
        known = {tuple(row[:2]) for row in csv.reader(file)}
    rows = {(row := _rejected_row(clip, root))[:2]: (row, clip) for clip in clips}
    new = [entry for key, entry in rows.items() if key not in known]
    with _open(folder / "rejected.csv", "a") as file:
        csv.writer(file).writerows(row for row, _ in new)
    return [clip for _, clip in new]


def _rejected_row(clip: Clip, root: str) -> tuple[str, ...]:
    duration = f"{clip.duration:.6f}" if clip.duration else ""
    return _portable(clip.path, root), f"{clip.reason}: {clip.detail}", duration, clip.source


def _open(path: Path, mode: str) -> Any:
    return open(path, mode, encoding="utf-8", errors="backslashreplace", newline="")


class Manifest:
    """The rows of a manifest by number. Only offsets and durations are in memory: 16 bytes a row."""

    def __init__(self, path: Path, root: str, channel: int | None = None) -> None:
        import pandas as pd

        self.path, self.root, self.channel = path, root, channel
        self._row_ends = _find_row_ends(path)
        self.columns = self._cells(0, int(self._row_ends[0]))
        self.durations: np.ndarray = pd.read_csv(path, usecols=["duration"], dtype=np.float64)["duration"].to_numpy()
        self._chosen: np.ndarray | None = None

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
        cells = dict(zip(self.columns, self._cells(*self._row_ends[row : row + 2].tolist()), strict=True))
        name, duration, wav, start, stop = (cells.pop(column, "") for column in _COLUMNS)
        path = os.path.join(self.root, wav[len(_ROOT) :]) if wav.startswith(_ROOT) else wav
        return Clip(
            path,
            name,
            self.path.stem,
            float(duration),
            int(start or 0),
            int(stop) if stop else None,
            cells,
            self.channel,
        )

    def _cells(self, begin: int, end: int) -> list[str]:
        with open(self.path, "rb") as file:
            file.seek(begin)
            text = file.read(end - begin).decode()
        return next(csv.reader(io.StringIO(text, newline="")))


def read_label(path: str | Path, *columns: str) -> Iterator[tuple[str, ...]]:
    """Each row's ID and the labels that are named, in one quick pass over a manifest."""
    with _open(Path(path), "r") as file:
        yield from ((row["ID"], *(row.get(column, "") for column in columns)) for row in csv.DictReader(file))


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
    return np.concatenate(ends)
