"""Many files in, and a result for each: what every such command does with its output folder."""

import hashlib
import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

from auricle.data.file_facts import sample_content
from auricle.errors import InputError
from auricle.files.atomic import staged_file
from auricle.files.locks import waiting_for
from auricle.files.ownership import Outputs
from auricle.files.privacy import shareable_path
from auricle.inference.scripts import Faults
from auricle.systems import remove_file

log = logging.getLogger(__name__)

SOURCES = ".auricle-sources"  # a JSON line for each output, with what it was made from
_LOCK = ".auricle-lock"
_ROWS = ".auricle-rows"


class _Origin(NamedTuple):
    source: str  # as seen from the output folder
    content: str  # a digest, by which a source that has moved is known
    changed: int  # its time
    method: str  # a digest of the model and the options


class Batch(Faults):
    """One command's work in a folder, which it holds for the length of a `with` block.

    `method` is all that the results depend on besides the inputs. With no folder, the results are only printed.
    As the block ends, an input that was skipped becomes an error.
    """

    def __init__(self, folder: Path | None, overwrite: bool = False, method: object = None) -> None:
        super().__init__()
        self.folder = folder
        self.outputs = Outputs(folder or "", overwrite)
        self.written = 0
        self._method = _digest(method)
        self._names: dict[str, str] = {}  # of the outputs, by the inputs' paths
        self._origins: dict[str, _Origin] = {}  # by the outputs' names
        self._in_the_way: list[str] = []
        self._held = ExitStack()

    def __enter__(self) -> Self:
        if self.folder:
            self._held.enter_context(waiting_for(self.folder / _LOCK))
            self._origins = _read_origins(self.folder / SOURCES)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._held.close()
        if kind is None:
            self.raise_if_any()
            self.outputs.check(self._in_the_way)

    def plan(self, names: Mapping[str, str]) -> list[str]:
        """The inputs that are left to do, given each one's path and the name of its output."""
        if not self.folder:
            return list(names)
        left: list[str] = []
        edited: list[str] = []
        done = 0
        for path, wanted in names.items():
            name = self._names[path] = self._name_for(path, wanted)
            if self.outputs.holds_foreign(name) and not self.outputs.overwrite:
                (edited if self.outputs.once_wrote(name) else self._in_the_way).append(name)
            elif self._origins.get(name) == self._origin_of(path) and self.outputs.holds_own(name):
                done += 1
            else:
                left.append(path)
            self._origins.setdefault(name, self._origin_of(path)._replace(method=""))  # so that no other input takes it
        if edited:
            log.info(
                "%d outputs were edited, and are left as they are, such as %s.", len(edited), self.folder / edited[0]
            )
        _tell_of_progress(done, len(names))
        return left

    def place_of(self, path: str) -> Path:
        """Where an input's output goes."""
        return self.outputs.folder / self._names[path]

    @contextmanager
    def output(self, path: str) -> Iterator[BinaryIO]:
        """The file to fill for an input. Use it inside `skipping`."""
        origin = self._origin_of(path)
        with self.outputs.file(self._names[path]) as file:
            yield file
        self._note(self._names[path], origin)

    def write_text(self, path: str, text: str) -> None:
        """The same for a whole text."""
        with self.output(path) as file:
            file.write(text.encode(errors="backslashreplace"))

    def _name_for(self, path: str, wanted: str) -> str:
        """The output of another recording with the same name is never replaced: this one goes into its own folder."""
        parents = list(Path(os.path.abspath(path)).parts[1 : -len(Path(wanted).parts)])
        name = wanted
        while name in self._origins and not self._is_from(self._origins[name], path):
            name = f"{parents.pop() if parents else 'other'}/{name}"
        if name != wanted and name not in self._origins:
            log.info("%s is the output of %s, so that of %s is %s.", wanted, self._origins[wanted].source, path, name)
        return name

    def _is_from(self, origin: _Origin, path: str) -> bool:
        if origin.source == shareable_path(path, self.outputs.folder):
            return True
        has_moved = not os.path.exists(self.outputs.folder / origin.source)
        return has_moved and origin.content == self._origin_of(path).content

    def _origin_of(self, path: str) -> _Origin:
        changed = os.stat(path).st_mtime_ns if os.path.isfile(path) else 0
        content = _digest(sample_content(path)) if changed else ""
        return _Origin(shareable_path(path, self.outputs.folder), content, changed, self._method)

    def _note(self, name: str, origin: _Origin) -> None:
        self._origins[name] = origin
        self.written += 1
        with open(self.outputs.folder / SOURCES, "a", encoding="ascii") as file:
            file.write("\n" + json.dumps({"output": name, **origin._asdict()}))  # a torn line then spoils no other


class TableBatch(Batch):
    """The same for results that are rows of common `tables`. Those also keep the rows of earlier commands' inputs."""

    def __init__(self, folder: Path, tables: Sequence[str], overwrite: bool = False, method: object = None) -> None:
        super().__init__(folder, overwrite, method)
        self.tables = tables
        self._prefix = f"{_ROWS}/{tables[0]}/"

    def plan_rows(self, paths: Iterable[str]) -> list[str]:
        """The inputs that are left to do."""
        self.outputs.check(self.tables)
        earlier = {name: origin for name, origin in self._origins.items() if name.startswith(self._prefix)}
        by_source = {origin.source: name for name, origin in earlier.items()}
        by_content = {origin.content: name for name, origin in earlier.items()}
        for path in paths:
            origin = self._origin_of(path)
            name = by_source.get(origin.source) or by_content.pop(origin.content, "")
            is_known = name and self._is_from(earlier[name], path)
            self._names[path] = name if is_known else self._prefix + _digest(origin.source)
        own = set(self._names.values())
        self._make_room({name: origin for name, origin in earlier.items() if name not in own}, has_record=bool(earlier))

        left = [
            path
            for path, name in self._names.items()
            if earlier.get(name) != self._origin_of(path) or not self._has(name)
        ]
        for path in left:
            remove_file(self.place_of(path))  # outdated rows must not outlive an input that now fails
        _tell_of_progress(len(self._names) - len(left), len(self._names))
        return left

    def write_rows(self, path: str, rows: Iterable[object]) -> None:
        """Keep an input's rows, each anything that JSON holds. Use it inside `skipping`."""
        origin = self._origin_of(path)
        with staged_file(self.place_of(path)) as file:
            file.writelines(json.dumps(row).encode() + b"\n" for row in rows)
        self._note(self._names[path], origin)

    def rows(self) -> Iterator[Any]:
        """Those of earlier commands' inputs, and then those of this one's."""
        own = dict.fromkeys(self._names.values())
        others = [name for name in self._origins if name.startswith(self._prefix) and name not in own]
        for name in filter(self._has, [*others, *own]):
            with open(self.outputs.folder / name, "rb") as file:
                yield from map(json.loads, file)

    def _has(self, name: str) -> bool:
        return (self.outputs.folder / name).is_file()

    def _make_room(self, others: Mapping[str, _Origin], has_record: bool) -> None:
        """Rows of another model, or of other options, can neither be mixed with these nor be dropped unasked."""
        table = self.outputs.folder / self.tables[0]
        unlike = [name for name, origin in others.items() if origin.method != self._method and self._has(name)]
        if unlike and table.exists() and not self.outputs.overwrite:
            raise InputError(
                f"{table} has the results of {len(unlike)} other files, such as {others[unlike[0]].source}, from "
                "another model or other options. Write elsewhere. To replace them, add --overwrite."
            )
        for name in unlike:
            (self.outputs.folder / name).unlink()
        if table.exists() and not has_record and not self.outputs.overwrite:
            self.outputs.move_aside(self.tables[0])


def version_of(*paths: str | Path | None) -> list[object]:
    """For a `method`: what changes when one of these files, or a model in one of these folders, does."""
    files = [file for path in paths if path for file in (Path(path), *sorted(Path(path).glob("*")))]
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]


def _tell_of_progress(done: int, total: int) -> None:
    if done:
        log.info("Carrying on: %d of the %d files were done before.", done, total)


def _read_origins(record: Path) -> dict[str, _Origin]:
    origins = {}
    with suppress(FileNotFoundError), open(record, "rb") as lines:
        for line in lines:
            with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
                entry = json.loads(line)
                name = entry.pop("output")
                if not Path(name).anchor and ".." not in Path(name).parts:  # the folder may be someone else's
                    origins[name] = _Origin(**entry)
    return origins


def _digest(facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:20]
