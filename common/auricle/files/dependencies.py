"""The models that a run is built from. It keeps a copy of each, so that it needs nothing but itself and the data."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import MappingProxyType

from auricle.files.ownership import Outputs
from auricle.seeds import derive_seed

_WEIGHT_SUFFIXES = (".safetensors", ".bin", ".ckpt")


class Dependencies:
    """`kept` has the copies' folders within the run, by the names that the settings give the models."""

    def __init__(self, run: Path) -> None:
        self.run = run
        self.kept: dict[str, str] = {}
        self.noted: dict[str, set[Path]] = defaultdict(set)

    def add_kept(self, recorded: Mapping[str, str]) -> None:
        """A copy that was deleted to save space is made again from its source."""
        self.kept |= {source: folder for source, folder in recorded.items() if (self.run / folder).is_dir()}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Recipes fetch models by name from anywhere in their code, so this holds for the whole block."""
        token = _in_use.set(self)
        try:
            yield
        finally:
            _in_use.reset(token)

    def size(self) -> int:
        return sum(path.stat().st_size for files in self.noted.values() for path in files)

    def keep(self, outputs: Outputs) -> dict[str, str]:
        """Copy what was noted and is not kept yet. Returns all that is kept."""
        for source in self.noted.keys() - self.kept.keys():
            folder = kept_folder(source)
            with outputs.subfolder(folder) as staging:
                for path in self.noted[source]:
                    _keep_file(path, staging / path.name, is_from_hub=not os.path.exists(source))
            self.kept[source] = folder
        return self.kept


def _keep_file(path: Path, target: Path, is_from_hub: bool) -> None:
    """Nothing rewrites weights in the hub's cache, so a hard link is as safe as a copy, and takes no room."""
    if is_from_hub and path.suffix in _WEIGHT_SUFFIXES:
        with suppress(OSError):  # another disk, or one that has no links
            os.link(path.resolve(), target)
            return
    shutil.copyfile(path, target)


_in_use: ContextVar[Dependencies | None] = ContextVar("dependencies", default=None)
_copies: ContextVar[Mapping[str, Path]] = ContextVar("copies", default=MappingProxyType({}))


def present_run() -> Path | None:
    """The folder of the run that is under way."""
    run = _in_use.get()
    return run.run if run else None


def kept_folder(source: str) -> str:
    """Where a run keeps its copy of a source."""
    return f"sources/{derive_seed(source):016x}"


def kept_copy(source: str) -> Path | None:
    """The folder with the present run's own copy of a source's files, if it has one."""
    run = _in_use.get()
    return run.run / run.kept[source] if run and source in run.kept else _copies.get().get(source)


@contextmanager
def using_copy(source: str, folder: Path | None) -> Iterator[None]:
    """In this block, another run's copy of a source stands in for it."""
    token = _copies.set({source: folder} if folder else {})
    try:
        yield
    finally:
        _copies.reset(token)


def note_dependency(source: str, files: Iterable[Path]) -> None:
    """Have the present run, if there is one, keep a copy of these files."""
    if run := _in_use.get():
        run.noted[source].update(path for path in files if path.is_file())
