"""A frozen model's outputs on disk, so that each stretch of audio goes through it once, for any number of runs.

`vectors.f16` has a row of length 1 for each frame or window, and `norms.f32` the length that it had, so no value can
overflow. `index.sqlite` says which rows each stretch has. It is written last, and so lists only whole ones.
"""

import logging
import os
import shutil
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import torch

from auricle.data.clip import Clip
from auricle.data.sources.members import file_of
from auricle.errors import AudioError, InputError, Interrupted
from auricle.progress import progress_bar
from auricle.reporting.summaries import describe_size
from auricle.seeds import derive_seed

log = logging.getLogger(__name__)

_TABLES = """
CREATE TABLE IF NOT EXISTS windows (row INTEGER PRIMARY KEY, recording, start, stop, UNIQUE (recording, start, stop));
CREATE TABLE IF NOT EXISTS lengths (row INTEGER PRIMARY KEY, count);
CREATE TABLE IF NOT EXISTS finished (recording, hop, rows, PRIMARY KEY (recording, hop));
"""
_WITH_LENGTHS = "windows LEFT JOIN lengths USING (row)"  # a stretch that has no length there has one row
SECONDS_AT_RISK = 3.0  # of work, in a kill
_SPARE_BYTES = 2**30  # of the disk, for checkpoints
_CACHED_VALUES = 2**17  # a block of so many stays in the processor's cache between reading and multiplying
_MOST_THREADS = 8  # each holds a clip's activations


T = TypeVar("T")


class AnyRanks(Protocol):
    """What a store needs of `auricle.training.Ranks`."""

    rank: int
    count: int
    device: torch.device

    def on_main(self, work: Callable[[], T], /) -> T: ...

    def gather(self, value: T, /) -> list[T]: ...


class Span(NamedTuple):
    """A stretch of a recording, in any whole unit that the store's user keeps to."""

    start: int
    stop: int


@dataclass
class Filling:
    """What some calls of `OutputStore.fill` took."""

    seconds: float = 0.0
    size: int = 0  # in bytes


_counted: ContextVar[Filling | None] = ContextVar("filling", default=None)


@contextmanager
def counting_fills() -> Iterator[Filling]:
    """The cost of all that is stored in this block."""
    filling = Filling()
    token = _counted.set(filling)
    try:
        yield filling
    finally:
        _counted.reset(token)


class OutputStore:
    """Rows of `width` values in a `folder`, whose name must stand for the model and its layers.

    Processes may share it. It grows to `most_gb` at most, and never fills the disk.
    """

    def __init__(self, folder: Path, width: int, most_gb: float | None = None) -> None:
        self.folder = folder
        self.width = width
        self.most_bytes = most_gb and round(1e9 * most_gb)
        self._vectors = folder / "vectors.f16"
        self._norms = folder / "norms.f32"
        folder.mkdir(parents=True, exist_ok=True)
        self._vectors.touch()
        self._norms.touch()
        with self._index() as index:
            index.executescript(_TABLES)
        rows = len(self)
        if self._vectors.stat().st_size < 2 * width * rows or self._norms.stat().st_size < 4 * rows:
            raise self._damaged("a file is cut short")

    def __len__(self) -> int:
        with self._index() as index:
            return _count(index)

    @staticmethod
    def key_of(path: str, channel: int | None, *variant: int | str) -> int:
        """Of a recording. One that was changed or moved counts as new, and so does each `variant`, such as a speed."""
        try:
            status = os.stat(file_of(path))
        except OSError as error:
            raise AudioError("missing", error.strerror or str(error)) from None
        return derive_seed(os.path.realpath(path), status.st_size, status.st_mtime_ns, str(channel), *variant) // 2

    @staticmethod
    def rounded(outputs: np.ndarray) -> np.ndarray:
        """What `read` will give for these, so that results do not depend on what was stored already."""
        units, norms = _split(outputs)
        return units.astype(np.float32) * norms

    def size_of(self, rows: int) -> int:
        """In bytes."""
        return rows * (2 * self.width + 4)

    def has_room(self, rows: int) -> bool:
        """For so many more."""
        is_within_limit = not self.most_bytes or self.size_of(len(self) + rows) <= self.most_bytes
        return is_within_limit and self.size_of(rows) <= shutil.disk_usage(self.folder).free - _SPARE_BYTES

    def check_room(self, rows: int) -> None:
        """Say what so many more will take, and refuse now if they would not fit."""
        size = describe_size(self.size_of(rows))
        if rows and not self.has_room(rows):
            limit = f" its limit is {describe_size(self.most_bytes)}, and" if self.most_bytes else ""
            free = describe_size(shutil.disk_usage(self.folder).free)
            raise InputError(
                f"{self.folder} needs {size} more:{limit} its disk has {free} free. Make room, or use another folder."
            )
        if rows:
            log.info("Storing the model's outputs will take %s more, in %s.", size, self.folder)

    def rows_of(self, key: int) -> dict[Span, range]:
        """Those of each stored stretch of a recording."""
        query = f"SELECT start, stop, row, coalesce(count, 1) FROM {_WITH_LENGTHS} WHERE recording = ?"
        with self._index() as index:
            return {
                Span(start, stop): range(row, row + count) for start, stop, row, count in index.execute(query, [key])
            }

    def place_of(self, row: int) -> tuple[int, Span]:
        """The recording's key and the stretch, given a stretch's first row."""
        with self._index() as index:
            key, *span = index.execute("SELECT recording, start, stop FROM windows WHERE row = ?", [row]).fetchone()
        return key, Span(*span)

    def read(self, rows: range) -> np.ndarray:
        """[rows, width] in float32. It leaves the index alone, so it is quick in loader processes."""
        # Mapped files would count as the process's memory.
        halves = np.fromfile(self._vectors, "<f2", len(rows) * self.width, offset=2 * self.width * rows.start)
        units = torch.from_numpy(halves).view(len(rows), self.width)
        norms = torch.from_numpy(np.fromfile(self._norms, "<f4", len(rows), offset=4 * rows.start))[:, None]
        return (units.float() * norms).numpy()  # NumPy converts halves many times more slowly

    def append(self, outputs: Mapping[tuple[int, Span], np.ndarray]) -> None:
        """Each is [rows, width], by its recording's key and its stretch."""
        units, norms = _split(np.concatenate(list(outputs.values())))
        with self._index() as index:
            index.execute("BEGIN IMMEDIATE")  # other processes may be adding too
            row = _count(index)
            for path, values in ((self._vectors, units), (self._norms, norms)):
                with path.open("r+b") as file:
                    file.seek(row * values[0].nbytes)
                    file.write(values.tobytes())
                    file.flush()
                    os.fsync(file.fileno())
            for (key, span), values in outputs.items():
                is_new = index.execute("INSERT OR IGNORE INTO windows VALUES (?, ?, ?, ?)", [row, key, *span]).rowcount
                if is_new and len(values) > 1:
                    index.execute("INSERT INTO lengths VALUES (?, ?)", [row, len(values)])
                row += len(values)

    def fill(
        self, clips: Sequence[Clip], compute: Callable[[Clip], np.ndarray], threads: int = 1, variant: str = ""
    ) -> None:
        """Store what `compute` gives for each clip that is new. Spans are in samples.

        Each rank gives its own share of the clips. On a CPU, several `threads` with a clip each are the fastest. A
        clip that cannot be read is passed over, for the loader to report.
        """

        def work(entry: tuple[tuple[int, Span], Clip]) -> np.ndarray | None:
            try:
                return compute(entry[1])
            except AudioError:
                return None

        missing = self.missing(clips, variant)
        waiting: dict[tuple[int, Span], np.ndarray] = {}
        started = saved_at = time.monotonic()
        filling = _counted.get() or Filling()
        total = round(sum(clip.duration for clip in missing.values()))
        with progress_bar("Storing", total, " s of audio", bool(missing)) as bar, _threads(threads) as pool:
            for (place, clip), outputs in zip(missing.items(), pool.map(work, missing.items()), strict=True):
                if outputs is not None:
                    waiting[place] = outputs
                    filling.size += self.size_of(len(outputs))
                if waiting and time.monotonic() > saved_at + SECONDS_AT_RISK:
                    self.append(waiting)
                    waiting = {}
                    saved_at = time.monotonic()
                bar.update(min(round(clip.duration), total - bar.n))
        if waiting:
            self.append(waiting)
        filling.seconds += time.monotonic() - started

    def fill_on_ranks(
        self,
        ranks: AnyRanks,
        clips: Iterable[Clip],
        compute: Callable[[Clip], np.ndarray],
        rows_per_second: float,
        working: Callable[[], AbstractContextManager[object]],
    ) -> None:
        """`fill`, with the new clips shared out, once it is known that they fit. Every rank must call it.

        A rank that has any computes them within `working()`. If `compute` is interrupted on one rank, all are.
        """
        missing = ranks.on_main(lambda: list(self.missing(clips).values()))
        ranks.on_main(lambda: self.check_room(sum(int(clip.duration * rows_per_second) for clip in missing)))
        stopped = None
        if own := missing[ranks.rank :: ranks.count]:
            try:
                with working():
                    self.fill(own, compute, threads=torch.get_num_threads() if ranks.device.type == "cpu" else 1)
            except Interrupted as stop:
                stopped = str(stop)
        if message := next(filter(None, ranks.gather(stopped)), None):
            raise Interrupted(message)

    def missing(self, clips: Iterable[Clip], variant: str = "") -> dict[tuple[int, Span], Clip]:
        """Those that `fill` would compute."""
        by_key: dict[int, list[Clip]] = defaultdict(list)
        for clip in clips:
            if os.path.exists(file_of(clip.path)):
                by_key[self.key_of(clip.path, clip.channel, variant)].append(clip)
        found: dict[tuple[int, Span], Clip] = {}
        for key, own in by_key.items():
            stored = self.rows_of(key)
            found |= {(key, span): clip for clip in own if (span := Span(clip.start, clip.stop or 0)) not in stored}
        return found

    def read_clip(self, clip: Clip, variant: str = "") -> np.ndarray | None:
        """What `fill` stored for it, if anything."""
        rows = self.rows_of(self.key_of(clip.path, clip.channel, variant)).get(Span(clip.start, clip.stop or 0))
        return None if rows is None else self.read(rows)

    def products(self, direction: np.ndarray, rows: range) -> tuple[np.ndarray, np.ndarray]:
        """Each row's product with `direction`, as if it had length 1, and its real length."""
        vector = torch.from_numpy(direction.astype(np.float32))
        halves = torch.empty(max(1, _CACHED_VALUES // self.width), self.width, dtype=torch.float16)
        floats = torch.empty(halves.shape)
        raw = halves.numpy().view(np.uint8)
        products = torch.empty(-(-len(rows) // len(halves)), len(halves))
        with self._vectors.open("rb", buffering=0) as file:
            file.seek(2 * self.width * rows.start)
            for block in products:
                file.readinto(raw.data)
                torch.mv(floats.copy_(halves), vector, out=block)
        norms = np.fromfile(self._norms, "<f4", len(rows), offset=4 * rows.start)
        return products.flatten()[: len(rows)].numpy(), norms

    def mark_finished(self, key: int, hop: int, rows: Sequence[int]) -> None:
        """Note the rows of all a recording's windows at that `hop`, so that a search need not list them again."""
        with self._index() as index:
            index.execute("REPLACE INTO finished VALUES (?, ?, ?)", [key, hop, np.array(rows, "<i8").tobytes()])

    def finished(self, hop: int) -> Iterator[tuple[int, np.ndarray]]:
        """The key and rows of each recording that was marked."""
        with self._index() as index:
            for key, rows in index.execute("SELECT recording, rows FROM finished WHERE hop = ?", [hop]):
                yield key, np.frombuffer(rows, "<i8")

    @contextmanager
    def _index(self) -> Iterator[sqlite3.Connection]:
        """One transaction."""
        try:
            with closing(sqlite3.connect(self.folder / "index.sqlite", timeout=600)) as index, index:
                yield index
        except sqlite3.OperationalError as error:
            raise InputError(
                f"{self.folder} cannot be written to ({error}). Free some space, or use another folder."
            ) from None
        except sqlite3.DatabaseError as error:
            raise self._damaged(error) from None

    def _damaged(self, why: object) -> InputError:
        return InputError(f"{self.folder} is damaged ({why}). Delete it, and it is made anew.")


def _split(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    norms = np.linalg.norm(outputs, axis=1, keepdims=True).astype("<f4")
    return (outputs / norms.clip(1e-30)).astype("<f2"), norms


def _count(index: sqlite3.Connection) -> int:
    last = index.execute(f"SELECT row + coalesce(count, 1) FROM {_WITH_LENGTHS} ORDER BY row DESC LIMIT 1").fetchone()
    return last[0] if last else 0


@contextmanager
def _threads(wanted: int) -> Iterator[ThreadPoolExecutor]:
    """They share out torch's own."""
    usual = torch.get_num_threads()
    count = min(wanted, _MOST_THREADS)
    pool = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(max(1, usual // count),))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(usual)
