"""An exponential moving average of the trainable weights."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from auricle.training.update_hook import UpdateHook


class WeightAverage(UpdateHook):
    """With `warm_up`, the decay after n updates is at most (1 + n) / (10 + n), so a short run forgets its start."""

    def __init__(self, modules: nn.Module, decay: float, warm_up: bool = True) -> None:
        self.decay = decay
        self.warm_up = warm_up
        self.weights = {name: weight for name, weight in modules.named_parameters() if weight.requires_grad}
        self.updates = 0
        self.means = {name: weight.detach().clone() for name, weight in self.weights.items()}

    @torch.no_grad()
    def restart(self) -> None:
        """Begin again from the present weights."""
        self.updates = 0
        for name, mean in self.means.items():
            mean.copy_(self.weights[name])

    def twin(self, module: nn.Module) -> nn.Module:
        """A module that always has the averaged weights, and shares all else with that one. It does not learn."""
        shared: dict[int, object] = {id(each): each for each in (*module.parameters(), *module.buffers())}
        shared |= {id(self.weights[name]): nn.Parameter(mean, requires_grad=False) for name, mean in self.means.items()}
        return copy.deepcopy(module, shared).eval()

    def after_update(self, step: int) -> None:
        self.update()

    @torch.no_grad()
    def update(self) -> None:
        self.updates += 1
        decay = min(self.decay, (1 + self.updates) / (10 + self.updates)) if self.warm_up else self.decay
        torch._foreach_lerp_(list(self.means.values()), list(self.weights.values()), 1 - decay)

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """The modules have the averaged weights inside this block."""
        self._exchange()
        try:
            yield
        finally:
            self._exchange()

    @torch.no_grad()
    def _exchange(self) -> None:
        for name, weight in self.weights.items():
            held = weight.clone()
            weight.copy_(self.means[name])
            self.means[name].copy_(held)

    def state_dict(self) -> dict[str, Tensor]:
        return {"updates": torch.tensor(self.updates), **self.means}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.updates = int(state["updates"])
        for name, mean in self.means.items():
            mean.copy_(state[name])
