"""Changing ONNX models. It needs the `onnx` extra."""

from auricle.export.onnx.editor import copy_of, drop_unused, opset_of, reads

__all__ = ["copy_of", "drop_unused", "opset_of", "reads"]
