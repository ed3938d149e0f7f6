"""A student as an ONNX model. In int8 it has QuantizeLinear and DequantizeLinear nodes, which onnxruntime fuses."""

from contextlib import suppress
from typing import Any

import numpy as np

from ...students.int8 import Grid, bias_codes
from ...students.layers import Shape, Unsupported, Window
from ...students.steps import Step
from ...students.student import Student
from .exporter import export_student
from .file import onnx

TORCH_OPSETS = range(18, 24)  # that torch's exporter writes
_PLAIN = {"same": "Identity", "relu": "Relu", "add": "Add", "mul": "Mul", "tanh": "Tanh", "sigmoid": "Sigmoid"}


def write_student(student: Student, shape: Shape, opset: int) -> Any:
    """In `opset`, or in the nearest that can be written.

    torch's exporter takes any module, but needs seconds. A search writes a hundred, so the shipped ones go straight.
    """
    int8 = student.quantiser.active
    if not student.is_custom:
        with suppress(Unsupported):
            return _Writer().model(student.steps(shape, int8), max(opset, 13 if int8 else 11))
    return export_student(student, shape, min(max(opset, TORCH_OPSETS[0]), TORCH_OPSETS[-1]))


class _Writer:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.grids: dict[str, Grid] = {}

    def model(self, steps: list[Step], opset: int) -> Any:
        for step in steps[1:]:
            self._write(step)
        inputs, outputs = (
            [onnx.helper.make_tensor_value_info(step.name, onnx.TensorProto.FLOAT, ["batch", *step.shape])]
            for step in (steps[0], steps[-1])
        )
        graph = onnx.helper.make_graph(self.nodes, "replacement", inputs, outputs, self.constants)
        return onnx.helper.make_model_gen_version(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])

    def _write(self, step: Step) -> None:
        name = step.name
        inputs = step.inputs
        detail = step.detail
        match step.kind:
            case "layer":
                self._layer(step)
            case "quantise":
                self.grids[name] = detail
                codes = self._node("QuantizeLinear", [*inputs, *detail], f"{name}.codes")
                self._node("DequantizeLinear", [codes, *detail], name)
            case "relu6":
                self._node("Clip", [*inputs, np.float32(0), np.float32(6)], name)
            case "max_pool":
                self._node("MaxPool", inputs, name, **_window_settings(detail))
            case "scale":
                factor = detail.factor.numpy()
                shift = detail.shift.numpy()
                mean = np.zeros_like(factor)
                variance = np.ones_like(factor)
                self._node("BatchNormalization", [*inputs, factor, shift, mean, variance], name, epsilon=0.0)
            case "reshape":
                self._node("Reshape", [*inputs, np.array([-1, *step.shape], np.int64)], name)
            case "concat":
                self._node("Concat", inputs, name, axis=detail)
            case kind if kind in _PLAIN:
                self._node(_PLAIN[kind], inputs, name)
            case kind:
                raise Unsupported(kind)

    def _layer(self, step: Step) -> None:
        (kernel, bias, scales), window, groups = step.detail
        is_matmul = not window.size and len(step.shape) > 1  # Gemm takes only rows
        kernel = kernel.T if is_matmul else kernel
        if scales is not None:
            zeros = np.zeros(len(scales), np.int8)
            bias_scales = scales * self.grids[step.inputs[0]].scale
            kernel = self._node("DequantizeLinear", [kernel, scales, zeros], f"{step.name}.kernel", axis=int(is_matmul))
            codes = bias_codes(bias, bias_scales)
            bias = self._node("DequantizeLinear", [codes, bias_scales], f"{step.name}.bias", axis=0)
        if window.size:
            self._node("Conv", [*step.inputs, kernel, bias], step.name, group=groups, **_window_settings(window))
        elif is_matmul:
            product = self._node("MatMul", [*step.inputs, kernel], f"{step.name}.product")
            self._node("Add", [product, bias], step.name)
        else:
            self._node("Gemm", [*step.inputs, kernel, bias], step.name, transB=1)

    def _node(self, kind: str, inputs: Any, output: str, **settings: Any) -> str:
        """Each input is a tensor's name, or its values."""
        names = [each if isinstance(each, str) else f"{output}.{place}" for place, each in enumerate(inputs)]
        for name, values in zip(names, inputs, strict=True):
            if not isinstance(values, str):
                self.constants.append(onnx.numpy_helper.from_array(np.asarray(values), name))
        self.nodes.append(onnx.helper.make_node(kind, names, [output], output, **settings))
        return output


def _window_settings(window: Window) -> dict[str, Any]:
    pads = [pair[side] for side in (0, 1) for pair in window.pads]
    return {"kernel_shape": window.size, "strides": window.stride, "dilations": window.dilation, "pads": pads}
