"""TFLite operators as torch modules. It takes their usual forms: `torch_copy` checks each against the runtime."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

from auricle.export.tflite import schema

from ...students.layers import (
    Apply,
    Layer,
    Permute,
    Pool,
    Saturate,
    Window,
    concatenation,
    reshape_to,
    with_channels_last,
)
from ..graph import Node
from .file import ParsedGraph

_FUSED = {
    schema.ActivationFunctionType.NONE: nn.Identity,
    schema.ActivationFunctionType.RELU: nn.ReLU,
    schema.ActivationFunctionType.RELU6: nn.ReLU6,
}
_PLAIN: dict[str, Callable[[], nn.Module]] = {
    **dict.fromkeys(("QUANTIZE", "DEQUANTIZE"), nn.Identity),
    **{"RELU": nn.ReLU, "RELU6": nn.ReLU6, "LOGISTIC": nn.Sigmoid, "TANH": nn.Tanh, "HARD_SWISH": nn.Hardswish},
    **{"GELU": nn.GELU, "SOFTMAX": partial(nn.Softmax, -1)},
}
_ARITHMETIC = {"ADD": operator.add, "SUB": operator.sub, "MUL": operator.mul, "DIV": operator.truediv}
_REDUCTIONS: dict[str, Any] = {"MEAN": torch.mean, "SUM": torch.sum, "REDUCE_MAX": torch.amax}


def to_torch(graph: ParsedGraph, node: Node, options: Any) -> nn.Module:
    ending = _FUSED[getattr(options, "fusedActivationFunction", 0)]()
    if grid := graph.quantisation(node.outputs[0]):
        ending = nn.Sequential(ending, Saturate(grid.ends()))
    if node.kind in _ARITHMETIC:
        fixed = [None if name in graph.flowing else graph.constant(name) for name in node.inputs]
        return Apply(_ARITHMETIC[node.kind], fixed, ending)
    if node.kind == "CONCATENATION":
        return concatenation(options.axis, len(node.inputs), ending)
    return nn.Sequential(_of_one_operand(graph, node, options), ending)


def _of_one_operand(graph: ParsedGraph, node: Node, options: Any) -> nn.Module:
    before = graph.shapes[node.inputs[0]]
    after = graph.shapes[node.outputs[0]]
    if node.kind in ("RESHAPE", "SQUEEZE", "EXPAND_DIMS"):
        return reshape_to(after)
    tensors = [torch.tensor(graph.constant(name)) for name in node.inputs[1:]]
    bias = tensors[1] if tensors[1:] else None

    def window(*size: int) -> Window:
        dilation = getattr(options, "dilationHFactor", 1), getattr(options, "dilationWFactor", 1)
        return Window(size, (options.strideH, options.strideW), dilation).reaching(before[:2], after[:2])

    match node.kind:
        case "CONV_2D" | "DEPTHWISE_CONV_2D":
            kernel = tensors[0].permute((0, 3, 1, 2) if node.kind == "CONV_2D" else (3, 0, 1, 2)).contiguous()
            layer = Layer(kernel, bias, window(*kernel.shape[2:]), before[2] // kernel.shape[1])
            return with_channels_last(layer, 4, 4)
        case "FULLY_CONNECTED":
            rows = reshape_to((*after[:-1], tensors[0].shape[1])) if before[:-1] != after[:-1] else nn.Identity()
            return nn.Sequential(rows, Layer(tensors[0], bias, Window()))
        case "MAX_POOL_2D" | "AVERAGE_POOL_2D":
            kind = "max" if node.kind == "MAX_POOL_2D" else "avg"
            return with_channels_last(Pool(kind, window(options.filterHeight, options.filterWidth)), 4, 4)
        case "MEAN" | "SUM" | "REDUCE_MAX":
            return Apply(partial(_REDUCTIONS[node.kind], dim=tensors[0].flatten().tolist(), keepdim=options.keepDims))
        case "TRANSPOSE":
            return Permute(tensors[0].tolist())
        case "PAD":
            return Apply(partial(nn.functional.pad, pad=tensors[0].flip(0).flatten().tolist()))
        case "LEAKY_RELU":
            return nn.LeakyReLU(options.alpha)
    return _PLAIN[node.kind]()
