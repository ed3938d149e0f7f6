"""What a TFLite model's tensors hold."""

from typing import Any

import numpy as np

from auricle.export.tflite import TYPE_CODES

from ...students.int8 import Grid
from ..graph import Graph

_DTYPES = {code: dtype for dtype, code in TYPE_CODES.items()}


def dtype_of(tensor: Any) -> np.dtype:
    return _DTYPES.get(tensor.type, np.dtype(object))


def is_scaled(tensor: Any) -> bool:
    scales = None if tensor.quantization is None else tensor.quantization.scale
    return scales is not None and len(scales) > 0


def grid_of(tensor: Any) -> Grid | None:
    if dtype_of(tensor) not in (np.int8, np.uint8) or not is_scaled(tensor) or len(tensor.quantization.scale) > 1:
        return None
    scale = tensor.quantization.scale[0]
    zero = tensor.quantization.zeroPoint[0]
    return Grid(np.array(scale, np.float32), np.array(zero, dtype_of(tensor)))


def values_of(model: Any, tensor: Any) -> np.ndarray:
    """Of a constant. Codes come as the floats that they mean."""
    values = np.frombuffer(model.buffers[tensor.buffer].data, dtype_of(tensor)).reshape(tensor.shape or [])
    if not is_scaled(tensor):
        return values.astype(np.float32) if values.dtype.kind == "f" else values
    grid = tensor.quantization
    along = [1] * values.ndim
    if values.ndim:
        along[min(grid.quantizedDimension, values.ndim - 1)] = -1
    scale, zero = (np.reshape(each, along) for each in (grid.scale, grid.zeroPoint))
    return ((values - zero) * scale).astype(np.float32)


class ParsedGraph(Graph):
    """What the operators read of a TFLite model."""

    main: Any

    def constant(self, name: str) -> np.ndarray:
        raise NotImplementedError
