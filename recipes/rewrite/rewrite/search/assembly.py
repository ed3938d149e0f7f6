"""Several students inside a torch copy of the model, so that they learn together from its outputs."""

import copy
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from auricle.nn import to_device

from ..graphs.graph import Block, Graph, Runner, Tensors
from ..graphs.torch_copy import kinds_without_copy, torch_operators
from ..students.student import Student


class Assembly:
    """Whatever it does not compute, it takes from the real model. So where an operator has no copy, the students
    before it answer only for their own outputs, and those after it start from the real model's tensors.

    Unless they are `together`, that is so for all.
    """

    def __init__(
        self, source: Graph, teacher: Graph, students: Mapping[Block, Student], together: bool, device: torch.device
    ) -> None:
        self.device = device
        self.together = together
        self.channels_last = source.channels_last
        self.program: list[tuple[Callable[..., Tensor], list[str], str]] = []
        ending_at = {block.nodes[-1]: block for block in students}
        replaced = {index for block in students for index in block.nodes}
        made: set[str] = set()
        blocked = []
        for index, node in enumerate(source.nodes):
            if block := ending_at.get(index):
                self.program.append((students[block], [block.input], block.output))
                made.add(block.output)
            elif together and index not in replaced and not made.isdisjoint(source.operands(index)):
                if (module := torch_operators(source).get(index)) is None:
                    blocked.append(index)
                    continue
                self.program.append((copy.deepcopy(module).to(device), source.operands(index), node.outputs[0]))
                made.add(node.outputs[0])

        self.scores = [name for name in source.scores() if name in made]
        self.obstacles = "" if self.scores else kinds_without_copy(source, blocked)
        self.block_outputs = [block.output for block in students]
        self.targets = list(dict.fromkeys([*self.scores, *self.block_outputs]))
        self.given = self._prune(made)
        is_one = teacher is source
        self._teacher = Runner(teacher, [*self.targets, *(self.given if is_one else [])])
        self._source = None if is_one else Runner(source, self.given)

    def _prune(self, made: set[str]) -> list[str]:
        """Drops what no target depends on, and returns the tensors that must be given."""
        needed = dict.fromkeys(self.targets)
        for step in self.program[::-1]:
            if step[2] in needed:
                needed |= dict.fromkeys(step[1])
            else:
                self.program.remove(step)
        read = {name for _, operands, _ in self.program for name in operands}
        return [name for name in needed if name in read and (name not in made or not self.together)]

    def __call__(self, examples: Tensors) -> dict[str, Tensor]:
        """For each target, the mean squared error as a share of its variance."""
        real = self._teacher(examples) + (self._source(examples) if self._source else [])
        tensors = [to_device(torch.from_numpy(values), self.device) for values in real]
        count = len(self.targets)
        given = dict(zip(self.given, tensors[count:], strict=True))
        made = dict[str, Tensor]()
        for module, operands, output in self.program:
            made[output] = module(*(self._laid_out(given[name] if name in given else made[name]) for name in operands))
        errors = {}
        for name, target in zip(self.targets, tensors, strict=False):
            variance = (target.square().mean() - target.mean().square()).clamp(min=1e-12)
            errors[name] = torch.nn.functional.mse_loss(made[name].float(), target) / variance
        return errors

    def _laid_out(self, values: Tensor) -> Tensor:
        """Convolutions and pooling are faster with the channels last in memory, whatever the order of the axes."""
        is_ready = self.channels_last or values.ndim != 4
        return values if is_ready else values.contiguous(memory_format=torch.channels_last)
