"""Structures that weights are held to. Each is applied in every forward pass, and gradients go straight through."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import auricle


class Structure(nn.Module):
    """Plain weights, [outputs, inputs, ...]."""

    shares_values = False  # then no channel may be scaled on its own
    progress = 1.0  # through the training in floats

    def begin(self, weight: Tensor) -> None:
        """Called once, with the layer's first weights."""

    def forward(self, weight: Tensor) -> Tensor:
        return weight

    def holds_for(self, weight: np.ndarray) -> bool:
        return True


class GroupSparsity(Structure):
    """Of every `group` neighbouring weights along the input channels, the `zeros` smallest are zero."""

    def __init__(self, zeros: int, group: int) -> None:
        super().__init__()
        if zeros >= group:
            raise auricle.InputError("sparsity_zeros must be less than sparsity_group. Lower it.")
        self.zeros = zeros
        self.group = group

    def forward(self, weight: Tensor) -> Tensor:
        groups = self._groups(weight.detach().abs())
        kept = torch.ones_like(groups).scatter(-1, groups.argsort(dim=-1, stable=True)[..., : self.zeros], 0)
        return straight_through(weight * kept.flatten(-2)[..., : weight.shape[1]].movedim(-1, 1), weight)

    def holds_for(self, weight: np.ndarray) -> bool:
        return bool(((self._groups(torch.tensor(weight)) == 0).sum(-1) >= self.zeros).all())

    def _groups(self, weight: Tensor) -> Tensor:
        return F.pad(weight.movedim(1, -1), (0, -weight.shape[1] % self.group)).unflatten(-1, (-1, self.group))


class UnstructuredSparsity(Structure):
    """The smallest weights are zero. Their share moves from `first` to `last` along a cubic."""

    def __init__(self, first: float, last: float) -> None:
        super().__init__()
        self.first = first
        self.last = last

    def forward(self, weight: Tensor) -> Tensor:
        smallest = weight.detach().abs().flatten().argsort(stable=True)[: self._zeros(weight.numel())]
        return straight_through(weight.flatten().index_fill(0, smallest, 0).view_as(weight), weight)

    def holds_for(self, weight: np.ndarray) -> bool:
        return bool((weight == 0).sum() >= self._zeros(weight.size))

    def _zeros(self, weights: int) -> int:
        return round(weights * (self.last + (self.first - self.last) * (1 - self.progress) ** 3))


class Clustering(Structure):
    """Each weight takes the nearest of a few trainable values."""

    shares_values = True

    def __init__(self, clusters: int) -> None:
        super().__init__()
        self.values = nn.Parameter(torch.zeros(clusters))

    @torch.no_grad()
    def begin(self, weight: Tensor) -> None:
        self.values.copy_(torch.linspace(float(weight.min()), float(weight.max()), len(self.values)))

    def forward(self, weight: Tensor) -> Tensor:
        values = self.values.sort().values
        nearest = torch.bucketize(weight.detach().flatten(), (values[1:] + values[:-1]).detach() / 2)
        return values.index_select(0, nearest).view_as(weight) + (weight - weight.detach())

    def holds_for(self, weight: np.ndarray) -> bool:
        return len(np.unique(weight)) <= len(self.values)


def straight_through(value: Tensor, source: Tensor) -> Tensor:
    """Exactly `value`, with the gradient of `source`."""
    return value.detach() + (source - source.detach())
