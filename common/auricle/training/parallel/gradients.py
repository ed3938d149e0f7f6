"""From the losses of an update's micro-batches to one optimizer step, on any number of ranks."""

import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from auricle.float64 import float64_device, to_float64
from auricle.training.parallel.strategy import Parallel
from auricle.training.statistics import Loss

_FIRST_LOSS_SCALE = 128.0  # losses are sums over many frames, so they start large
_LOWEST_LOSS_SCALE = 2.0**-10


class Outcome(NamedTuple):
    applied: bool
    grad_norm: float = math.nan
    diverged: bool = False  # not finite, and not merely fp16 finding its loss scale


def set_lr_share(parameters: Iterable[nn.Parameter], share: Callable[[], float]) -> None:
    """These learn at a share of the schedule's rate, which is asked for at each update. Call it in `setup`."""
    for parameter in parameters:
        vars(parameter)["lr_share"] = share


def _lr_share(parameter: nn.Parameter) -> Callable[[], float] | None:
    return vars(parameter).get("lr_share")


def make_optimizer(factory: Callable[..., torch.optim.Optimizer], modules: nn.Module) -> torch.optim.Optimizer:
    """Fused where the optimizer can be, and with no weight decay on biases and norms."""
    trainable = [parameter for parameter in modules.parameters() if parameter.requires_grad]
    groups: list[dict[str, Any]] = []
    for share in dict.fromkeys(map(_lr_share, trainable)):
        alike = [parameter for parameter in trainable if _lr_share(parameter) == share]
        groups.append({"params": [parameter for parameter in alike if parameter.ndim > 1]})
        groups.append({"params": [parameter for parameter in alike if parameter.ndim <= 1], "weight_decay": 0.0})
    chosen = set(getattr(factory, "keywords", ()))
    can_fuse = "fused" in inspect.signature(factory).parameters and not chosen & {"fused", "foreach"}
    optimizer = factory([group for group in groups if group["params"]], **({"fused": True} if can_fuse else {}))
    optimizer.register_load_state_dict_post_hook(_return_scalars_to_host)
    return optimizer


def _return_scalars_to_host(optimizer: torch.optim.Optimizer) -> None:
    """Loading moves NAdam's `mu_product` to the device, where each step would wait for it."""
    for state in optimizer.state.values():
        if "mu_product" in state:
            state["mu_product"] = state["mu_product"].to(state["step"].device)


class Gradients:
    """Sums gradients over micro-batches and ranks, then divides once, by everything that was counted."""

    def __init__(
        self,
        parallel: Parallel,
        optimizer: torch.optim.Optimizer,
        max_norm: float | None = None,
        scale_loss: bool = False,
    ) -> None:
        self.parallel = parallel
        self.optimizer = optimizer
        self.modules = parallel.modules
        self.ranks = parallel.ranks
        self.max_norm = max_norm if max_norm and max_norm > 0 else math.inf
        self.scaler = torch.GradScaler(self.ranks.device.type, _FIRST_LOSS_SCALE, enabled=scale_loss)
        self._buffers: list[tuple[Tensor, Tensor]] = []

    def start(self) -> None:
        """Begin an update."""
        self._sums = torch.zeros(2, dtype=torch.float64, device=float64_device(self.ranks.device))
        self._buffers = [(buffer, buffer.clone()) for buffer in self.modules.buffers()]

    def accumulate(self, compute_loss: Callable[[], Loss] | None, last: bool) -> Loss | None:
        """One forward and backward pass. Ranks exchange gradients only in an update's `last` one."""
        losses: list[Loss] = []

        def total() -> Tensor | None:
            losses.extend([compute_loss()] if compute_loss else [])
            return losses[0].total if losses else None

        self.parallel.backward(total, self.scaler.scale, last)
        for loss in losses:
            self._sums[0] += to_float64(loss.total.detach())
            self._sums[1] += to_float64(loss.count) if isinstance(loss.count, Tensor) else loss.count
        return losses[0] if losses else None

    def apply(self, learning_rate: float) -> Outcome:
        """Take the step, unless nothing was counted or something is not finite. All ranks decide alike."""
        grads = self.parallel.gradients([each for group in self.optimizer.param_groups for each in group["params"]])
        if grads:
            self.scaler.unscale_(self.optimizer)
        norm = to_float64(self.parallel.norm(grads)).to(self._sums.device)
        total, count, summed_norm = torch.cat([self.ranks.sum(self._sums), norm[None]]).tolist()  # the one wait
        if grads:
            self.scaler.update()
        if not (math.isfinite(total) and math.isfinite(summed_norm)) or count == 0:
            self.abandon()
            overflow = (
                self.scaler.is_enabled() and math.isfinite(total) and self.scaler.get_scale() > _LOWEST_LOSS_SCALE
            )
            return Outcome(applied=False, diverged=count > 0 and not overflow)
        factor = self.ranks.count / count  # they are averaged over the ranks
        grad_norm = summed_norm * factor
        if grads:
            torch._foreach_mul_(grads, factor * min(1.0, self.max_norm / (grad_norm + 1e-6)))
        for group in self.optimizer.param_groups:
            share = _lr_share(group["params"][0]) if group["params"] else None
            group["lr"] = learning_rate * (share() if share else 1)
        self.optimizer.step()
        self.parallel.zero_grad()
        self._share_buffers()
        self._buffers = []
        return Outcome(applied=True, grad_norm=grad_norm)

    def abandon(self) -> None:
        """Undo an unfinished update: its gradients, and what it did to batch norm's running statistics."""
        self.parallel.zero_grad()
        for buffer, before in self._buffers:
            buffer.copy_(before)
        self._buffers = []

    def _share_buffers(self) -> None:
        """Running statistics, such as batch norm's, which are known by their names."""
        for module in self.modules.modules() if self.ranks.count > 1 and self._buffers else ():
            for name, buffer in module.named_buffers(recurse=False):
                if module.training and name.startswith("running_"):  # averaging would round a frozen part's
                    self.ranks.sum(buffer).div_(self.ranks.count)
