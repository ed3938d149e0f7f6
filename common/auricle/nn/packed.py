"""Matrix products with weights that no longer change. On a CPU, oneDNN lays them out once, and not in each product."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from auricle import devices
from auricle.nn.int8 import has_int8

_USUAL_ROWS = 256
_NARROWEST = 512  # smaller weights stay in the cache anyway


class PackedProduct:
    """`F.linear` with this weight and bias, in `dtype`. It has no gradient."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        self._given = weight, bias, dtype
        self.dtype = dtype
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.detach().flatten(1).to(dtype), _USUAL_ROWS)
        self.bias = None if bias is None else bias.detach().to(dtype)

    def __call__(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x.to(self.dtype), self.weight, self.bias, "none", [], "")

    def __reduce__(self) -> tuple[type, tuple]:
        return PackedProduct, self._given  # oneDNN's layout does not pickle


def pack(layers: Iterable[Any], precision: str) -> list[Any]:
    """Have linear layers only infer, from a second copy of their weights. Returns those that gain, and so were changed.

    Deleting such a layer's `forward` undoes it.
    """
    is_native = precision == "fp32" or (precision == "bf16" and devices.has_fast_bf16(torch.device("cpu")))
    if not (is_native and has_int8() and torch.backends.mkldnn.is_available()):
        return []
    wide = [layer for layer in layers if layer.weight.is_cpu and min(layer.weight.shape[:2]) >= _NARROWEST]
    plain = [layer for layer in wide if "forward" not in vars(layer)]
    for layer in plain:
        layer.forward = PackedProduct(layer.weight, layer.bias, devices.DTYPES[precision])
    return plain
