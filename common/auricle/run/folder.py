"""The run folder: who holds it, and the files that say how the run stands."""

import logging
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TypedDict, Unpack, cast

from filelock import BaseFileLock, FileLock, Timeout

from auricle.data.folders import RUN_FOLDER_MARK
from auricle.errors import InputError
from auricle.files.atomic import read_json, write_json
from auricle.files.ownership import Outputs

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_CHECKPOINT_NAME = re.compile(r"CKPT\+(\d+)\+(\d+)")  # the step, and a count of saves at that step
_STATE_FILES = ("run.json", "status.json", "metrics.jsonl", "train_log.txt")  # changed in place, so not in the ledger
_RESERVED = (*_STATE_FILES, "export", "recipe", "manifests", "save", "hyperparams.yaml", "results.json", "report.html")


class Record(TypedDict, total=False):
    """`run.json`: what the run began with. Only a start that gets as far as training changes it."""

    format_version: int
    id: str
    recipe: str
    command: str  # for the model card
    settings: dict[str, object]  # plain values, and objects on one line
    parts: dict[str, str]  # the objects as YAML
    changed_settings: dict[str, dict[str, str]]
    schedule_steps: int
    fitted_accumulation: bool  # micro_batch_seconds=auto set fixed_accumulation too
    sizes: dict[str, object]
    hardware: dict[str, str]
    data: dict[str, str | None]
    manifests: dict[str, str]  # SHA-256 by name
    source: dict[str, str]  # the same for the recipe's files
    source_copy: str
    dependencies: dict[str, str]
    milestones: list[int]
    warnings: list[str]
    saved: bool
    finished: dict[str, object] | None
    watched_step: int


def checkpoint_folders(save_folder: Path) -> list[Path]:
    """Oldest first."""
    folders = [path for path in save_folder.glob("CKPT+*") if _CHECKPOINT_NAME.fullmatch(path.name)]
    return sorted(folders, key=checkpoint_place)


def checkpoint_place(folder: Path) -> tuple[int, int]:
    """Its step, and how many were saved at that step before it."""
    step, count = folder.name.split("+")[1:]
    return int(step), int(count)


def has_begun(run_folder: str | Path) -> bool:
    """Whether a run has checkpoints, and so must keep the classes or vocabulary that it began with."""
    return bool(checkpoint_folders(Path(run_folder, "save")))


class RunFolder:
    def __init__(self, path: str | Path, overwrite: bool = False) -> None:
        self.path = Path(path)
        self.overwrite = overwrite
        self.manifests = self.path / "manifests"
        self.export = self.path / "export"
        self.results = self.path / "results.json"
        self.outputs = Outputs(self.path, overwrite, keep_aside=True)

    def inside(self, name: str) -> "RunFolder":
        """A folder for a job that must leave this run's own files alone."""
        return RunFolder(self.path / name, self.overwrite)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder. The system drops the lock on any death, and loader processes do not inherit it."""
        self._claim()
        mark = self.path / RUN_FOLDER_MARK
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            mark.open("a").close()
        except OSError as error:
            raise InputError(
                f"output_folder {self.path} cannot be written to: {error.strerror}. Choose another."
            ) from None
        lock = FileLock(mark, blocking=False, preserve_lock_file=True)
        self._acquire(lock)
        try:
            yield
        finally:
            lock.release()

    def _claim(self) -> None:
        """A folder that is no run yet must not hold anything where a run's files go."""
        if os.path.exists(self.path / RUN_FOLDER_MARK) or self.has_begun():  # a copy may lack hidden files
            return
        in_the_way = [name for name in _RESERVED if _holds_something(self.path / name)]
        if in_the_way and not self.overwrite:
            raise InputError(
                f"output_folder {self.path} is not a run, and it holds {', '.join(in_the_way)}, where a run puts its "
                "own files. Choose a new or empty folder, or add --overwrite to replace files of the same names."
            )
        for name in {*_STATE_FILES} & {*in_the_way}:
            (self.path / name).unlink()

    def _acquire(self, lock: BaseFileLock) -> None:
        try:
            lock.acquire()
        except Timeout:
            status = self.status()
            who = f" (process {status['pid']} on {status['host']})" if status.get("status") == "running" else ""
            raise InputError(
                f"Another job is already using {self.path}{who}. Wait for it, stop it, or choose another output_folder."
            ) from None
        except (OSError, NotImplementedError) as error:  # some clusters' file systems have no locks
            log.warning("%s cannot be locked (%s): take care to run one job in it.", self.path, error)

    def has_begun(self) -> bool:
        return has_begun(self.path)

    def checkpoint_steps(self) -> list[int]:
        return sorted({checkpoint_place(folder)[0] for folder in checkpoint_folders(self.path / "save")})

    def record(self) -> Record:
        try:
            record = read_json(self.path / "run.json")
        except ValueError:
            raise InputError(
                f"{self.path / 'run.json'} is damaged. Restore it, or delete it to go on unchecked."
            ) from None
        if record.get("format_version", 0) > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer Auricle. Upgrade Auricle.")
        return cast(Record, record)

    def update_record(self, **entries: Unpack[Record]) -> None:
        write_json(self.path / "run.json", {**self.record(), "format_version": FORMAT_VERSION, **entries})

    def status(self) -> dict[str, object]:
        with suppress(ValueError):
            return read_json(self.path / "status.json")
        return {}

    def set_status(self, status: str, reason: str = "", exit_status: int | None = None) -> None:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        content = {"status": status, "reason": reason, "exit_status": exit_status, "time": now}
        write_json(self.path / "status.json", content | {"host": socket.gethostname(), "pid": os.getpid()})


def _holds_something(path: Path) -> bool:
    return bool(os.listdir(path)) if os.path.isdir(path) else os.path.exists(path)
