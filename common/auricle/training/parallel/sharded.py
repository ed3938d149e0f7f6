"""`parallel: fsdp`: the ranks of a node share the weights, gradients and optimizer state. Nodes are replicas."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

from auricle.devices import DTYPES
from auricle.training.parallel.lockstep import Lockstep, Unit
from auricle.training.parallel.ranks import Ranks
from auricle.training.parallel.shards import is_sharded, own_part
from auricle.training.parallel.strategy import Forward, Parallel

log = logging.getLogger(__name__)

T = TypeVar("T")


class Sharded(Parallel):
    """The matrices of the layers in `stacks` are fetched a layer at a time, and the other weights once for a pass.

    The modules come on the host. Only this rank's share of them ever reaches its device.
    """

    is_sharded = True

    def __init__(self, modules: nn.Module, ranks: Ranks, stacks: Sequence[Sequence[nn.Module]], precision: str) -> None:
        self.modules = modules
        self.ranks = ranks
        self._used: set[tuple[int, str]] = set()  # the places of the weights that got a gradient in this update
        self._mesh = ranks.mesh()
        notes = {name: dict(vars(weight)) for name, weight in modules.named_parameters()}  # such as `lr_share`
        # Autocast would round these matrices anyway. Fetched in fp32, each would leave a copy until the backward pass.
        rounded = MixedPrecisionPolicy(DTYPES[precision], torch.float32, cast_forward_inputs=False)
        units = [[self._shard(layer, _matrices(layer), rounded) for layer in stack] for stack in stacks]
        others = {weight for weight in modules.parameters() if weight.requires_grad and not is_sharded(weight)}
        self._root: Any = self._shard(
            modules, others, MixedPrecisionPolicy(), [unit for each in units for unit in each]
        )
        self._lockstep = Lockstep(units, ranks)
        for name, weight in modules.named_parameters():
            vars(weight).update(notes[name])
            if not is_sharded(weight):  # frozen, and needed for a whole pass: sharding would save nothing
                weight.data = weight.data.to(ranks.device)
        log.info("The model is sharded over the %d ranks of each node.", ranks.count_on_node)

    def _shard(
        self, owner: nn.Module, weights: set[nn.Parameter], policy: MixedPrecisionPolicy, inner: Sequence[Unit] = ()
    ) -> Unit:
        unit = Unit(owner, weights, self._used)
        unit.inner = nn.ModuleList(inner)
        fully_shard(unit, mesh=self._mesh, mp_policy=policy, ignored_params=set(owner.parameters()) - weights)
        return unit

    def connect(self) -> None:
        """The ranks have been in step since the first pass."""

    def backward(self, forward: Forward, scale: Callable[[Tensor], Tensor], last: bool) -> None:
        self._root.set_requires_all_reduce(last)
        token, total = self._pass(forward, last)
        scale(token if total is None else total + token).backward()

    def infer(self, work: Callable[[], T]) -> T:
        with torch.no_grad():
            _, result = self._pass(work, last=False)
        self._root.reshard()
        return result

    def _pass(self, work: Callable[[], T], last: bool) -> tuple[Tensor, T]:
        token = torch.zeros((), device=self.ranks.device, requires_grad=True)
        return self._root(token, self._lockstep.run, work, last)

    def gradients(self, parameters: list[Tensor]) -> list[Tensor]:
        places = list(self._sharded_weights())
        is_used = self.ranks.any(*((id(module), name) in self._used for module, name, _ in places), in_update=True)
        for (_, _, weight), used in zip(places, is_used, strict=True):
            if not used:
                weight.grad = None
        return [own_part(each) for each in super().gradients(parameters)]

    def norm(self, gradients: list[Tensor]) -> Tensor:
        squares = super().norm(gradients).to(self.ranks.device).square()
        nodes = self.ranks.count // self.ranks.count_on_node
        return (self.ranks.sum(squares) / nodes).sqrt()

    def zero_grad(self) -> None:
        self.modules.zero_grad()
        self._used.clear()

    @contextmanager
    def whole_on_main(self, device: torch.device) -> Iterator[None]:
        places = list(self._sharded_weights())
        wholes: dict[Tensor, nn.Parameter] = {}
        for weight in dict.fromkeys(weight for _, _, weight in places):  # tied weights stay tied
            whole = weight.detach().full_tensor()  # type: ignore[attr-defined]
            if self.ranks.is_main:
                wholes[weight] = nn.Parameter(whole.to(device), weight.requires_grad)
        try:
            for module, name, weight in places:
                setattr(module, name, wholes.get(weight, weight))
            yield
        finally:
            for module, name, weight in places:
                setattr(module, name, weight)

    def _sharded_weights(self) -> Iterator[tuple[nn.Module, str, nn.Parameter]]:
        for module in self.modules.modules():
            for name, weight in module.named_parameters(recurse=False):
                if is_sharded(weight):
                    yield module, name, weight


def _matrices(layer: nn.Module) -> set[nn.Parameter]:
    weights = (module.weight for module in layer.modules() if isinstance(module, nn.Linear | nn.Conv1d))
    return {weight for weight in weights if isinstance(weight, nn.Parameter)}
