"""ONNX operators as torch modules. It takes their usual forms: `torch_copy` checks each against the runtime."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

from ...students.layers import Affine, Apply, Layer, Permute, Pool, Saturate, Window, concatenation, reshape_to
from .file import ParsedGraph, settings_of

_PLAIN: dict[str, Callable[[], nn.Module]] = {
    **dict.fromkeys(("Identity", "Dropout", "DequantizeLinear"), nn.Identity),
    **{"Relu": nn.ReLU, "Sigmoid": nn.Sigmoid, "Tanh": nn.Tanh, "HardSwish": nn.Hardswish, "Gelu": nn.GELU},
    **{"HardSigmoid": nn.Hardsigmoid, "Erf": partial(Apply, torch.erf)},
}
_ARITHMETIC = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Div": operator.truediv}
_REDUCTIONS: dict[str, Any] = {"ReduceMean": torch.mean, "ReduceSum": torch.sum, "ReduceMax": torch.amax}


def to_torch(graph: ParsedGraph, node: Any) -> nn.Module:
    kind = node.op_type
    settings = settings_of(node)
    fixed = [None if name in graph.flowing else graph.constant(name) for name in filter(None, node.input)]
    tensors = [torch.tensor(each) for each in fixed if each is not None]
    if kind in _ARITHMETIC:
        return Apply(_ARITHMETIC[kind], fixed)
    before = graph.shapes[node.input[0]]
    after = graph.shapes[node.output[0]]

    def window(size: list[int]) -> Window:
        stride, dilation = (tuple(settings.get(key, [1] * len(size))) for key in ("strides", "dilations"))
        pads = settings.get("pads", [0] * 2 * len(size))
        is_same = settings.get("auto_pad", b"").startswith(b"SAME")
        moving = Window(tuple(size), stride, dilation, tuple(zip(pads[: len(size)], pads[len(size) :], strict=True)))
        if is_same or kind != "Conv":
            return moving.reaching(before[1:], after[1:], None if is_same else pads[: len(size)])
        return moving

    match kind:
        case "Conv":
            weight, bias = [*tensors, None][:2]
            assert weight is not None
            return Layer(weight, bias, window(list(weight.shape[2:])), settings.get("group", 1))
        case "Gemm" | "MatMul":
            weight = tensors[0] if settings.get("transB") else tensors[0].T.contiguous()
            return Layer(weight, tensors[1].flatten() if tensors[1:] else None, Window())
        case "BatchNormalization":
            gain, shift, mean, variance = tensors
            factor = gain * (variance + settings.get("epsilon", 1e-5)).rsqrt()
            return Affine(factor, shift - factor * mean)
        case "MaxPool" | "AveragePool":
            return Pool("max" if kind == "MaxPool" else "avg", window(settings["kernel_shape"]))
        case "GlobalAveragePool":
            return Apply(partial(torch.mean, dim=list(range(2, len(before) + 1)), keepdim=True))
        case "ReduceMean" | "ReduceSum" | "ReduceMax":
            axes = settings.get("axes") or tensors[0].tolist()
            return Apply(partial(_REDUCTIONS[kind], dim=axes, keepdim=bool(settings.get("keepdims", 1))))
        case "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze":
            return reshape_to(after)
        case "Transpose":
            return Permute(settings["perm"])
        case "Concat":
            return concatenation(settings["axis"], len(fixed))
        case "Clip":
            limits = clip_limits(graph, node)
            return nn.ReLU6() if limits == [0, 6] else nn.Hardtanh(*limits)
        case "LeakyRelu":
            return nn.LeakyReLU(settings.get("alpha", 0.01))
        case "Softmax":
            return nn.Softmax(settings.get("axis", -1))
        case "QuantizeLinear":
            grid = graph.quantisation(node.output[0])
            assert grid is not None
            return Saturate(grid.ends())
    return _PLAIN[kind]()


def clip_limits(graph: ParsedGraph, node: Any) -> list[Any]:
    """Old opsets give them as attributes, and new ones as inputs."""
    limits = [settings_of(node).get("min", -math.inf), settings_of(node).get("max", math.inf)]
    for side, name in enumerate(node.input[1:]):
        if name and name not in graph.flowing:
            limits[side] = graph.constant(name).item()
    return limits
