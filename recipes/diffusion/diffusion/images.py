"""8-bit images from picture files, NumPy arrays, MNIST's IDX, and the batches of CIFAR-10 and ImageNet."""

import gzip
import os
import re
import zlib
from functools import lru_cache

import numpy as np

import auricle
from auricle.data import has_array_suffix, is_picture, open_arrays, read_picture, read_row

from .batches import from_planes, is_published_batch, read_pickled_batch

MAX_SIDE = 256  # attention is quadratic in the pixels
_MAX_IDX_BYTES = 2**32
_IDX = re.compile(r".*idx3-ubyte(\.gz)?")
_CIFAR = re.compile(r"(data_batch_\d|test_batch)\.bin")
_PICKLED = re.compile(r"(train_)?data_batch_\d+|test_batch|val_data")
_CIFAR_ROW = 1 + 3 * 32 * 32  # a label, then the planes


def holds_images(path: str) -> bool:
    name = os.path.basename(path)
    return is_picture(name) or has_array_suffix(name) or any(kind.fullmatch(name) for kind in (_IDX, _CIFAR, _PICKLED))


def without_copies(paths: list[str]) -> list[str]:
    """A published file that is there in two forms is read in the plainer one, or its images would count twice."""
    plain_batches = {os.path.basename(path)[:-4] for path in paths if path.endswith((".bin", ".npz"))}
    kept = []
    for path in paths:
        name = os.path.basename(path)
        is_unpacked_too = name.endswith("-ubyte.gz") and os.path.isfile(path[:-3])
        if is_unpacked_too or (_PICKLED.fullmatch(name) and name in plain_batches):
            auricle.log.info("%s is passed over: the same file is there in another format.", path)
        else:
            kept.append(path)
    return kept


def open_images(path: str) -> dict[str, np.ndarray]:
    """The arrays of a file that holds many images, each [images, channels, height, width]."""
    if has_array_suffix(path):
        if is_published_batch(everything := open_arrays(path, everything=True)):
            return {"data": _channels_first(from_planes(everything["data"]))}
        return {name: _channels_first(array) for name, array in open_arrays(path).items()}
    try:
        return {"": _open_binary(path, os.stat(path).st_mtime_ns)}
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise auricle.AudioError("damaged", str(error)[:200]) from None


@lru_cache(maxsize=64)
def _open_binary(path: str, version: int) -> np.ndarray:
    if _PICKLED.fullmatch(os.path.basename(path)):
        return read_pickled_batch(path)
    if _CIFAR.fullmatch(os.path.basename(path)):
        return from_planes(np.memmap(path, np.uint8, "r").reshape(-1, _CIFAR_ROW)[:, 1:])
    with open(path, "rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw  # browsers unpack, and keep .gz
        magic, count, height, width = np.frombuffer(file.read(16), ">u4").tolist()
        if magic != 0x803 or count * height * width > _MAX_IDX_BYTES:
            raise ValueError("it is not an IDX file of 8-bit images, or is over 4 GiB")
        return np.frombuffer(file.read(count * height * width), np.uint8).reshape(count, 1, height, width)


def _channels_first(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "iu" or not 2 <= array.ndim <= 4:
        raise auricle.AudioError("not 8-bit images", f"it is {array.dtype} of {list(array.shape)}; save it as uint8")
    if array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3)):
        array = array[None]  # one image
    if array.ndim == 3:
        return array[:, None]
    return array.transpose(0, 3, 1, 2) if array.shape[3] <= 4 else array


def read_image(clip: auricle.Clip, shape: tuple[int, ...]) -> np.ndarray:
    """A picture file is scaled, and cropped about its centre, to `shape`. A row of an array must have that shape."""
    if is_picture(clip.path):
        return read_picture(clip.path, shape)
    levels = read_row(clip, open_images(clip.path))
    if levels.shape != shape:
        raise auricle.AudioError("another shape", f"it is {list(levels.shape)}, and the model's is {list(shape)}")
    if levels.min() < 0 or levels.max() > 255:
        raise auricle.AudioError("not 8-bit images", f"row {clip.start} has values outside 0 to 255")
    return levels.astype(np.uint8)
