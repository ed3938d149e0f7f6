"""The batches in which CIFAR-10 and downsampled ImageNet are published: `data`, a flat row per image, and `labels`."""

import math
import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np

import auricle

MAX_PICKLE_BYTES = 2**32
_NOT_AS_PUBLISHED = (pickle.UnpicklingError, EOFError, AttributeError, LookupError, TypeError, ValueError)
_CURE = "Use the binary version of CIFAR-10 or the npz version of ImageNet, or save the images as .npy"


def is_published_batch(arrays: Mapping[str, np.ndarray]) -> bool:
    """Only this layout says in which order a flat row holds its pixels."""
    if "data" not in arrays or "labels" not in arrays or arrays["data"].ndim != 2:
        return False
    count, width = arrays["data"].shape
    return arrays["labels"].shape == (count,) and width == 3 * math.isqrt(width // 3) ** 2 > 0


def from_planes(rows: np.ndarray) -> np.ndarray:
    """Each row has a square of red, then of green, then of blue."""
    side = math.isqrt(rows.shape[1] // 3)
    return rows.reshape(len(rows), 3, side, side)


def read_pickled_batch(path: str) -> np.ndarray:
    """Its images, as [images, 3, side, side]. Nothing that the file names is imported or called."""
    with open(path, "rb") as file:
        if file.seek(0, 2) > MAX_PICKLE_BYTES:
            raise auricle.AudioError("past the limits", "a pickled batch may hold 4 GiB; save it as .npy")
        file.seek(0)
        try:
            content = _DataOnly(file, encoding="bytes").load()
            content = {_text(name): value for name, value in content.items()}
            arrays = {"data": content["data"].as_bytes(), "labels": np.empty(len(content["labels"]))}
        except _NOT_AS_PUBLISHED as error:
            detail = f"it is not a whole pickle of `data` and `labels` ({str(error)[:100]}). {_CURE}"
            raise auricle.AudioError("not a batch", detail) from None
    if not is_published_batch(arrays):
        raise auricle.AudioError("not a batch", f"it lacks a square colour image for each label. {_CURE}")
    return from_planes(arrays["data"])


class _Described:
    """Stands in for an object of NumPy's, and only keeps what the file says of it."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state

    def __len__(self) -> int:
        return self.state[1][0]

    def as_bytes(self) -> np.ndarray:
        _, shape, dtype, by_columns, content = self.state
        if _text(dtype.arguments[0]) != "u1":
            raise ValueError("its data is not uint8")
        return np.frombuffer(content, np.uint8).reshape(shape, order="F" if by_columns else "C")


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype", "scalar"):
            return _Described
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes for Python 2
            return lambda text, _: text.encode("latin1")
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and pickled code is never run")


def _text(name: str | bytes) -> str:
    """Python 2 wrote its text as bytes."""
    return name.decode("latin1") if isinstance(name, bytes) else name
