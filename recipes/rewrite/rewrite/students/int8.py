"""int8: what codes mean, and their rounding as training simulates it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .layers import per_channel
from .structure import straight_through

_MOMENTUM = 0.05


class Grid(NamedTuple):
    scale: np.ndarray
    zero: np.ndarray  # the code that means zero, in the codes' type

    def to_float(self, codes: np.ndarray) -> np.ndarray:
        return (codes.astype(np.float32) - self.zero) * self.scale

    def to_codes(self, values: np.ndarray) -> np.ndarray:
        limits = np.iinfo(self.zero.dtype)
        return (np.rint(values / self.scale) + self.zero).clip(limits.min, limits.max).astype(self.zero.dtype)

    def ends(self) -> list[float]:
        """If the lower is zero, the grid does a ReLU's work."""
        limits = np.iinfo(self.zero.dtype)
        return self.to_float(np.array([limits.min, limits.max])).tolist()


def grid_between(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """The scale, and the code that means zero."""
    low = low.clamp(max=0)
    high = high.clamp(min=0)
    scale = ((high - low) / 255).clamp(min=1e-8)
    return scale, (-low / scale).round() - 128


def as_grid(scale: Tensor, zero: Tensor) -> Grid:
    return Grid(scale.numpy(), zero.to(torch.int8).numpy())


class Quantiser(nn.Module):
    """Affine int8 activations. Like batch norm, it trains on each micro-batch's range, and keeps a running one."""

    running_range: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("running_range", torch.tensor([0.0, 0.0, 0.0]))  # low, high, and their weight so far
        self.watches = True
        self.active = False

    def forward(self, values: Tensor) -> Tensor:
        seen = None
        if self.training and self.watches:
            ends = values.detach().float()
            seen = torch.stack([ends.amin(), ends.amax(), values.new_ones((), dtype=torch.float32)])
            self.running_range.lerp_(seen, _MOMENTUM)
        if not self.active:
            return values
        scale, zero = self.grid(seen)
        return straight_through(((values.detach() / scale).round() + zero).clamp(-128, 127).sub(zero) * scale, values)

    def grid(self, seen: Tensor | None = None) -> tuple[Tensor, Tensor]:
        low, high, weight = self.running_range if seen is None else seen
        high = torch.where(weight > 0, high / weight.clamp(min=1e-9), 1.0)  # before any update, any sane range will do
        return grid_between(low / weight.clamp(min=1e-9), high)


def weight_codes(weight: Tensor, largest_code: int, one_scale: bool) -> tuple[Tensor, Tensor]:
    """Symmetric codes, so that zeros stay zeros, and a scale for each output channel."""
    peaks = weight.detach().abs().flatten(1).amax(1).clamp(min=1e-8)
    scales = (peaks.max().expand_as(peaks) if one_scale else peaks) / largest_code
    return (weight.detach() / per_channel(scales, weight.ndim)).round(), scales


def bias_codes(bias: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return np.rint(bias.astype(np.float64) / scales).clip(-(2**31) + 1, 2**31 - 1).astype(np.int32)
