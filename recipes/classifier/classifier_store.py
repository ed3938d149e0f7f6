"""A frozen model's embeddings on disk. Each window is embedded once, for searching and training alike.

`vectors.f16` has a row of length 1 for each window, and `norms.f32` the length that it had. `index.sqlite` says which
window each row is. It is written last, so that after any stop it lists only rows that are whole.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

import numpy as np
import torch

import auricle
from auricle.data import derive_seed, file_of, measure_audio
from auricle.inference import whole_windows
from classifier_embedder import Frozen

_TABLES = """
CREATE TABLE IF NOT EXISTS windows (row INTEGER PRIMARY KEY, recording, start, stop, UNIQUE (recording, start, stop));
CREATE TABLE IF NOT EXISTS finished (recording, hop, rows, PRIMARY KEY (recording, hop));
"""
_BATCH, _SECONDS_AT_RISK = 8, 3.0
_CACHED_VALUES = 2**17  # a block of so many stays in the processor's cache between reading and multiplying


class Span(NamedTuple):
    """In whole milliseconds, so that a table of answers names a stored window exactly."""

    start: int
    stop: int


class Store:
    def __init__(self, frozen: Frozen, channel: int | None = None) -> None:
        self.frozen, self.channel, self.window = frozen, channel, round(1000 * frozen.seconds)
        self.vectors, self.norms = frozen.folder / "vectors.f16", frozen.folder / "norms.f32"
        self.embedded = 0  # windows, by this object
        frozen.folder.mkdir(parents=True, exist_ok=True)
        for path in (self.vectors, self.norms):
            path.touch()
        with self._index() as index:
            index.executescript(_TABLES)
        if self.vectors.stat().st_size < 2 * frozen.width * len(self) or self.norms.stat().st_size < 4 * len(self):
            raise self._damaged("a file is cut short")

    def __len__(self) -> int:
        with self._index() as index:
            return _count(index)

    def spans(self, start: int, stop: int, hop: int | None = None) -> list[Span]:
        """The windows of a stretch."""
        starts = whole_windows(stop - start, self.window, hop or self.window)
        return [Span(start + at, min(start + at + self.window, stop)) for at in starts]

    def key(self, path: str) -> int:
        """A recording that was changed or moved counts as a new one."""
        try:
            status = os.stat(file_of(path))
        except OSError as error:
            raise auricle.AudioError("missing", error.strerror or str(error)) from None
        return derive_seed(os.path.realpath(path), status.st_size, status.st_mtime_ns, str(self.channel)) // 2

    def finished(self, hop: int) -> Iterator[tuple[int, np.ndarray]]:
        """The key and rows of each recording that `add_recording` has been through."""
        with self._index() as index:
            for key, rows in index.execute("SELECT recording, rows FROM finished WHERE hop = ?", [hop]):
                yield key, np.frombuffer(rows, "<i8")

    def add_recording(self, path: str, hop: int, advance: Callable[[float], object]) -> None:
        key, (rate, length) = self.key(path), measure_audio(path, self.channel)
        self.mark_finished(key, hop, self.rows(path, self.spans(0, round(1000 * length / rate), hop), advance))

    def mark_finished(self, key: int, hop: int, rows: list[int]) -> None:
        with self._index() as index:
            index.execute("REPLACE INTO finished VALUES (?, ?, ?)", [key, hop, np.array(rows, "<i8").tobytes()])

    def rows(self, path: str, spans: Sequence[Span], advance: Callable[[float], object]) -> list[int]:
        """The row of each window. Those that are new are embedded, and `advance` is told of each share done."""
        key, wanted = self.key(path), dict.fromkeys(spans)
        known = self._known(key)
        missing = [span for span in wanted if span not in known]
        advance(1 - len(missing) / len(wanted))
        waiting: dict[Span, np.ndarray] = {}
        saved_at = time.monotonic()
        for batch, vectors in self._embed(path, missing):
            waiting.update(zip(batch, vectors, strict=True))
            if batch[-1] == missing[-1] or time.monotonic() > saved_at + _SECONDS_AT_RISK:
                known |= self.append(key, waiting)
                waiting, saved_at = {}, time.monotonic()
            advance(len(batch) / len(wanted))
        return [known[span] for span in spans]

    def place(self, row: int) -> tuple[int, Span]:
        """The recording's key, and where in it."""
        with self._index() as index:
            key, start, stop = index.execute(
                "SELECT recording, start, stop FROM windows WHERE row = ?", [row]
            ).fetchone()
        return key, Span(start, stop)

    def read(self, row: int) -> np.ndarray:
        """It leaves the index alone, so loader processes may call it."""
        vector = np.fromfile(self.vectors, "<f2", self.frozen.width, offset=2 * self.frozen.width * row)
        return vector.astype(np.float32) * np.fromfile(self.norms, "<f4", 1, offset=4 * row)

    def products(self, direction: np.ndarray, rows: range) -> tuple[np.ndarray, np.ndarray]:
        """Each row's product with `direction`, as if it had length 1, and its real length."""
        width, vector = self.frozen.width, torch.from_numpy(direction.astype(np.float32))
        halves = torch.empty(max(1, _CACHED_VALUES // width), width, dtype=torch.float16)
        floats, raw = torch.empty(halves.shape), halves.numpy().view(np.uint8)
        products = torch.empty(-(-len(rows) // len(halves)), len(halves))
        with self.vectors.open("rb", buffering=0) as file:
            file.seek(2 * width * rows.start)
            for block in products:
                file.readinto(raw.data)
                torch.mv(floats.copy_(halves), vector, out=block)
        norms = np.fromfile(self.norms, "<f4", len(rows), offset=4 * rows.start)
        return products.flatten()[: len(rows)].numpy(), norms

    def wave(self, path: str, span: Span, measured: tuple[int, int] | None = None) -> np.ndarray:
        """What the model hears of a span, before any padding."""
        rate, length = measured or measure_audio(path, self.channel)
        start = min(round(span.start * rate / 1000), length - 1)
        stop = min(max(round(span.stop * rate / 1000), start + 1), length)
        return auricle.read_audio(path, self.frozen.sample_rate, start, stop, self.channel)[: self.frozen.samples]

    def _embed(self, path: str, spans: list[Span]) -> Iterator[tuple[list[Span], np.ndarray]]:
        measured = measure_audio(path, self.channel) if spans else None
        for first in range(0, len(spans), _BATCH):
            batch = spans[first : first + _BATCH]
            waves = [self.wave(path, span, measured) for span in batch]
            vectors = self.frozen.embed(
                np.stack([np.pad(wave, (0, self.frozen.samples - len(wave))) for wave in waves])
            )
            for place in np.flatnonzero(~np.isfinite(vectors).all(1)):
                auricle.log.warning(
                    "%s at %g s: the embedding is not finite, and counts as 0.", path, batch[place][0] / 1e3
                )
                vectors[place] = 0
            yield batch, vectors

    def _known(self, key: int) -> dict[Span, int]:
        with self._index() as index:
            found = index.execute("SELECT start, stop, row FROM windows WHERE recording = ?", [key])
            return {Span(start, stop): row for start, stop, row in found}

    def append(self, key: int, embeddings: dict[Span, np.ndarray]) -> dict[Span, int]:
        """Returns the rows of all that recording's windows."""
        vectors = np.stack(list(embeddings.values()))
        norms = np.linalg.norm(vectors, axis=1, keepdims=True).astype("<f4")
        units = (vectors / norms.clip(1e-30)).astype("<f2")
        with self._index() as index:
            index.execute("BEGIN IMMEDIATE")  # other processes may be adding too
            first = _count(index)
            for path, values in ((self.vectors, units), (self.norms, norms)):
                with path.open("r+b") as file:
                    file.seek(first * values[0].nbytes)
                    file.write(values.tobytes())
                    file.flush()
                    os.fsync(file.fileno())
            entries = [(row, key, *span) for row, span in enumerate(embeddings, first)]
            index.executemany("INSERT OR IGNORE INTO windows VALUES (?, ?, ?, ?)", entries)
        self.embedded += len(embeddings)
        return self._known(key)

    @contextmanager
    def _index(self) -> Iterator[sqlite3.Connection]:
        """One transaction."""
        try:
            with closing(sqlite3.connect(self.frozen.folder / "index.sqlite", timeout=600)) as index, index:
                yield index
        except sqlite3.OperationalError as error:
            raise auricle.InputError(
                f"{self.frozen.folder} cannot be written to ({error}). Free some space, or change embedding_folder."
            ) from None
        except sqlite3.DatabaseError as error:
            raise self._damaged(error) from None

    def _damaged(self, why: object) -> auricle.InputError:
        return auricle.InputError(f"{self.frozen.folder} is damaged ({why}). Delete it, and it is made anew.")


def _count(index: sqlite3.Connection) -> int:
    return index.execute("SELECT coalesce(max(row) + 1, 0) FROM windows").fetchone()[0]
