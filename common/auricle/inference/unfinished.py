"""Which pieces of a command's work are done, so that after any stop the same command carries on."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import BinaryIO

from auricle.files.atomic import staged_file


class Progress:
    """Each finished piece has a part in a hidden folder: its share of a common result, or else nothing.

    `identity` is all that the results depend on. `pieces` has, by name, what else each one depends on.
    """

    def __init__(self, output_folder: Path, identity: object, pieces: Mapping[str, object]) -> None:
        self.folder = output_folder / f".unfinished-{_digest(identity)}"
        self.parts = {name: self.folder / _digest(facts) for name, facts in pieces.items()}

    @classmethod
    def of_files(cls, output_folder: Path, identity: object, targets: Mapping[str, str]) -> "Progress":
        """A piece for each path, with the name of its result. A file that has changed is done again."""
        return cls(output_folder, identity, {path: (path, target, _version(path)) for path, target in targets.items()})

    def has(self, name: str) -> bool:
        return self.parts[name].is_file()

    def doing(self, name: str) -> AbstractContextManager[BinaryIO]:
        """The part counts only if the block ends without an error."""
        return staged_file(self.parts[name])

    def finish(self) -> None:
        """Another process may be at work here on other pieces."""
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
