"""Parts of a model in torch, so that gradients can pass through them. Each operator is first held to the runtime."""

import copy
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from ..students.layers import DoesNotFit, Saturate
from .graph import Block, Graph, Runner, Tensors

_TOLERANCE = 1e-3  # as a share of the output's mean size. int8 may be off by one step more.


@lru_cache(maxsize=2)
@torch.no_grad()
def torch_operators(graph: Graph) -> dict[int, nn.Module]:
    """By node: those that have a module which computes the same. Their weights are frozen."""
    indices = [
        index
        for index, node in enumerate(graph.nodes)
        if len(node.outputs) == 1 and graph.holds_activations(node.outputs[0]) and graph.operands(index)
    ]
    names = list({name: None for n in indices for name in (*graph.operands(n), *graph.nodes[n].outputs)})
    values = dict(zip(names, map(torch.tensor, Runner(graph, names)(_random_inputs(graph))), strict=True))
    operators = {}
    for index in indices:
        (output,) = graph.nodes[index].outputs
        try:
            module = graph.to_torch(index).requires_grad_(False).eval()
            found = module(*(values[name] for name in graph.operands(index)))
        except Exception:  # an unknown operator, or an unusual form of a known one: either way there is no copy
            continue
        step = float(grid.scale) if (grid := graph.quantisation(output)) else 0.0
        expected = values[output]
        if (
            found.shape == expected.shape
            and (found - expected).abs().mean() <= _TOLERANCE * expected.abs().mean() + step
        ):
            operators[index] = module
    return operators


def _random_inputs(graph: Graph) -> Tensors:
    rng = np.random.default_rng(0)
    inputs = {}
    for name in graph.inputs:
        low, high = grid.ends() if (grid := graph.grid_of_codes(name)) else (0, 1)
        inputs[name] = rng.uniform(low, high, (2, *graph.shapes[name])).astype(np.float32)
    return inputs


def kinds_without_copy(graph: Graph, indices: Iterable[int]) -> str:
    lacking = (n for n in indices if n not in torch_operators(graph) and graph.operands(n))
    kinds = [graph.nodes[n].kind for n in lacking if graph.holds_activations(graph.nodes[n].outputs[0])]
    return ", ".join(dict.fromkeys(kinds))


class BlockCopy(nn.Module):
    """A block in floats, with weights of its own."""

    def __init__(self, graph: Graph, block: Block) -> None:
        super().__init__()
        known = torch_operators(graph)
        self.block = block
        self.operators = nn.ModuleList()
        self.wiring: list[tuple[list[str], str]] = []
        made = {block.input}
        for index in block.nodes:
            if index in known and made.issuperset(graph.operands(index)):
                self.operators.append(copy.deepcopy(known[index]))
                self.wiring.append((graph.operands(index), graph.nodes[index].outputs[0]))
                made.add(graph.nodes[index].outputs[0])
        if block.output not in made:
            raise DoesNotFit(f"it has no copy in torch of {kinds_without_copy(graph, block.nodes) or 'some operator'}")
        for parent in list(self.modules()):
            for name, child in parent.named_children():
                if isinstance(child, Saturate):  # a student finds its own ranges
                    setattr(parent, name, nn.ReLU() if child.min_val == 0 else nn.Identity())
        for parent in self.modules():
            if isinstance(parent, nn.Sequential) and [type(each) for each in parent] == [nn.ReLU, nn.ReLU]:
                parent[1] = nn.Identity()

    def forward(self, values: Tensor) -> Tensor:
        tensors = {self.block.input: values}
        for module, (operands, output) in zip(self.operators, self.wiring, strict=True):
            tensors[output] = module(*(tensors[name] for name in operands))
        return tensors[self.block.output]
