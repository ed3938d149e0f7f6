"""Any student as an ONNX model, through torch's exporter."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from auricle.export import to_onnx

from ...students.constrained import Constrained, Weights
from ...students.int8 import Quantiser, bias_codes
from ...students.layers import Affine, Layer, Shape
from ...students.student import Student
from .file import WEIGHT_INPUT, onnx

_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)


@torch.no_grad()
def export_student(student: Student, shape: Shape, opset: int) -> Any:
    """Raises unless the weights in the file have the structure."""
    frozen = student.frozen()
    int8 = student.quantiser.active
    for parent in list(frozen.body.modules()):
        children = list(parent.named_children())
        for (name, child), (next_name, following) in zip(children, [*children[1:], ("", None)], strict=False):
            if not isinstance(child, Constrained):
                continue
            norm = None
            if isinstance(parent, nn.Sequential) and isinstance(following, _NORMS) and following.track_running_stats:
                norm = Affine.of(following)
                folds = child.can_fold(norm, int8)
                setattr(parent, next_name, nn.Identity() if folds else norm)  # the exporter would fold a batch norm
                norm = norm if folds else None
            setattr(parent, name, _exported(child, child.weights(norm, int8)))
    last = _QuantiserNodes(frozen.quantiser) if int8 else nn.Identity()
    example = torch.rand(2, *shape, generator=torch.Generator().manual_seed(0))
    model = to_onnx(nn.Sequential(frozen.body, last).eval(), example, "input", ["output"], True, opset)
    student.check_structure(structured_weights(model))
    return model


def _exported(constrained: Constrained, weights: Weights) -> nn.Module:
    layer = constrained.layer
    layer.weight, layer.bias = (nn.Parameter(torch.tensor(each).float()) for each in weights[:2])
    if isinstance(layer, Layer):
        layer.gains.fill_(1)
    return layer if weights.scales is None else _Int8Layer(layer, constrained.quantiser, weights)


class _QuantiserNodes(nn.Module):
    """This and `_Int8Layer` mean something only to the exporter."""

    def __init__(self, quantiser: Quantiser) -> None:
        super().__init__()
        scale, zero = quantiser.grid()
        self.scale = nn.Buffer(scale)
        self.zero = nn.Buffer(zero.to(torch.int8))

    def forward(self, values: Tensor) -> Tensor:
        grid = (self.scale, self.zero)
        codes = torch.onnx.ops.symbolic("QuantizeLinear", (values, *grid), dtype=torch.int8, shape=values.shape)
        return torch.onnx.ops.symbolic("DequantizeLinear", (codes, *grid), dtype=torch.float32, shape=values.shape)


class _Int8Layer(nn.Module):
    def __init__(self, layer: Any, quantiser: Quantiser, weights: Weights) -> None:
        super().__init__()
        self.layer = layer
        self.quantiser = _QuantiserNodes(quantiser)
        self.codes = nn.Buffer(torch.tensor(weights.kernel))
        self.scales = nn.Buffer(torch.tensor(weights.scales))
        self.bias_scales = nn.Buffer(self.scales * self.quantiser.scale)
        self.bias_codes = nn.Buffer(torch.tensor(bias_codes(weights.bias, self.bias_scales.numpy())))
        self.zeros = nn.Buffer(torch.zeros(len(self.scales), dtype=torch.int8))

    def forward(self, values: Tensor) -> Tensor:
        parts = {"weight": (self.codes, self.scales, self.zeros), "bias": (self.bias_codes, self.bias_scales)}
        weights = {
            name: torch.onnx.ops.symbolic(
                "DequantizeLinear", inputs, {"axis": 0}, dtype=torch.float32, shape=inputs[0].shape
            )
            for name, inputs in parts.items()
        }
        return functional_call(self.layer, weights, self.quantiser(values))


def structured_weights(model: Any) -> list[Any]:
    """The kernels in an ONNX model, but the depthwise ones, as [outputs, inputs, ...]. Of int8, the codes."""
    constants = {each.name: each for each in model.graph.initializer}
    made_by = {node.output[0]: node for node in model.graph.node}
    weights = []
    for node in model.graph.node:
        settings = {each.name: each.i for each in node.attribute}
        if node.op_type not in WEIGHT_INPUT or settings.get("group", 1) > 1:
            continue
        name = node.input[1]
        turned = "Conv" not in node.op_type and not settings.get("transB")
        while name in made_by and made_by[name].op_type in ("DequantizeLinear", "Transpose"):
            turned ^= made_by[name].op_type == "Transpose"
            name = made_by[name].input[0]
        if name in constants:
            values = onnx.numpy_helper.to_array(constants[name])
            weights.append(values.T if turned else values)
    return weights
