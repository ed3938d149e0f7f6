"""The run folder: who holds it, and the files that say how the run stands."""

import errno
import fcntl
import logging
import os
import shutil
import socket
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from auricle.data.walk import RUN_FOLDER_MARK
from auricle.errors import InputError
from auricle.files import read_json, staged_folder, write_json, write_text
from auricle.hparams.settings import Settings
from auricle.training.checkpoints import checkpoint_folders

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


def has_begun(run_folder: str | Path) -> bool:
    """Whether a run has checkpoints, and so must keep the classes or vocabulary that it began with."""
    return bool(checkpoint_folders(Path(run_folder, "save")))


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.manifests, self.export = self.path / "manifests", self.path / "export"
        self.results = self.path / "results.json"
        self._lock: int | None = None

    def lock(self) -> None:
        """Hold the folder until this process ends.

        A POSIX record lock, because the kernel drops it on any death and forked loaders do not inherit it.
        """
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(self.path / RUN_FOLDER_MARK, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise InputError(
                f"output_folder {self.path} cannot be written to: {error.strerror}. Choose another."
            ) from None
        try:
            fcntl.lockf(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EAGAIN):
                log.warning("%s cannot be locked (%s): take care to run one job in it.", self.path, error.strerror)
                return
            status = self.status()
            raise InputError(
                f"Another job is already using {self.path} (process {status.get('pid', '?')} on "
                f"{status.get('host', '?')}). Wait for it, stop it, or choose another output_folder."
            ) from None

    def has_begun(self) -> bool:
        return has_begun(self.path)

    def record(self) -> dict[str, Any]:
        """What the run was started with: `run.json`."""
        try:
            record = read_json(self.path / "run.json")
        except ValueError:
            raise InputError(
                f"{self.path / 'run.json'} is damaged. Restore it, or delete it to go on unchecked."
            ) from None
        if record.get("format_version", 0) > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer Auricle. Upgrade Auricle.")
        return record

    def update_record(self, **entries: Any) -> None:
        write_json(self.path / "run.json", {**self.record(), "format_version": FORMAT_VERSION, **entries})

    def status(self) -> dict[str, Any]:
        with suppress(ValueError):
            return read_json(self.path / "status.json")
        return {}

    def set_status(self, status: str, reason: str = "", exit_status: int | None = None) -> None:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        content = {"status": status, "reason": reason, "exit_status": exit_status, "time": now}
        write_json(self.path / "status.json", content | {"host": socket.gethostname(), "pid": os.getpid()})

    def keep_copy_of(self, settings: Settings) -> None:
        """The resolved settings and the recipe's source."""
        write_text(self.path / "hyperparams.yaml", settings.as_yaml())
        source, copy = settings.recipe_folder, self.path / "recipe"
        if source == copy.resolve():
            return  # the run was restarted from its own copy
        with staged_folder(copy) as staging:
            for path in (*source.glob("*.py"), *source.glob("hparams/*.yaml")):
                (staging / path.relative_to(source)).parent.mkdir(exist_ok=True)
                shutil.copyfile(path, staging / path.relative_to(source))
