"""Examples that are rows of `.npy` and `.npz` files. In a manifest, `start` is the row and `array` the member."""

import math
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from auricle.data.clip import Clip
from auricle.data.folders import walk
from auricle.data.manifest import data_root, given_tables, relative_name
from auricle.data.split_names import split_named_by
from auricle.errors import AudioError, InputError
from auricle.options import Options

MAX_UNPACKED_BYTES = 2**32  # a .npz is read into memory, where a .npy is only mapped


def has_array_suffix(name: str) -> bool:
    """Whether a file is named like NumPy's: `.npy` or `.npz`."""
    return name.lower().endswith((".npy", ".npz"))


def open_arrays(path: str, everything: bool = False) -> dict[str, np.ndarray]:
    """A file's arrays by name. Of a `.npz`, those with the largest rows: the others are taken for labels.

    `everything` is for examples that are made of several arrays.
    """
    try:
        status = os.stat(path)
        arrays = _opened(path, status.st_size, status.st_mtime_ns)
    except FileNotFoundError as error:
        raise AudioError("missing", str(error.strerror)) from None
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise AudioError("not an array", str(error)[:200]) from None
    if everything or "" in arrays:
        return arrays
    largest = max(math.prod(array.shape[1:]) for array in arrays.values())
    return {name: array for name, array in arrays.items() if math.prod(array.shape[1:]) == largest and array.ndim}


@lru_cache(maxsize=64)
def _opened(path: str, *version: int) -> dict[str, np.ndarray]:
    content = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(content, np.ndarray):
        return {"": content}
    with content:
        if sum(member.file_size for member in content.zip.infolist()) > MAX_UNPACKED_BYTES:
            raise AudioError("past the limits", "a .npz may hold 4 GiB; save it as .npy, which has no limit")
        arrays = {}
        for name in content.files:
            with suppress(ValueError):  # objects, such as the names of classes
                arrays[name] = np.asarray(content[name])
    if not arrays:
        raise AudioError("not an array", "it holds no array of numbers")
    return arrays


def data_files(hparams: Mapping[str, object], is_wanted: Callable[[str], bool]) -> list[str]:
    """The files in `data_folder` that are not audio, which no table can list."""
    if not Options(hparams).data_folder or given_tables(hparams):
        raise InputError("Tables can only list audio. Give --data_folder, with train/ and test/ folders if you like.")
    return [
        os.path.join(folder, name) for folder, names in walk(data_root(hparams)) for name in names if is_wanted(name)
    ]


def split_of_file(path: str, member: str, hparams: Mapping[str, object], by_name: bool = True) -> str:
    """The split that its folders name, or `by_name` a word of its member's name or its own, as in `x_test`."""
    options = Options(hparams)
    name = Path(relative_name(path, data_root(hparams)))
    if options.audio_column or options.text_column:
        raise InputError(f"audio_column and text_column are for tables, and no table lists {name}. Leave them out.")
    words = re.split(r"[\W_\d]+", f"{member} {name.stem}".lower()) if by_name else []
    words = [word for word in words if word in _SPLIT_WORDS]
    return split_named_by(*name.parts[:-1], *words) if options.use_split_folders else ""


_SPLIT_WORDS = ("train", "training", "dev", "val", "valid", "validation", "test")


def row_clips(path: str, member: str, rows: Iterable[int], split: str, root: str) -> Iterator[Clip]:
    """Each row is held out, or not, on its own."""
    name = f"{relative_name(path, root)}:{member}" if member else relative_name(path, root)
    for row in rows:
        yield Clip(path, f"{name}#{row}", split, 0.0, row, row + 1, {"array": member}, group=f"{name}#{row}")


def read_row(clip: Clip, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """The row that one of `row_clips` stands for, from the arrays that `open_arrays` gave."""
    rows = arrays.get(clip.labels["array"], np.empty(0))
    if clip.start >= len(rows):
        raise AudioError("cut off", f"the file no longer has row {clip.start}")
    return np.array(rows[clip.start])
