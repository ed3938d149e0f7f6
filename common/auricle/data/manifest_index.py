"""Where a manifest's rows begin, and how long their clips are. For a large one it is kept, and a node maps it once."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from auricle.files.atomic import remove_folder, sha256, staged_folder, write_text
from auricle.systems import CAN_REPLACE_OPEN_FILES

WORTH_KEEPING_BYTES = 2**25  # of manifest; a smaller one is indexed in a fraction of a second


def stored_index(manifest: Path) -> dict[str, np.ndarray]:
    """Its arrays by name, or none if the manifest has changed since."""
    mode: Literal["r"] | None = "r" if CAN_REPLACE_OPEN_FILES else None
    return {path.stem: np.load(path, mmap_mode=mode) for path in _folder_of(manifest).glob("*.npy")}


def store_index(manifest: Path, arrays: Mapping[str, np.ndarray]) -> None:
    for outdated in manifest.parent.glob(f".{manifest.stem}.index-*"):
        remove_folder(outdated)
    with staged_folder(_folder_of(manifest)) as folder:
        for name, array in arrays.items():
            np.save(folder / f"{name}.npy", array)


def digest_of(manifest: Path) -> str:
    """Its SHA-256, which every start asks for. With a kept index it is kept too."""
    note = _folder_of(manifest) / "sha256"
    if not note.parent.exists():
        return sha256(manifest)
    if not note.exists():
        write_text(note, sha256(manifest))
    return note.read_text("ascii")


def _folder_of(manifest: Path) -> Path:
    status = manifest.stat()
    return manifest.with_name(f".{manifest.stem}.index-{status.st_size}-{status.st_mtime_ns}")


def find_durations(path: Path) -> np.ndarray:
    import pandas as pd

    durations = pd.read_csv(path, usecols=["duration"], dtype=np.float64)["duration"]
    if durations.hasnans:
        raise ValueError("a line has no duration")
    return durations.to_numpy()


def find_row_ends(path: Path) -> np.ndarray:
    """The offset after each line end that is not inside quotes."""
    ends = []
    offset = 0
    quotes_before = 0
    with open(path, "rb") as file:
        while block := file.read(2**22):
            content = np.frombuffer(block, np.uint8)
            line_ends = np.flatnonzero(content == ord("\n"))
            quotes = np.flatnonzero(content == ord('"'))
            outside = (np.searchsorted(quotes, line_ends) + quotes_before) % 2 == 0
            ends.append(line_ends[outside] + offset + 1)
            offset = offset + len(block)
            quotes_before = quotes_before + len(quotes)
    if offset == 0:
        raise ValueError("it is empty")
    found = np.concatenate(ends)
    return found if offset in found[-1:] else np.append(found, offset)  # an editor may drop the last line end
