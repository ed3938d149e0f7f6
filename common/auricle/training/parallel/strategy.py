"""How ranks share the work. The loop knows only `Parallel`, which is one rank or DDP. `sharded.py` has FSDP2."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from auricle.training.parallel.ranks import Ranks

T = TypeVar("T")
#: A forward pass that ends in a loss. On a rank that has no micro-batch, it does nothing and gives None.
Forward = Callable[[], Tensor | None]


class Parallel:
    """Every rank holds the whole model. All ranks call each method together, also those with no micro-batch."""

    is_sharded = False

    def __init__(self, modules: nn.Module, ranks: Ranks) -> None:
        self.modules = modules
        self.ranks = ranks
        self._objective: nn.Module = _Objective(modules, ranks.device)

    def connect(self) -> None:
        """Join the other ranks. Call it after any trial pass: DDP would count that as part of the first update."""
        if self.ranks.count > 1:
            # Unused parameters are what layer drop leaves. Buffers are averaged once per update instead.
            known = inspect.signature(DistributedDataParallel).parameters
            sync_buffers = "forward_sync_buffers" if "forward_sync_buffers" in known else "broadcast_buffers"
            options: dict[str, Any] = {"find_unused_parameters": True, sync_buffers: False}
            self._objective = DistributedDataParallel(self._objective, **options)

    def backward(self, forward: Forward, scale: Callable[[Tensor], Tensor], last: bool) -> None:
        """Add a pass to the gradients. After an update's `last` one, they are the mean over the ranks."""
        objective = self._objective
        with objective.no_sync() if isinstance(objective, DistributedDataParallel) and not last else nullcontext():
            scale(objective(forward)).backward()

    def gradients(self, parameters: list[Tensor]) -> list[Tensor]:
        """This rank's part of them. A weight that no micro-batch used has none, so the optimizer leaves it alone."""
        return [parameter.grad for parameter in parameters if parameter.grad is not None]

    def norm(self, gradients: list[Tensor]) -> Tensor:
        """Of the whole gradient, given this rank's part."""
        return nn.utils.get_total_norm(gradients)

    def zero_grad(self) -> None:
        self._objective.zero_grad()

    def infer(self, work: Callable[[], T]) -> T:
        """A pass with no gradients."""
        return work()

    @contextmanager
    def whole_on_main(self, device: torch.device) -> Iterator[None]:
        """In this block the main rank may use the modules alone. Weights that must be fetched go to `device`."""
        yield


class _Objective(nn.Module):
    """The modules as DDP wants them: one forward pass that ends in the loss.

    Every pass uses the anchor, so a rank that has no micro-batch still runs a backward pass, and with it
    joins the reduction.
    """

    def __init__(self, modules: nn.Module, device: torch.device) -> None:
        super().__init__()
        self.parts = modules
        self.anchor = nn.Parameter(torch.zeros((), device=device))
        self.unused = nn.Parameter(torch.zeros((), device=device))  # DDP warns when a pass leaves none unused

    def forward(self, compute: Forward) -> Tensor:
        total = compute()
        return self.anchor * 0 if total is None else total + self.anchor * 0
