"""Which recordings a prediction has been through, so that after any stop the same command carries on."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import BinaryIO

from auricle.files import staged_file


class Progress:
    """Each finished recording has a part in a hidden folder: its rows of a common table, or else nothing."""

    def __init__(self, output_folder: Path, identity: object, targets: Mapping[str, str]) -> None:
        self.folder = output_folder / f".unfinished-{_digest(identity)}"
        self.parts = {path: self.folder / _digest((path, target, _version(path))) for path, target in targets.items()}

    def has(self, path: str) -> bool:
        return self.parts[path].is_file()

    def doing(self, path: str) -> AbstractContextManager[BinaryIO]:
        """The part counts only if the block ends without an error."""
        return staged_file(self.parts[path])

    def finish(self) -> None:
        """Another process may be at work here on other recordings."""
        names = {part.name for part in self.parts.values()}
        for path in list(self.folder.glob("*")):
            if path.name.lstrip(".").partition(".")[0] in names:  # or what a kill left of one
                path.unlink(missing_ok=True)
        with suppress(OSError):
            self.folder.rmdir()


def _version(path: str) -> tuple[object, ...]:
    with suppress(OSError):  # reading it will say why
        status = os.stat(path)
        return os.path.realpath(path), status.st_size, status.st_mtime_ns
    return ()


def _digest(facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:20]
