"""A TFLite file as the objects of its flatbuffer schema, and back."""

import io
import zipfile
from typing import Any

import numpy as np

import auricle

from ...students.int8 import Grid
from ..graph import Graph

schema: Any = auricle.import_extra("ai_edge_litert.schema_py_generated", "tflite")
_utils: Any = auricle.import_extra("ai_edge_litert.tools.flatbuffer_utils", "tflite")
_flatbuffers: Any = auricle.import_extra("flatbuffers", "tflite")

OPERATORS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_NUMBERS = "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool".split()
TYPE_CODES = {np.dtype(name): getattr(schema.TensorType, name.upper()) for name in _NUMBERS}
_DTYPES = {code: dtype for dtype, code in TYPE_CODES.items()}
ABSENT = -1  # in the place of an optional input


def unpack(content: bytes) -> Any:
    return _utils.read_model_from_bytearray(content)


class _Builder(_flatbuffers.Builder):
    def CreateNumpyVector(self, values: np.ndarray) -> int:
        """The schema aligns weights to 16 bytes, which microcontrollers count on and its Python code forgets."""
        if values.dtype == np.uint8:
            self.Prep(16, values.nbytes)
        return super().CreateNumpyVector(values)


def pack(model: Any, original: bytes = b"") -> bytes:
    """With the `original` file's attachments: TFLite's metadata keeps labels and the like in a zip at the end."""
    for buffer in model.buffers:
        if isinstance(buffer.data, bytes | memoryview):  # it lay after the flatbuffer, and would be packed byte by byte
            buffer.data = np.frombuffer(buffer.data, np.uint8)
    builder = _Builder(1024)
    builder.Finish(model.Pack(builder), b"TFL3")
    file = io.BytesIO(builder.Output())
    if attached := attachments(original):
        with zipfile.ZipFile(file, "a") as archive:
            for entry, content in attached.items():
                archive.writestr(entry, content)
    return file.getvalue()


def attachments(content: bytes) -> dict[zipfile.ZipInfo, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return {entry: archive.read(entry) for entry in archive.infolist()}
    except zipfile.BadZipFile:
        return {}


def kind_of(code: Any) -> str:
    return OPERATORS.get(_utils.get_builtin_code_from_operator_code(code), "UNKNOWN")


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
