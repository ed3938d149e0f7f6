"""A checkpoint's `SHA256SUMS`, by which it is known to be whole and as it was written."""

from collections.abc import Mapping
from pathlib import Path

from speechbrain.utils.checkpoints import METAFNAME

from auricle.files.atomic import sha256

SHARDS = "shards"  # the folder of a sharded run's tensors
_NAME = "SHA256SUMS"


def write_checksums(folder: Path, known: Mapping[str, str]) -> None:
    """`known` has those that other ranks took of their own files."""
    (folder / _NAME).write_bytes(_checksums(folder, known).encode())


def _checksums(folder: Path, known: Mapping[str, str]) -> str:
    """In the form that `sha256sum --check` reads."""
    shards = [*folder.glob(f"{SHARDS}/*.distcp"), *folder.glob(f"{SHARDS}/.metadata")]
    # Sorted as texts, because paths sort without regard to case on Windows.
    paths = [folder / METAFNAME, *sorted(folder.glob("*.ckpt"), key=str), *sorted(shards, key=str)]
    names = {path: path.relative_to(folder).as_posix() for path in paths}
    return "".join(f"{known.get(path.name) or sha256(path)}  {name}\n" for path, name in names.items())


def is_whole(folder: Path, quick: bool = False) -> bool:
    """`quick` checks only the small description."""
    try:
        recorded = (folder / _NAME).read_text("utf-8")
        return recorded.startswith(sha256(folder / METAFNAME)) if quick else recorded == _checksums(folder, {})
    except (FileNotFoundError, UnicodeError):
        return False


def is_as_written(folder: Path) -> bool:
    """The checksums are written last, so only a file that is newer than they are can have been edited."""
    listed = {folder / line.partition("  ")[2] for line in (folder / _NAME).read_text("utf-8").splitlines()}
    files = set(folder.rglob("*")) - {folder / _NAME, folder / SHARDS}
    if files - listed:
        return False
    written = (folder / _NAME).stat().st_mtime_ns
    return all(path.stat().st_mtime_ns <= written for path in files) or is_whole(folder)
