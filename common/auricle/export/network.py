"""A model file that takes waveforms, whatever its format. It can be run, cut at a tensor, and given new heads."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from auricle.errors import InputError
from auricle.export.onnx.conversion import check_agreement
from auricle.files.atomic import staged_file

log = logging.getLogger(__name__)

Heads = Mapping[str, tuple[np.ndarray, np.ndarray]]  # by output: weights of [classes, width], and biases


class Network(ABC):
    """Changes give a new network, in memory. `path` stays the file that it came from, for messages."""

    suffix: ClassVar[str]

    def __init__(self, path: Path, input_shapes: Sequence[Sequence[int | None]], takes_floats: bool) -> None:
        """A free axis is None."""
        self.path = path
        self.input_shape = list(input_shapes[0]) if input_shapes else []
        self.has_batch_axis = len(self.input_shape) > 1
        long_axes = [axis for axis, size in enumerate(self.input_shape) if size != 1 and axis >= self.has_batch_axis]
        if len(input_shapes) != 1 or len(long_axes) != 1 or not takes_floats:
            raise InputError(
                f"{path} takes {' and '.join(str(list(shape)) for shape in input_shapes)}"
                f"{'' if takes_floats else ', and not as float32'}. Choose a model whose only input is a float32 "
                "waveform, such as [clips, samples]."
            )
        self.time_axis = long_axes[0]
        self.samples = self.input_shape[self.time_axis]
        self.fixed_batch_size = self.input_shape[0] if self.has_batch_axis else 1

    @property
    @abstractmethod
    def outputs(self) -> list[str]: ...

    @abstractmethod
    def content(self) -> bytes:
        """As a file holds it."""

    @abstractmethod
    def cut_at(self, tensor: str, samples: int) -> Self:
        """For windows of `samples`, with that tensor as the only output. What it does not need is gone."""

    @abstractmethod
    def also_giving(self, tensor: str, samples: int) -> Self:
        """For windows of `samples`, with that tensor among its outputs, as floats."""

    @abstractmethod
    def with_heads(self, heads: Heads, keep_embedding: bool = True) -> Self:
        """With linear layers on its `embedding`."""

    @abstractmethod
    def halved(self) -> Self:
        """With the layers' weights stored in fp16. It still computes in fp32."""

    @abstractmethod
    def _in_int8(self, batches: Iterable[np.ndarray]) -> Self: ...

    @abstractmethod
    def _invoke(self, outputs: Sequence[str], batch: np.ndarray) -> list[np.ndarray]: ...

    @abstractmethod
    def _before_last_layer(self) -> str | None:
        """The tensor that goes into the linear layer that gives the first output, if one does."""

    @abstractmethod
    def _averaged(self, width: int) -> Self:
        """Its only output becomes `embedding`: float32 of [clips, width], the mean over all other axes."""

    def run(self, output: str, windows: np.ndarray) -> np.ndarray:
        """A row for each of [windows, samples], whatever batch the file was made for."""
        return self.run_all([output], windows)[0]

    def run_all(self, outputs: Sequence[str], windows: np.ndarray) -> list[np.ndarray]:
        """The same for several outputs, in one pass."""
        size = self.fixed_batch_size or len(windows)
        parts = []
        for first in range(0, len(windows), size):
            part = windows[first : first + size]
            filled = np.pad(part, ((0, size - len(part)), (0, 0)))
            parts.append([values[: len(part)] for values in self._invoke(outputs, self._shaped(filled))])
        return [np.concatenate(each) for each in zip(*parts, strict=True)]

    def in_int8(self, windows: np.ndarray) -> Self:
        """With its layers in int8, for the ranges that they have on [windows, samples]. A front end stays in floats."""
        size = self.fixed_batch_size or 1
        rows = np.resize(np.arange(len(windows)), len(windows) + -len(windows) % size)  # the last batch is filled up
        return self._in_int8(self._shaped(windows[part]) for part in rows.reshape(-1, size))

    def embedder(self, tensor: str | None, samples: int) -> Self:
        """From windows of `samples` to `embedding` alone. With no `tensor`, the usual one is taken."""
        tensor = tensor or self.usual_embedding()
        clips = self.fixed_batch_size or 2
        try:
            cut = self.cut_at(tensor, samples)
            shape = cut._invoke(cut.outputs, cut._shaped(np.zeros((clips, samples), np.float32)))[0].shape
        except InputError:
            raise
        except Exception as error:  # the runtimes' kinds have no common base
            raise InputError(
                f"{self.path} cannot run on windows of {samples:,} samples ({error}). Check their length and rate."
            ) from None
        if math.prod(shape) < 2 * clips or (clips > 1 and shape[0] != clips):
            raise InputError(
                f"'{tensor}' of {self.path} has the shape {list(shape)} for {clips} windows, and an embedding has "
                "a row for each. Name another embedding_tensor."
            )
        width = next(size for size in reversed(shape) if size > 1)
        if math.prod(shape) > clips * width:
            log.info("'%s' has the shape %s, and is averaged to %d values a window.", tensor, list(shape), width)
        return cut._averaged(width)

    def save_checked(
        self, path: Path, windows: np.ndarray, expected: Mapping[str, np.ndarray], tolerance: float
    ) -> None:
        """Write the file, if it gives the `expected` outputs for `windows`."""
        for name, wanted in expected.items():
            check_agreement(path, name, self.run(name, windows), wanted, tolerance)
        with staged_file(path) as file:
            file.write(self.content())

    def _shaped(self, windows: np.ndarray) -> np.ndarray:
        shape = [len(windows)] + [1] * (len(self.input_shape) - 1)
        shape[self.time_axis] = windows.shape[1]
        return windows.reshape(shape)

    def usual_embedding(self) -> str:
        """The output so called, or else what goes into the last linear layer."""
        if named := [name for name in self.outputs if name.lower() in ("embedding", "embeddings")]:
            return named[0]
        if len(self.outputs) > 1:
            raise InputError(
                f"{self.path} gives {', '.join(self.outputs)}. Name the embedding among them with --embedding_tensor."
            )
        tensor = self._before_last_layer() or self.outputs[0]
        log.info("The embedding of %s is taken to be '%s'. --embedding_tensor names another.", self.path, tensor)
        return tensor

    def _lacks(self, tensor: str, known: Sequence[str]) -> InputError:
        return InputError(
            f"{self.path} has no tensor '{tensor}'. It gives {', '.join(self.outputs)}, and its last tensors are "
            f"{', '.join(known[-8:])}. Correct embedding_tensor."
        )
