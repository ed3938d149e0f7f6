"""Handing a dataset to loader processes that are spawned, and so inherit nothing.

A recipe's `example` is mostly a closure over all of `hparams`, of which it needs little. cloudpickle sends the closure.
What cannot be sent stays behind, and is an error only if `example` uses it.
"""

import ctypes
import io
import mmap
import multiprocessing
import pickle
import sys
import threading
from functools import cache, lru_cache, partial
from types import FunctionType
from typing import Any, NoReturn

import cloudpickle
import numpy as np
import torch
from speechbrain.utils.checkpoints import Checkpointer

from auricle.data.loader import Dataset, Loaded, Task
from auricle.errors import InputError

_CACHED_FUNCTION = type(cache(print))
_LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
_TRAINING_STATE = (torch.optim.Optimizer, Checkpointer)  # large, and out of date in any loader


class Parcel:
    """A dataset, pickled once into shared memory: through a pipe, each process would wait for the one before."""

    def __init__(self, dataset: Dataset) -> None:
        file = io.BytesIO()
        packer = _Packer(file)
        packer.dump(dataset)
        packer.dump(list(packer.classes_of_script))
        self._content = multiprocessing.RawArray(ctypes.c_ubyte, file.tell())
        np.asarray(self._content)[:] = np.frombuffer(file.getbuffer(), np.uint8)
        self._dataset: Dataset | None = None

    def __getitem__(self, task: Task) -> Loaded:
        """It is unpacked only now, so that an error reaches the main process as that of a batch."""
        if self._dataset is None:
            self._dataset = self._unpack()
        return self._dataset[task]

    def _unpack(self) -> Dataset:
        unpickler = pickle.Unpickler(io.BytesIO(self._content))
        dataset = unpickler.load()
        for kind in unpickler.load():  # a batch that holds one is sent back by its name
            setattr(sys.modules["__main__"], kind.__name__, kind)
        return dataset


class _LeftBehind:
    def __init__(self, kind: str) -> None:
        self._kind = kind

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self()

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise InputError(
            f"The recipe's `example` or `collate` uses a {self._kind}, which cannot be sent to a loader process on "
            "this system. Open it on first use there, or add --num_workers=0."
        )


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.classes_of_script: list[type] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and value.__module__ == "__main__":
            self.classes_of_script.append(value)
        if isinstance(value, type | FunctionType):
            return super().reducer_override(value)
        left_behind = _LeftBehind, (type(value).__name__,)
        if isinstance(value, _TRAINING_STATE):
            return left_behind
        try:
            return self._reduced(value)
        except (TypeError, ValueError, RuntimeError, pickle.PicklingError):  # an open file, a session, a process group
            return left_behind

    def _reduced(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor) and not value.is_cpu:  # a forked process has only its shape too
            return partial(torch.empty, dtype=value.dtype, device="meta"), (tuple(value.shape),)
        if isinstance(value, np.memmap) and isinstance(value.base, mmap.mmap):  # the whole map, and not a slice
            order = "F" if np.isfortran(value) else "C"
            return np.memmap, (value.filename, value.dtype, "r", value.offset, value.shape, order)
        if isinstance(value, _CACHED_FUNCTION) and not _is_importable(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if type(value) in _LOCKS:
            return _LOCKS[type(value)], ()
        if reduce := self.dispatch_table.get(type(value)):
            return reduce(value)
        return value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)


def _is_importable(function: Any) -> bool:
    module = None if function.__module__ == "__main__" else sys.modules.get(function.__module__)
    return getattr(module, getattr(function, "__name__", ""), None) is function


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)
