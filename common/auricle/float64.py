"""Computing in float64, which an Apple GPU lacks. There the CPU does that part."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn


def float64_device(device: torch.device) -> torch.device:
    """Where tensors in float64 lie, for a model on `device`: there too, or for an Apple GPU on the CPU."""
    return torch.device("cpu") if device.type == "mps" else device


def to_float64(tensor: Tensor) -> Tensor:
    """The tensor in float64, on its `float64_device`."""
    return tensor.to(float64_device(tensor.device)).double()


class WithFloat64Buffers(nn.Module):
    """A module whose buffers in float64 go to the `float64_device` when it is moved."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        target = fn(torch.empty(0)).device
        if float64_device(target) == target:
            return super()._apply(fn, recurse)
        return super()._apply(lambda tensor: tensor if tensor.dtype == torch.float64 else fn(tensor), recurse)
