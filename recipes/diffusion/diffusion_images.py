"""8-bit images from picture files, NumPy arrays, MNIST's IDX and CIFAR-10's binary batches."""

import gzip
import math
import os
import re
import zlib
from functools import lru_cache

import numpy as np

import auricle
from auricle.data import has_array_suffix, is_picture, open_arrays, read_picture, read_row

MAX_SIDE = 256  # attention is quadratic in the pixels
_MAX_IDX_BYTES = 2**32
_IDX = re.compile(r".*idx3-ubyte(\.gz)?")
_CIFAR = re.compile(r"(data_batch_\d|test_batch)\.bin")
_CIFAR_ROW = 1 + 3 * 32 * 32  # a label, then the planes


def holds_images(path: str) -> bool:
    name = os.path.basename(path)
    return is_picture(name) or has_array_suffix(name) or bool(_IDX.fullmatch(name) or _CIFAR.fullmatch(name))


def open_images(path: str) -> dict[str, np.ndarray]:
    """The arrays of a file that holds many images, each [images, channels, height, width]."""
    if has_array_suffix(path):
        return {name: _channels_first(array) for name, array in open_arrays(path).items()}
    try:
        return {"": _open_binary(path, os.stat(path).st_mtime_ns)}
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise auricle.AudioError("damaged", str(error)[:200]) from None


@lru_cache(maxsize=16)
def _open_binary(path: str, version: int) -> np.ndarray:
    if _CIFAR.fullmatch(os.path.basename(path)):
        return np.memmap(path, np.uint8, "r").reshape(-1, _CIFAR_ROW)[:, 1:].reshape(-1, 3, 32, 32)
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


def grid(images: np.ndarray, smallest_width: int = 512) -> np.ndarray:
    """[images, channels, height, width] as one picture, enlarged by a whole factor."""
    columns = math.ceil(math.sqrt(len(images)))
    shown = images if images.shape[1] == 3 else images[:, :1]
    cells = np.pad(shown, ((0, -len(images) % columns), (0, 0), (1, 1), (1, 1)), constant_values=128)
    _, channels, height, width = cells.shape
    picture = cells.reshape(-1, columns, channels, height, width).transpose(0, 3, 1, 4, 2)
    factor = max(1, smallest_width // (columns * width))
    return picture.reshape(-1, columns * width, channels).repeat(factor, 0).repeat(factor, 1)
