"""Splitting a layer into two thinner ones that give nearly the same outputs on real inputs, in closed form.

Each split chooses what the first factor passes on. The second is then the least-squares fit to the layer's outputs.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..students.layers import Layer, Window

_RIDGE = 1e-3  # of the mean variance: directions that the sample lacks still count a little
_PATCHES_PER_EXAMPLE = 64


class Moments:
    """The mean and covariance of the patches that a layer's kernel sees."""

    def __init__(self, layer: Layer) -> None:
        self.layer = layer
        width = layer.weight[0].numel()
        self.count = 0
        self.sum = torch.zeros(width).double()
        self.products = torch.zeros(width, width).double()
        self.origin: Tensor | None = None  # near the mean, so that float32 does not lose the variance
        self.generator = torch.Generator().manual_seed(0)

    def add(self, values: Tensor) -> None:
        patches = self._patches(values)
        self.origin = patches.mean(0) if self.origin is None else self.origin
        patches = patches - self.origin
        self.count += len(patches)
        self.sum += patches.sum(0)
        self.products += patches.T @ patches

    def result(self) -> tuple[Tensor, Tensor]:
        assert self.origin is not None
        mean = self.sum / self.count
        covariance = self.products / self.count - torch.outer(mean, mean)
        covariance.diagonal().add_(_RIDGE * covariance.diagonal().mean() + 1e-12)
        return mean + self.origin, covariance

    def _patches(self, values: Tensor) -> Tensor:
        window = self.layer.window
        most = _PATCHES_PER_EXAMPLE * len(values)
        if not window.size:
            rows = values.reshape(-1, values.shape[-1])
            return rows[torch.randperm(len(rows), generator=self.generator)[:most]]
        values = window.padded(values)
        for axis, (span, stride, dilation) in enumerate(zip(window.spans(), *window[1:3], strict=True), 2):
            values = values.unfold(axis, span, stride)[..., ::dilation]
        values = values.movedim(1, 1 + len(window.size))  # [examples, places..., channels, kernel...]
        places = values.shape[: 1 + len(window.size)]
        chosen = torch.randperm(math.prod(places), generator=self.generator)[:most]
        return values[torch.unravel_index(chosen, places)].flatten(1)


class Factors(nn.Module):
    """Stands for a layer of that kernel and window. The rank is the channels between the two, or their multiple."""

    def __init__(self, split: str, rank: int, kernel: torch.Size, window: Window) -> None:
        super().__init__()
        self.split = split
        self.rank = rank
        (outputs, inputs, *size) = kernel
        ones = (1,) * len(size)
        point = Window(ones, ones, ones, ((0, 0),) * len(size))
        if split == "spatial":
            down = _along(window, 0)
            across = _along(window, 1)
            shapes = [((rank, inputs), down, 1), ((outputs, rank), across, 1)]
        elif split == "depthwise":
            shapes = [((rank * inputs, 1), window, rank * inputs), ((outputs, rank * inputs), point, 1)]
        else:
            shapes = [((rank, inputs), window, 1), ((outputs, rank), point, 1)]
        self.first, self.second = (
            Layer(torch.zeros(*channels, *moving.size), bias, moving, groups)
            for (channels, moving, groups), bias in zip(shapes, (None, torch.zeros(outputs)), strict=True)
        )

    def forward(self, values: Tensor) -> Tensor:
        if self.split == "depthwise" and self.rank > 1:  # runtimes have fast kernels only for one filter a channel
            values = torch.cat([values] * self.rank, 1)
        return self.second(self.first(values))


def _along(window: Window, axis: int) -> Window:
    """The part of a window that moves along one of its two axes."""

    def only(values: tuple, neutral: object) -> tuple:
        return tuple(value if place == axis else neutral for place, value in enumerate(values))

    return Window(only(window.size, 1), only(window.stride, 1), only(window.dilation, 1), only(window.pads, (0, 0)))


@torch.no_grad()
def solve(
    split: str, rank: int, layer: Layer, mean: Tensor, covariance: Tensor
) -> tuple[Tensor, Tensor, Tensor, float]:
    """The two kernels, the bias, and the usual size of the outputs."""
    kernel = layer.weight.double()
    first, passed = _FIRST_FACTORS[split](kernel, covariance, rank)
    weight = kernel.flatten(1)
    seen = passed @ covariance
    gram = seen @ passed.T
    gram.diagonal().mul_(1 + 1e-6).add_(1e-30)
    second = torch.linalg.solve(gram, seen @ weight.T).T
    bias = (0 if layer.bias is None else layer.bias) + weight @ mean - second @ (passed @ mean)

    # Each inner channel gets a size halfway between the others' and its worth, which suits int8 and the optimizer.
    sizes = gram.diagonal().view(len(first), -1).mean(1).sqrt()
    second = second.view(len(second), len(first), -1)
    worth = (sizes * second.square().mean((0, 2)).sqrt()).clamp(min=1e-30)
    factors = (worth / worth.max()).clamp(min=1e-2).sqrt() / sizes
    output_size = ((weight @ covariance) * weight).sum(1).mean().sqrt()
    return first.flatten(1) * factors[:, None], second / factors[:, None], bias, float(output_size)


def _channels(kernel: Tensor, covariance: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """The principal components of the outputs (Zhang et al., 2015)."""
    weight = kernel.flatten(1)
    if len(weight) <= len(covariance):
        components = _leading(weight @ covariance @ weight.T, rank)
    else:  # the same from the inputs' side: for thousands of classes, that takes a second in place of minutes
        whitened = weight @ torch.linalg.cholesky(covariance)
        components = nn.functional.normalize(_leading(whitened.T @ whitened, rank) @ whitened.T)
    first = components @ weight
    return first, first


def _spatial(kernel: Tensor, covariance: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """A column of the kernel and then a row (Jaderberg et al., 2014), with the inputs whitened along each."""
    _, inputs, height, width = kernel.shape
    parts = covariance.view(inputs, height, width, inputs, height, width)
    of_columns = torch.einsum("cijdkj->cidk", parts).flatten(2).flatten(0, 1)
    of_rows = torch.einsum("cijcil->jl", parts)
    matrix = torch.einsum("ocij,jl->ciol", kernel, torch.linalg.cholesky(of_rows)).reshape(inputs * height, -1)
    first = _whitened_leading(matrix, of_columns, rank).view(rank, inputs, height)
    passed = torch.einsum("rci,jl->rjcil", first, torch.eye(width).double())
    return first, passed.reshape(rank * width, -1)


def _depthwise(kernel: Tensor, covariance: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """For each input channel, the few filters that its many kernels are nearly made of."""
    kernel = kernel.flatten(2)
    _, inputs, size = kernel.shape
    own = torch.einsum("cicj->cij", covariance.view(inputs, size, inputs, size))
    first = _whitened_leading(kernel.permute(1, 2, 0), own, rank).transpose(0, 1)  # [rank, inputs, size]
    passed = torch.einsum("rck,cd->rcdk", first, torch.eye(inputs).double())
    return first.reshape(rank * inputs, size), passed.reshape(rank * inputs, -1)


def _whitened_leading(matrix: Tensor, covariance: Tensor, rank: int) -> Tensor:
    """The filters that keep most of `x @ matrix`, where x has that covariance."""
    root = torch.linalg.cholesky(covariance)
    whitened = root.mT @ matrix
    return torch.linalg.solve_triangular(root, _leading(whitened @ whitened.mT, rank), upper=False, left=False)


def _leading(symmetric: Tensor, count: int) -> Tensor:
    """Its eigenvectors of the largest values, as rows."""
    return torch.linalg.eigh(symmetric).eigenvectors.flip(-1)[..., :count].mT


#: Each gives the first kernel, and the same as a matrix from a patch to all that the second factor reads.
_FIRST_FACTORS: dict[str, Callable[[Tensor, Tensor, int], tuple[Tensor, Tensor]]] = {
    "channels": _channels,
    "spatial": _spatial,
    "depthwise": _depthwise,
}
