"""A student's layer: in training, with its structure and its rounding, and as the plain numbers of an export."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from .int8 import Quantiser, weight_codes
from .layers import Affine, Layer, per_channel
from .structure import Structure, straight_through


class Weights(NamedTuple):
    """`kernel` is [outputs, inputs, ...]. With `scales`, one for each output, it holds int8 codes."""

    kernel: np.ndarray
    bias: np.ndarray
    scales: np.ndarray | None = None


class Constrained(nn.Module):
    """A linear or convolutional layer whose weights have a structure, and perhaps are int8 like its input."""

    def __init__(self, layer: Any, structure: Structure, largest_code: int, one_scale: bool) -> None:
        super().__init__()
        self.layer = layer
        self.structure = structure
        self.largest_code = largest_code
        self.quantiser = Quantiser()
        self.one_scale = one_scale or structure.shares_values
        structure.begin(layer.weight)

    def forward(self, values: Tensor) -> Tensor:
        weight = self.structure(self.layer.weight)
        if self.quantiser.active:
            codes, scales = weight_codes(weight, self.largest_code, self.one_scale)
            weight = straight_through(codes * per_channel(scales, weight.ndim), weight)
        return functional_call(self.layer, {"weight": weight}, self.quantiser(values))

    def can_fold(self, norm: Affine, int8: bool) -> bool:
        """Shared values stay shared only if the norm can go into the scales of int8."""
        return not self.structure.shares_values or (int8 and bool((norm.factor > 0).all()))

    @torch.no_grad()
    def weights(self, norm: Affine | None, int8: bool) -> Weights:
        """With the norm that follows folded in."""
        weight = self.structure(self.layer.weight)
        factor = torch.ones(len(weight))
        bias = torch.zeros(len(weight)) if self.layer.bias is None else self.layer.bias.detach()
        if isinstance(self.layer, Layer):
            factor = factor * self.layer.gains[0]
            bias = bias * self.layer.gains[1]
        if norm is not None:
            factor = factor * norm.factor
            bias = bias * norm.factor + norm.shift
        if not int8:
            return Weights((weight * per_channel(factor, weight.ndim)).numpy(), bias.numpy())
        codes, scales = weight_codes(weight, self.largest_code, self.one_scale)
        codes = (codes * per_channel(factor.sign(), weight.ndim)).to(torch.int8)
        return Weights(codes.numpy(), bias.numpy(), (scales * factor.abs().clamp(min=1e-8)).numpy())
