"""Changing ONNX models. It needs the `onnx` extra."""

from auricle.export.onnx.editor import copy_of, drop_unused, opset_of, reads
from auricle.export.onnx.int8 import onnx_in_int8

__all__ = ["copy_of", "drop_unused", "onnx_in_int8", "opset_of", "reads"]
