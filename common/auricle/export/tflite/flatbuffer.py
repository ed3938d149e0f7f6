"""A TFLite file as the objects of its flatbuffer schema, and back."""

import io
import zipfile
from typing import Any

import numpy as np

from auricle.errors import import_extra

schema: Any = import_extra("ai_edge_litert.schema_py_generated", "tflite")
_utils: Any = import_extra("ai_edge_litert.tools.flatbuffer_utils", "tflite")
_flatbuffers: Any = import_extra("flatbuffers", "tflite")

_OPERATORS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_NUMBERS = "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool".split()
TYPE_CODES = {np.dtype(name): getattr(schema.TensorType, name.upper()) for name in _NUMBERS}
ABSENT = -1  # in the place of an optional input


def unpack(content: bytes) -> Any:
    """The model in a TFLite file's bytes."""
    return _utils.read_model_from_bytearray(content)


class _Builder(_flatbuffers.Builder):
    def CreateNumpyVector(self, values: np.ndarray) -> int:
        """The schema aligns weights to 16 bytes, which microcontrollers count on and its Python code forgets."""
        if values.dtype == np.uint8:
            self.Prep(16, values.nbytes)
        return super().CreateNumpyVector(values)


def pack(model: Any, original: bytes = b"") -> bytes:
    """A TFLite file's bytes, with the `original` file's `attachments`, such as its labels."""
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
    """The files in the zip at a TFLite file's end."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return {entry: archive.read(entry) for entry in archive.infolist()}
    except zipfile.BadZipFile:
        return {}


def kind_of(code: Any) -> str:
    """The name of an entry of a model's `operatorCodes`, such as CONV_2D."""
    return _OPERATORS.get(_utils.get_builtin_code_from_operator_code(code), "UNKNOWN")
