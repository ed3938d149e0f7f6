"""Small torch modules that say what an operator of either format does. Channels come first in all of them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

Shape = tuple[int, ...]
Pads = tuple[tuple[int, int], ...]  # before and after, for each axis
_GENTLENESS = 0.25  # an update then moves a weight by about this share of lr, as a share of its size


class Unsupported(ValueError):
    """A module that cannot be written in a format."""


class DoesNotFit(ValueError):
    """A replacement that cannot be built for a block."""


class Window(NamedTuple):
    """How a kernel moves over the axes after the channels. A linear layer has none."""

    size: Shape = ()
    stride: Shape = ()
    dilation: Shape = ()
    pads: Pads = ()

    def spans(self) -> list[int]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilation, strict=True)]

    def reaching(self, before: Shape, after: Shape, first: Sequence[int] | None = None) -> "Window":
        """With just the padding that gives the sides `after`. Of that, `first` comes first, or else the lesser half."""
        axes = zip(before, after, self.stride, self.spans(), strict=True)
        totals = [max(0, (new - 1) * stride + span - old) for old, new, stride, span in axes]
        first = [total // 2 for total in totals] if first is None else first
        return self._replace(pads=tuple((one, max(0, total - one)) for one, total in zip(first, totals, strict=True)))

    def padded(self, values: Tensor, fill: float = 0.0) -> Tensor:
        return F.pad(values, [side for pair in reversed(self.pads) for side in pair], value=fill)


class Layer(nn.Module):
    """A convolution with any padding, or a linear layer.

    Weight and bias are each stored divided by a gain, which so scales their learning rate.
    """

    gains: Tensor

    def __init__(self, weight: Tensor, bias: Tensor | None, window: Window, groups: int = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight)
        self.bias = None if bias is None else nn.Parameter(bias)
        self.window = window
        self.groups = groups
        self.register_buffer("gains", torch.ones(2))

    def forward(self, values: Tensor) -> Tensor:
        weight = self.weight * self.gains[0]
        bias = None if self.bias is None else self.bias * self.gains[1]
        if not self.window.size:
            return F.linear(values, weight, bias)
        padding = [first for first, _ in self.window.pads]
        if any(first != last for first, last in self.window.pads):
            values = self.window.padded(values)
            padding = [0] * len(padding)
        convolve = F.conv1d if weight.ndim == 3 else F.conv2d
        return convolve(values, weight, bias, self.window.stride, padding, self.window.dilation, self.groups)

    @torch.no_grad()
    def take(self, weight: Tensor, bias: Tensor | None = None, output_size: float = 1.0) -> None:
        """Weights that are good already, so that training is to move them gently whatever their size."""
        sizes = torch.tensor([float(weight.square().mean().sqrt()), output_size])
        self.gains.copy_(_GENTLENESS * sizes.clamp(min=1e-12))
        self.weight.copy_(weight.reshape(self.weight.shape) / self.gains[0])
        if self.bias is not None and bias is not None:
            self.bias.copy_(bias / self.gains[1])


def window_of(module: Any) -> Window:
    """Of a layer or a pooling, be it one of these or torch's. Only the padding that comes first is to be relied on."""
    if isinstance(module, Layer | Pool):
        return module.window
    if isinstance(module, nn.Linear):
        return Window()
    if getattr(module, "padding_mode", "zeros") != "zeros":
        raise Unsupported(f"padding_mode='{module.padding_mode}'")
    axes = 1 if "1d" in type(module).__name__ else 2

    def per_axis(value: Any) -> Shape:
        return (value,) * axes if isinstance(value, int) else tuple(value)

    window = Window(per_axis(module.kernel_size), per_axis(module.stride), per_axis(getattr(module, "dilation", 1)))
    if module.padding == "same":
        return window._replace(pads=tuple(((span - 1) // 2, span // 2) for span in window.spans()))
    padding = per_axis(0 if module.padding == "valid" else module.padding)
    return window._replace(pads=tuple((side, side) for side in padding))


class Pool(nn.Module):
    def __init__(self, kind: str, window: Window) -> None:
        super().__init__()
        self.kind = kind  # max or avg
        self.window = window

    def forward(self, values: Tensor) -> Tensor:
        window = self.window
        pool = getattr(F, f"{self.kind}_pool{values.ndim - 2}d")
        if any(first for first, _ in window.pads):
            return pool(window.padded(values, -torch.inf), window.size, window.stride)
        return pool(values, window.size, window.stride, ceil_mode=any(last for _, last in window.pads))


class Affine(nn.Module):
    """A factor and a shift for each channel: what a batch norm comes to, once it is trained."""

    def __init__(self, factor: Tensor, shift: Tensor) -> None:
        super().__init__()
        self.factor = nn.Buffer(factor.detach())
        self.shift = nn.Buffer(shift.detach())

    @classmethod
    def of(cls, norm: Any) -> "Affine":
        if isinstance(norm, Affine):
            return norm
        if norm.running_var is None:
            raise Unsupported("a batch norm without running statistics")
        factor = (norm.running_var + norm.eps).rsqrt() * (norm.weight if norm.affine else 1)
        return cls(factor, (norm.bias if norm.affine else 0) - factor * norm.running_mean)

    def forward(self, values: Tensor) -> Tensor:
        return torch.addcmul(
            per_channel(self.shift, values.ndim - 1), values, per_channel(self.factor, values.ndim - 1)
        )


def per_channel(values: Tensor, axes: int) -> Tensor:
    return values.view(-1, *[1] * (axes - 1))


class Permute(nn.Module):
    def __init__(self, order: Sequence[int]) -> None:
        super().__init__()
        self.order = tuple(order)

    def forward(self, values: Tensor) -> Tensor:
        return values.permute(self.order)


def with_channels_last(module: nn.Module, axes_in: int, axes_out: int) -> nn.Module:
    """`module`, for tensors of so many axes whose channels are the last. It copies nothing."""
    to_first = [0, axes_in - 1, *range(1, axes_in - 1)]
    to_last = [0, *range(2, axes_out), 1]
    return nn.Sequential(Permute(to_first), module, Permute(to_last))


class Apply(nn.Module):
    """A function of several operands. Those that are None in `fixed` are given in the call."""

    def __init__(
        self, function: Callable[..., Tensor], fixed: Sequence[np.ndarray | None] = (None,), then: Any = None
    ) -> None:
        super().__init__()
        self.function = function
        self.count = len(fixed)
        self.then = then or nn.Identity()
        for place, values in enumerate(fixed):
            self.register_buffer(f"fixed{place}", None if values is None else torch.tensor(values).float())

    def forward(self, *operands: Tensor) -> Tensor:
        given = iter(operands)
        fixed = (getattr(self, f"fixed{place}") for place in range(self.count))
        return self.then(self.function(*(next(given) if each is None else each for each in fixed)))


def reshape_to(shape: Shape) -> nn.Module:
    return Apply(lambda values: values.reshape(-1, *shape))


def concatenation(axis: int, count: int, then: Any = None) -> nn.Module:
    return Apply(lambda *parts: torch.cat(parts, axis), [None] * count, then)


class Saturate(nn.Hardtanh):
    """The ends of an int8 tensor's range. Its rounding is left out: that is noise, which nothing can learn."""

    def __init__(self, ends: Sequence[float]) -> None:
        super().__init__(ends[0], ends[1])
