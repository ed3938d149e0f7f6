"""Auricle replaces or deletes only what it wrote itself, and what is still as it wrote it."""

import csv
import io
import itertools
import json
import logging
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from auricle.errors import InputError
from auricle.files.atomic import partial_name, scratch_folder, sha256, sync_all
from auricle.files.spreadsheet import to_cell
from auricle.systems import move, remove_file, sync

log = logging.getLogger(__name__)

LEDGER = ".auricle-written"


class Outputs:
    """A folder to write results into. Its ledger has a JSON line, [name, SHA-256], for each file written.

    A file of someone else's that is in the way is an error, unless `overwrite` is set. Work that must not stop
    sets `keep_aside`, and such a file then moves to `kept/`. Names are relative to the folder.
    """

    def __init__(self, folder: str | Path, overwrite: bool = False, keep_aside: bool = False) -> None:
        self.folder = Path(folder)
        self.overwrite = overwrite
        self.keep_aside = keep_aside

    def check(self, names: Iterable[str]) -> None:
        """Refuse now, before any work is done, if writing these would replace someone's file."""
        theirs = [name for name in names if not self.overwrite and self.holds_foreign(name)]
        if theirs:
            how = "was edited since Auricle wrote it" if theirs[0] in self._digests else "is not known as Auricle's own"
            more = f" So would {len(theirs) - 1} more." if theirs[1:] else ""
            raise InputError(
                f"{self.folder / theirs[0]} {how}, and would be replaced.{more} Move what you want to keep, or write "
                "elsewhere. To replace it, add --overwrite."
            )

    def edited(self, name: str) -> list[str]:
        """The files at or under `name` that Auricle wrote, and that someone has changed since."""
        return [each for each in self._written_under(name) if self.holds_foreign(each)]

    def holds_own(self, name: str) -> bool:
        """Whether a file is there, and as Auricle wrote it."""
        path = self.folder / name
        return name in self._digests and path.is_file() and sha256(path) in self._digests[name]

    def holds_foreign(self, name: str) -> bool:
        """Whether a file is there that a person wrote or edited."""
        return os.path.lexists(self.folder / name) and not self.holds_own(name)

    def once_wrote(self, name: str) -> bool:
        """Whether Auricle ever wrote a file of that name here."""
        return name in self._digests

    @contextmanager
    def file(self, name: str) -> Iterator[BinaryIO]:
        """A file to fill. It is put in place only if the block ends without an error."""
        partial = partial_name(self.folder / name)
        partial.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
            sync(partial)
            self._put_in_place({name: partial})
        finally:
            remove_file(partial)

    def write_text(self, name: str, text: str) -> None:
        """Write a file of that name in the folder, unless it is a person's."""
        with self.file(name) as file:
            file.write(text.encode(errors="backslashreplace"))

    def write_json(self, name: str, content: object) -> None:
        """The same for indented JSON."""
        self.write_text(name, json.dumps(content, indent=2) + "\n")

    def write_csv(
        self, name: str, header: Iterable[str], rows: Iterable[Iterable[object]], for_excel: bool = False
    ) -> None:
        """Text that a spreadsheet would run gets an apostrophe, which `from_cell` takes off.

        `for_excel` adds a byte-order mark, without which Excel garbles accents.
        """
        with self.file(name) as file:
            text = io.TextIOWrapper(file, "utf-8-sig" if for_excel else "utf-8", "backslashreplace", newline="")
            writer = csv.writer(text)
            for row in itertools.chain([header], rows):
                writer.writerow(to_cell(cell) if isinstance(cell, str) else cell for cell in row)
            text.detach()

    @contextmanager
    def subfolder(self, name: str) -> Iterator[Path]:
        """An empty folder to fill. Its files replace our earlier ones in `name`, and whatever else is there stays."""
        target = Path(os.path.realpath(self.folder / name))  # beside a link's target, which may be on another disk
        with scratch_folder(target.with_name(f".{target.name}.partial")) as staging:
            yield staging
            sync_all(staging)
            written = (path for path in staging.rglob("*") if path.is_file())
            files = {f"{name}/{path.relative_to(staging).as_posix()}": path for path in written}
            if not target.exists():
                self._record(files)
                move(staging, target)
                sync(target.parent)
                return
            outdated = [each for each in self._written_under(name) if each not in files and self.holds_own(each)]
            self._put_in_place(files, outdated)

    def _put_in_place(self, files: dict[str, Path], outdated: Iterable[str] = ()) -> None:
        in_the_way = [name for name in files if self.holds_foreign(name) and not self._equals(name, files[name])]
        if not self.keep_aside:
            self.check(in_the_way)
        elif not self.overwrite:
            for name in in_the_way:
                self.move_aside(name)
        self._record(files)  # first, so that after a kill both versions are known as ours
        if len(files) > 1:  # a kill may leave a part of the new set, but never a mixture with the old one
            outdated = [*outdated, *files]
        for name in outdated:
            remove_file(self.folder / name)
        for name, staged in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            move(staged, self.folder / name)
        for parent in {(self.folder / name).parent for name in files}:
            sync(parent)

    def move_aside(self, name: str) -> None:
        """Move a file to `kept/`, under a name that is free there."""
        path = self.folder / name
        names = (path.with_stem(f"{path.stem}-{number}").name for number in itertools.count(1))
        kept = self.folder / "kept" / Path(name).parent
        target = next(kept / each for each in names if not os.path.lexists(kept / each))
        kept.mkdir(parents=True, exist_ok=True)
        shutil.move(path, target)  # `kept` may be a link to another disk
        if name in self._digests:
            log.warning("%s was edited, and must be written anew. Your version is now %s.", path, target)
        else:
            log.info("%s is not known as Auricle's own, so it is kept as %s.", path, target)

    def _record(self, files: dict[str, Path]) -> None:
        digests = {name: sha256(path) for name, path in files.items()}
        new = {name: digest for name, digest in digests.items() if digest not in self._digests.get(name, ())}
        if new:
            with open(self.folder / LEDGER, "a", encoding="ascii") as ledger:
                # The line end comes first, so that a line which a kill tore spoils no other.
                ledger.write("".join(f"\n{json.dumps(entry)}" for entry in new.items()))
            sync(self.folder / LEDGER)
        for name, digest in new.items():
            self._digests[name].add(digest)

    def _written_under(self, name: str) -> list[str]:
        return [each for each in self._digests if each == name or each.startswith(f"{name}/")]

    def _equals(self, name: str, staged: Path) -> bool:
        return (self.folder / name).is_file() and sha256(self.folder / name) == sha256(staged)

    @cached_property
    def _digests(self) -> defaultdict[str, set[str]]:
        digests = defaultdict(set)
        with suppress(FileNotFoundError, NotADirectoryError), open(self.folder / LEDGER, "rb") as ledger:
            for line in ledger:
                with suppress(ValueError, TypeError, RecursionError):
                    name, digest = json.loads(line)
                    digests[name].add(digest)
        return digests
