"""The low-rank replacement: a copy of the block with each layer split in two, started from the original's weights."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..graphs.graph import Block, Graph
from ..graphs.torch_copy import BlockCopy
from ..students.layers import DoesNotFit, Layer
from ..students.student import Student
from .factors import Factors, Moments, solve

MAX_FAN_IN = 8192  # inputs to one output; their covariance takes 512 MB


@dataclass(frozen=True)
class LowRank:
    """Each layer keeps about `cost_share` of its operations. Large ranks are multiples of `multiple`."""

    split: str
    cost_share: float
    multiple: int = 4

    def of(self, graph: Graph, block: Block) -> nn.Module:
        module = BlockCopy(graph, block)
        if not (places := _whole_layers(module)):
            raise DoesNotFit("it has no layer to split: depthwise and grouped convolutions stay as they are")
        for parent, name, layer in places:
            if layer.weight[0].numel() > MAX_FAN_IN:
                raise DoesNotFit(f"one of its layers has over {MAX_FAN_IN:,} inputs to each output")
            setattr(parent, name, Factors(*self._choose(layer), layer.weight.shape, layer.window))
        return module

    def _choose(self, layer: Layer) -> tuple[str, int]:
        """The split and its rank. A kernel that is too small for the split has its channels split instead."""
        outputs, inputs, *size = layer.weight.shape
        allowed = self.cost_share * layer.weight.numel()
        if self.split == "depthwise" and (area := math.prod(size)) > 1:
            return "depthwise", min(area, max(1, round(allowed / (inputs * (area + outputs)))))
        if self.split in ("spatial", "auto") and len(size) == 2 and min(size) > 1:
            split = "spatial"
            most = min(inputs * size[0], outputs * size[1])
            rank = allowed / (inputs * size[0] * layer.window.stride[1] + outputs * size[1])
        else:
            split = "channels"
            most = min(inputs * math.prod(size), outputs)
            rank = allowed / (inputs * math.prod(size) + outputs)
        multiple = self.multiple
        while multiple > max(1, rank / 2):
            multiple //= 2
        return split, min(most, max(1, multiple * round(rank / multiple)))


def _whole_layers(module: nn.Module) -> list[tuple[nn.Module, str, Layer]]:
    """Each with its parent and its name there, in the order that they run in."""
    return [
        (module.get_submodule(path.rpartition(".")[0]), path.rpartition(".")[2], layer)
        for path, layer in module.named_modules()
        if isinstance(layer, Layer) and layer.groups == 1
    ]


def factors_in(module: nn.Module) -> list[Any]:
    return [each for each in module.modules() if isinstance(each, Factors)]


class Start:
    """What a block's layers see, from which any low-rank student of that block gets its first weights."""

    def __init__(self, graph: Graph, block: Block) -> None:
        self.copy = BlockCopy(graph, block)
        self.moments = [Moments(layer) for _, _, layer in _whole_layers(self.copy)]
        for moments in self.moments:
            moments.layer.register_forward_pre_hook(lambda _, given, moments=moments: moments.add(given[0]))

    @torch.no_grad()
    def watch(self, batches: Iterable[np.ndarray]) -> "Start":
        """These are inputs of the block."""
        for batch in batches:
            self.copy(torch.tensor(batch))
        return self

    def weights_for(self, student: Student) -> dict[str, Tensor]:
        """A state for the student to load."""
        started = student.frozen()
        for factors, moments in zip(factors_in(started), self.moments, strict=True):
            first, second, bias, size = solve(factors.split, factors.rank, moments.layer, *moments.result())
            factors.first.layer.take(first)
            factors.second.layer.take(second, bias, size)
        started.restart_structures()
        return started.state_dict()
