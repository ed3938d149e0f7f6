"""Writing files so that a kill or a power cut leaves the old version or the new one, never half of either."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from auricle.errors import InputError
from auricle.files.nesting import parse_json
from auricle.systems import move, remove_file, remove_tree, sync

if TYPE_CHECKING:
    import numpy as np


def sync_all(folder: Path) -> None:
    for path in (*folder.rglob("*"), folder):
        sync(path)


def partial_name(path: Path) -> Path:
    """Where a file lies while it is being written. Names have a limit of length."""
    return path.with_name(f".{path.name[:50]}.{os.getpid()}.partial")


@contextmanager
def staged_file(path: Path) -> Iterator[BinaryIO]:
    """A file to fill. It takes the place of `path` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_name(path)
    try:
        with partial.open("wb") as file:
            yield file
        sync(partial)
        move(partial, path)
    finally:
        remove_file(partial)
    sync(path.parent)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8, whole or not at all."""
    with staged_file(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def write_json(path: Path, content: object) -> None:
    """Write indented JSON, whole or not at all."""
    write_text(path, json.dumps(content, indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """The file's object, or an empty one if there is no such file."""
    try:
        return parse_json(path.read_text(encoding="utf-8"), path)
    except (FileNotFoundError, NotADirectoryError):
        return {}


@contextmanager
def staged_folder(folder: Path) -> Iterator[Path]:
    """An empty folder to fill. It takes the place of `folder` only if the block ends without an error."""
    with scratch_folder(folder.with_name(f".{folder.name}.partial")) as staging:
        yield staging
        sync_all(staging)
        remove_folder(folder)
        move(staging, folder)
        sync(folder.parent)


@contextmanager
def scratch_folder(staging: Path) -> Iterator[Path]:
    """Empty at the start, whatever a killed job left there, and gone at the end."""
    remove_tree(staging)
    staging.mkdir(parents=True)
    try:
        yield staging
    finally:
        remove_tree(staging)


def new_folder(folder: Path) -> Path:
    """Make a folder that is to hold nothing else. One that holds something is refused."""
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists, and is left as it is. Choose a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def remove_folder(folder: Path) -> None:
    """Rename first, so that nobody finds half a folder under its real name."""
    doomed = folder.with_name(f".{folder.name}.removed")
    remove_tree(doomed)
    if folder.exists():
        move(folder, doomed)
        remove_tree(doomed)


def sha256(path: Path) -> str:
    """A file's checksum, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_array(file: BinaryIO, rows: int, blocks: Iterable["np.ndarray"]) -> None:
    """A `.npy` of `rows` rows, block by block, so that length costs no memory."""
    import numpy as np  # not at the top, as `auricle --help` imports this module

    for number, block in enumerate(blocks):
        if number == 0:
            header = {"descr": block.dtype.str, "fortran_order": False, "shape": (rows, *block.shape[1:])}
            np.lib.format.write_array_header_1_0(file, header)
        file.write(block.tobytes())
