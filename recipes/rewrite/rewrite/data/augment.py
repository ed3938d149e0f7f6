"""Mixup and Gaussian noise on inputs, and the teacher that says what a block makes of them."""

import torch
from torch import Tensor

from ..graphs.graph import Block, Graph, Runner

#: The strengths of mixup and of the noise.
PRESETS = {
    "none": (0.0, 0.0),
    "gaussian": (0.0, 1.0),
    "mixup": (1.0, 0.0),
    "mixout": (1.6, 0.0),
    "mix_gaussian_large": (2.0, 1.0),
    "mix_gaussian_small": (1.6, 0.3),
}


class Augmentation:
    def __init__(self, preset: str, mixup: float | None, gaussian: float | None) -> None:
        self.mixup = PRESETS[preset][0] if mixup is None else mixup
        self.gaussian = PRESETS[preset][1] if gaussian is None else gaussian

    def __bool__(self) -> bool:
        return bool(self.mixup or self.gaussian)

    def __call__(self, batches: list[Tensor], deviations: Tensor) -> list[Tensor]:
        """Each of `batches` gets the same draws."""
        return self.noisy(self.mixed(batches), deviations)

    def mixed(self, batches: list[Tensor]) -> list[Tensor]:
        """A mixup above 1 goes beyond the two examples."""
        if not self.mixup or not batches:
            return batches
        count = len(batches[0])
        partners = torch.randperm(count)
        shares = 0.5 + self.mixup * (torch.rand(count) - 0.5)
        return [torch.lerp(batch[partners], batch, shares.view(-1, *[1] * (batch.ndim - 1))) for batch in batches]

    def noisy(self, batches: list[Tensor], deviations: Tensor) -> list[Tensor]:
        if not self.gaussian:
            return batches
        noise = self.gaussian * deviations * torch.randn_like(batches[0])
        return [batch + noise for batch in batches]


class Teacher:
    def __init__(self, graph: Graph, block: Block) -> None:
        self.block = graph.extract(block)
        self.grid = graph.quantisation(block.input)
        self.runner = Runner(self.block, self.block.outputs)

    def __call__(self, inputs: Tensor) -> Tensor:
        """On the host, where the model's own runtime computes."""
        values = inputs.numpy()
        on_grid = values if self.grid is None else self.grid.to_float(self.grid.to_codes(values))
        return torch.from_numpy(self.runner({self.block.inputs[0]: on_grid})[0])
