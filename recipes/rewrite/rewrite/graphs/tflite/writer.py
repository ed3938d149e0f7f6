"""A student's steps as TFLite operators. All are built in, and TensorFlow Lite for Microcontrollers has them."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import torch

from auricle.export.tflite import Editor, schema

from ...students.constrained import Weights
from ...students.int8 import Grid, as_grid, bias_codes, grid_between, weight_codes
from ...students.layers import Shape, Unsupported, Window
from ...students.steps import KEEP_THE_GRID, LayerDetail, Step
from .file import dtype_of, grid_of

SUPPORTED = (
    "torch.nn's Linear, Conv, BatchNorm, MaxPool, AvgPool, Dropout, ReLU, ReLU6, Tanh, Sigmoid and Hardswish, "
    "with +, *, mean, cat, permute and reshapes"
)
#: The version of each operator that first took int8. In floats, all are at 1.
_INT8_VERSIONS = {"CONV_2D": 3, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 4, "RESHAPE": 1, "QUANTIZE": 1}
_INT8_VERSIONS |= {"HARD_SWISH": 1}
_FIXED_GRIDS = {  # that the runtime demands of these outputs
    "tanh": Grid(np.array(1 / 128, np.float32), np.array(0, np.int8)),
    "sigmoid": Grid(np.array(1 / 256, np.float32), np.array(-128, np.int8)),
}
_CURVES = {"tanh": "TANH", "sigmoid": "LOGISTIC", "hardswish": "HARD_SWISH"}


class _Value(NamedTuple):
    """Permuting one costs nothing: a TRANSPOSE is written only where an operator needs another order."""

    tensor: int
    order: Shape  # which of the student's axes each of the tensor's is
    open_end: Any = None  # the options of the operator that made it, if an activation may still be fused there


class Writer:
    """From the tensor `start` to the tensor `end`, which keep their types and their grids."""

    def __init__(self, editor: Editor, prefix: str, steps: list[Step], start: int, end: int) -> None:
        self.editor = editor
        self.tensors = editor.tensors
        self.prefix = prefix
        self.start = start
        self.end = end
        self.steps = steps
        self.int8 = any(step.kind == "quantise" for step in steps)
        self.operators: list[Any] = []
        self.first_new = len(self.tensors)
        self.readers: dict[str, list[Step]] = defaultdict(list)
        for step in steps:
            for name in step.inputs:
                self.readers[name].append(step)

    def write(self) -> list[Any]:
        values: dict[str, _Value] = {}
        for step in self.steps:
            value = self._write(step, *(values[name] for name in step.inputs))
            values[step.name] = value if len(self.readers[step.name]) == 1 else value._replace(open_end=None)
        last = self._converted(self._in_order(value, tuple(range(len(value.order)))), self._grid(self.end))
        if last == self.start:
            last = self._reshaped(last, self._shape(last))
        for operator in self.operators:
            operator.outputs = [self.end if place == last else place for place in operator.outputs]
        return self.operators

    def _write(self, step: Step, *operands: _Value) -> _Value:
        plain = tuple(range(len(step.shape) + 1))
        if step.kind == "input":
            is_ready = dtype_of(self.tensors[self.start]) == np.int8
            return _Value(self.start if is_ready else self._converted(self.start, self._grid_ahead(step)), plain)
        if step.kind == "constant":
            grid = as_grid(*grid_between(*step.detail.aminmax())) if self.int8 else None
            values = step.detail.numpy()
            return _Value(self._constant(grid.to_codes(values), *grid) if grid else self._constant(values), plain)
        value = operands[0]
        match step.kind:
            case "same" | "quantise":  # its grid was given to the operator that made the tensor
                return value
            case "permute":
                return value._replace(order=tuple(step.detail.index(axis) for axis in value.order))
            case "reshape":
                return _Value(self._reshaped(self._in_order(value, tuple(sorted(value.order))), step.shape), plain)
            case "relu" | "relu6" if value.open_end is not None:
                value.open_end.fusedActivationFunction = getattr(schema.ActivationFunctionType, step.kind.upper())
                return value._replace(open_end=None)
            case "relu" | "relu6":
                return self._like(value, step, step.kind.upper(), [value.tensor], self._grid(value.tensor))
            case "tanh" | "sigmoid" | "hardswish":
                grid = _FIXED_GRIDS.get(step.kind, self._grid_ahead(step)) if self.int8 else None
                return self._like(value, step, _CURVES[step.kind], [value.tensor], grid)
            case "mean":
                axes = self._constant(np.array([value.order.index(axis) for axis in step.detail], np.int32))
                options = schema.ReducerOptionsT(keepDims=True)
                return self._like(value, step, "MEAN", [value.tensor, axes], self._grid_ahead(step), options)
            case "add" | "mul" | "concat":
                return self._joined(step, operands)
            case "layer" if not step.detail.window.size:
                return self._fully_connected(step, value)
        return self._on_picture(step, value)

    def _joined(self, step: Step, operands: tuple[_Value, ...]) -> _Value:
        lead = max(operands, key=lambda value: np.prod(self._shape(value.tensor)))
        if any(len(value.order) != len(lead.order) for value in operands):
            raise Unsupported("operands with different numbers of axes")
        inputs = [self._in_order(value, lead.order) for value in operands]
        if step.kind == "concat":
            grid = self._grid(lead.tensor)
            options = schema.ConcatenationOptionsT(lead.order.index(step.detail))
            if any(self._grid(tensor) != grid for tensor in inputs):  # its inputs must all be on its own grid
                grid = self._grid_ahead(step)
            return self._like(lead, step, "CONCATENATION", [self._converted(x, grid) for x in inputs], grid, options)
        options = schema.AddOptionsT() if step.kind == "add" else schema.MulOptionsT()
        joined = self._like(lead, step, step.kind.upper(), inputs, self._grid_ahead(step), options)
        return joined._replace(open_end=options)

    def _fully_connected(self, step: Step, value: _Value) -> _Value:
        rows = _Value(self._in_order(value, plain := tuple(sorted(value.order))), plain)
        options = schema.FullyConnectedOptionsT(keepNumDims=len(plain) > 2)
        inputs = [rows.tensor, *self._weights(step.detail.weights, rows.tensor, (0, 1))]
        output = self._like(rows, step, "FULLY_CONNECTED", inputs, self._layer_grid(step, inputs), options)
        return output._replace(open_end=options)

    def _on_picture(self, step: Step, value: _Value) -> _Value:
        """Convolutions and pooling take [batch, height, width, channels], so a sequence is a picture of one row."""
        order = (0, *range(2, len(value.order)), 1)
        tensor = self._in_order(value, order)
        shape = (*step.shape[1:], step.shape[0])
        missing = (1,) * (3 - len(shape))
        tensor = self._reshaped(tensor, (*missing, *self._shape(tensor))) if missing else tensor
        detail: Any = self._as_layer(step.detail) if step.kind == "scale" else step.detail
        window = _two_axes(detail if step.kind.endswith("_pool") else detail.window)
        tensor, padding = self._padded(tensor, window, (*missing, *shape)[:2], step.kind)
        options: dict[str, Any] = {"padding": padding, "strideH": window.stride[0], "strideW": window.stride[1]}
        if step.kind.endswith("_pool"):
            if set(window.dilation) != {1}:
                raise Unsupported("pooling with a dilation")
            kind = "MAX_POOL_2D" if step.kind == "max_pool" else "AVERAGE_POOL_2D"
            inputs = [tensor]
            grid = self._grid(tensor)
            settings = schema.Pool2DOptionsT(filterHeight=window.size[0], filterWidth=window.size[1], **options)
        else:
            options |= {"dilationHFactor": window.dilation[0], "dilationWFactor": window.dilation[1]}
            kind, inputs, settings = self._convolution(detail, window, tensor, options)
            grid = self._layer_grid(step, inputs)
        output = self._operator(kind, inputs, (*missing, *shape), grid, settings)
        return _Value(self._reshaped(output, shape) if missing else output, order, settings)

    def _convolution(
        self, layer: LayerDetail, window: Window, tensor: int, options: dict
    ) -> tuple[str, list[int], Any]:
        kernel = layer.weights.kernel
        weights = layer.weights._replace(kernel=kernel.reshape(*kernel.shape[:2], *window.size))
        if layer.groups == 1:
            return "CONV_2D", [tensor, *self._weights(weights, tensor, (0, 2, 3, 1))], schema.Conv2DOptionsT(**options)
        if kernel.shape[1] > 1:
            raise Unsupported("a grouped convolution that is not depthwise")
        settings = schema.DepthwiseConv2DOptionsT(depthMultiplier=len(kernel) // layer.groups, **options)
        return "DEPTHWISE_CONV_2D", [tensor, *self._weights(weights, tensor, (1, 2, 3, 0))], settings

    def _as_layer(self, norm: Any) -> LayerDetail:
        """A norm that could not be folded is a depthwise convolution of size 1."""
        kernel = norm.factor[:, None]
        scales = None
        if self.int8:
            codes, sizes = weight_codes(kernel, 127, one_scale=False)
            kernel = codes.to(torch.int8)
            scales = sizes.numpy()
        return LayerDetail(Weights(kernel.numpy(), norm.shift.numpy(), scales), Window(), len(kernel))

    def _weights(self, weights: Weights, source: int, order: Shape) -> list[int]:
        kernel, bias, scales = weights
        if scales is None or (grid := self._grid(source)) is None:
            return [self._constant(kernel.transpose(order)), self._constant(bias)]
        # A channel whose weights are all but zero needs a coarser scale, or its bias would not fit into 32 bits.
        wide = np.maximum(scales, np.abs(bias) / (2**30 * grid.scale)).astype(np.float32)
        kernel = np.rint(kernel * (scales / wide).reshape(-1, *[1] * (kernel.ndim - 1))).astype(np.int8)
        codes = bias_codes(bias, wide * grid.scale)
        wide = wide[:1] if kernel.ndim == 2 and len(set(wide)) == 1 else wide
        zeros = np.zeros(len(wide))
        return [
            self._constant(kernel.transpose(order), wide, zeros, order.index(0)),
            self._constant(codes, wide * grid.scale, zeros),
        ]

    def _padded(self, tensor: int, window: Window, sides: Shape, kind: str) -> tuple[int, int]:
        """The tensor to read, and the operator's own padding. A padding that TFLite has no name for is written out."""
        *before, channels = self._shape(tensor)
        if not np.any(window.pads):
            return tensor, schema.Padding.VALID
        if kind == "avg_pool":
            raise Unsupported("average pooling with padding")
        same_sides = tuple(-(-side // stride) for side, stride in zip(before, window.stride, strict=True))
        if sides == same_sides and window == window.reaching(tuple(before), sides):
            return tensor, schema.Padding.SAME
        grid = self._grid(tensor)
        inputs = [tensor, self._constant(np.array([(0, 0), *window.pads, (0, 0)], np.int32))]
        if kind == "max_pool":
            inputs.append(self._constant(np.array([-128], np.int8), *grid) if grid else self._constant(_LOWEST))
        shape = (*(side + sum(pair) for side, pair in zip(before, window.pads, strict=True)), channels)
        return self._operator("PADV2" if kind == "max_pool" else "PAD", inputs, shape, grid), schema.Padding.VALID

    def _grid_ahead(self, step: Step) -> Grid | None:
        """The grid that a step's output is wanted on. Operators that move codes about pass the wish back."""
        if not self.int8:
            return None
        wishes = []
        for reader in self.readers[step.name]:
            if reader.kind == "quantise":
                is_last = self.steps[-1].inputs == (reader.name,) and dtype_of(self.tensors[self.end]) == np.int8
                wishes.append(self._grid(self.end) if is_last else reader.detail)
            elif reader.kind in KEEP_THE_GRID:
                wishes.append(self._grid_ahead(reader))
        if not (grids := [grid for grid in wishes if grid]):
            raise Unsupported("a result that nothing reads")
        return max(grids, key=lambda grid: float(grid.scale))

    def _layer_grid(self, step: Step, inputs: list[int]) -> Grid | None:
        """Runtimes refuse an output that is far finer than the layer's sums, as that of a dead layer would be."""
        if (grid := self._grid_ahead(step)) is None:
            return None
        finest = self.tensors[inputs[2]].quantization.scale.max() / 128
        return grid._replace(scale=np.maximum(grid.scale, finest))

    def _in_order(self, value: _Value, order: Shape) -> int:
        moves = [value.order.index(axis) for axis in order]
        shape = (0, *self._shape(value.tensor))
        wanted = tuple(shape[axis] for axis in moves)
        if wanted[0]:
            raise Unsupported("a permutation of the batch axis")
        if (long := [axis for axis in moves if shape[axis] != 1]) == sorted(long):
            return value.tensor if wanted == shape else self._reshaped(value.tensor, wanted[1:])
        inputs = [value.tensor, self._constant(np.array(moves, np.int32))]
        return self._operator("TRANSPOSE", inputs, wanted[1:], self._grid(value.tensor))

    def _reshaped(self, tensor: int, shape: Shape) -> int:
        inputs = [tensor, self._constant(np.array([-1, *shape], np.int32))]
        return self._operator("RESHAPE", inputs, shape, self._grid(tensor))

    def _converted(self, tensor: int, grid: Grid | None) -> int:
        if self._grid(tensor) == grid and dtype_of(self.tensors[tensor]) == (grid.zero.dtype if grid else np.float32):
            return tensor
        return self._operator("QUANTIZE" if grid else "DEQUANTIZE", [tensor], self._shape(tensor), grid)

    def _like(
        self, value: _Value, step: Step, kind: str, inputs: list[int], grid: Grid | None, options: Any = None
    ) -> _Value:
        """An operator whose output has its axes in the order of `value`."""
        shape = tuple(step.shape[axis - 1] for axis in value.order[1:])
        return _Value(self._operator(kind, inputs, shape, grid, options), value.order)

    def _operator(self, kind: str, inputs: list[int], shape: Shape, grid: Grid | None, options: Any = None) -> int:
        """Returns its output. `shape` lacks the batch axis, which is free if the block's is."""
        like = self.tensors[self.start]
        output = self._tensor(kind.lower(), (like.shape[0], *shape), grid.zero.dtype if grid else np.float32)
        if like.shapeSignature and like.shapeSignature[0] == -1:
            self.tensors[output].shapeSignature = [-1, *shape]
        if grid:
            self._quantise(output, *grid)
        version = _INT8_VERSIONS.get(kind, 2) if self.int8 else 1
        self.operators.append(self.editor.operator(kind, version, inputs, output, options))
        return output

    def _constant(self, values: np.ndarray, scales: Any = None, zeros: Any = None, axis: int = 0) -> int:
        tensor = self._tensor("constant", values.shape, values.dtype, values)
        if scales is not None:
            self._quantise(tensor, scales, zeros, axis)
        return tensor

    def _tensor(self, name: str, shape: Shape, dtype: Any, values: np.ndarray | None = None) -> int:
        return self.editor.add_tensor(f"{self.prefix}{name}{len(self.tensors) - self.first_new}", shape, dtype, values)

    def _quantise(self, tensor: int, scales: np.ndarray, zeros: np.ndarray, axis: int = 0) -> None:
        self.tensors[tensor].quantization = schema.QuantizationParametersT(
            scale=np.ravel(scales).astype(np.float32),
            zeroPoint=np.ravel(zeros).astype(np.int64),
            quantizedDimension=axis,
        )

    def _shape(self, tensor: int) -> Shape:
        return tuple(self.tensors[tensor].shape[1:])

    def _grid(self, tensor: int) -> Grid | None:
        return grid_of(self.tensors[tensor])


_LOWEST = np.array([np.finfo(np.float32).min])


def _two_axes(window: Window) -> Window:
    missing = 2 - len(window.size)
    size, stride, dilation = ((1,) * missing + each for each in window[:3])
    return Window(size, stride, dilation, ((0, 0),) * missing + window.pads)
