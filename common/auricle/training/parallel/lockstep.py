"""Keeping ranks in step through sharded layers, whatever each of them has to compute.

FSDP2 fetches a layer's weights from all ranks of a node, so all must ask for the same layers in the same order.
But one drops a layer, one has no micro-batch, and one writes a longer answer. So they go through a stack of layers
in *sweeps*, first to last, on which they agree beforehand. A rank pays an empty visit to a layer that it does not need.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from auricle.nn.functional import VISIT, overriding
from auricle.training.parallel.ranks import Ranks


class Unit(nn.Module):
    """What FSDP2 wraps: some weights, and a `forward` in which any `work` may use them.

    `work` takes a token and gives one back with its result. The token passes through each visit and into the loss,
    so each has a backward pass, empty ones too.
    """

    def __init__(self, owner: nn.Module, weights: set[nn.Parameter], used: set[tuple[int, str]]) -> None:
        super().__init__()
        self.owner = owner
        self.used = used
        self.trained = [
            (module, name)
            for module in owner.modules()
            for name, weight in module.named_parameters(recurse=False)
            if weight in weights and weight.requires_grad
        ]

    def forward(self, token: Tensor, work: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> tuple:
        token = token.clone()
        if token.requires_grad:  # the oldest step of this visit, and so the last of its backward pass
            token.register_hook(self._complete_gradients)
        return work(token.clone(), *arguments, **keywords)

    def _complete_gradients(self, _: Tensor) -> None:
        """All ranks must reduce the same weights' gradients, so those that this one left unused get zeros."""
        weights = [((id(module), name), getattr(module, name)) for module, name in self.trained]
        self.used.update(place for place, weight in weights if weight.grad is not None)
        for unused in {weight for _, weight in weights if weight.grad is None}:
            unused.grad = torch.zeros_like(unused)


class Lockstep:
    def __init__(self, stacks: Sequence[Sequence[Unit]], ranks: Ranks) -> None:
        self.stacks = stacks
        self.ranks = ranks
        self.unreduced: set[int] = set()  # stacks with gradients that other nodes have not had yet
        self._stack: int | None = None  # of the present sweep

    def run(self, token: Tensor, work: Callable[[], Any], last: bool) -> tuple[Tensor, Any]:
        """One pass of this rank, and then the sweeps that the others still need."""
        self._token = token
        self._in_layer = False
        self._learnt = set[int]()
        self._stack = None
        self._next = 0
        self._learns = False
        with ExitStack() as undo:
            for stack, units in enumerate(self.stacks):
                for place, unit in enumerate(units):
                    visit = partial(self._visit, stack, place)
                    own = {VISIT: visit, "forward": partial(visit, unit.owner.forward)}
                    undo.enter_context(overriding(unit.owner, **own))
            result = work()
        self._begin_sweep(None, learns=False)
        if last:  # nodes exchange gradients only in this pass
            for stack in sorted(self.unreduced - self._learnt):
                self._stack = stack
                self._next = 0
                self._learns = True
                self._skip_to(len(self.stacks[stack]))
        self.unreduced = set() if last else self.unreduced | self._learnt
        return self._token.clone(), result  # a new tensor, so that every rank's backward pass begins alike

    def _visit(self, stack: int, place: int, work: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        if self._in_layer:
            return work(*arguments, **keywords)
        learns = torch.is_grad_enabled()
        if stack != self._stack or place < self._next or (learns and not self._learns):
            self._begin_sweep(stack, learns)
        self._skip_to(place)

        def own_work(token: Tensor, /, *arguments: Any, **keywords: Any) -> tuple[Tensor, Any]:
            with torch.set_grad_enabled(learns):  # the sweep may have gradients for another rank's sake
                return token, work(*arguments, **keywords)

        return self._enter(own_work, *arguments, **keywords)

    def _begin_sweep(self, wanted: int | None, learns: bool) -> None:
        """Go along with the others until it is the turn of the stack `wanted`, or for None until all have ended."""
        while True:
            if self._stack is not None:
                self._skip_to(len(self.stacks[self._stack]))
            asks = [stack == wanted for stack in range(len(self.stacks))]
            votes = self.ranks.any(*asks, *(asked and learns for asked in asks), in_update=True)
            self._stack = votes.index(True) if any(votes) else None
            self._next = 0
            self._learns = self._stack is not None and votes[len(asks) + self._stack]
            if self._stack is not None and self._learns:
                self._learnt.add(self._stack)
            if self._stack == wanted:
                return

    def _skip_to(self, place: int) -> None:
        while self._next < place:
            self._enter(lambda token: (token, None))

    def _enter(self, work: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        assert self._stack is not None
        unit = self.stacks[self._stack][self._next]
        self._in_layer = True
        with torch.set_grad_enabled(self._learns):
            token, result = unit(self._token, work, *arguments, **keywords)
        self._token = token if self._learns else self._token
        self._next = self._next + 1
        self._in_layer = False
        return result
