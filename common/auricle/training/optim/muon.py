"""Muon (Jordan et al., 2024) for a model's matrices, and AdamW for the rest, as one optimizer."""

from collections import defaultdict

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from auricle.devices import has_fast_bf16

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_NARROWEST = 32  # thinner tensors, such as a first convolution, stay with AdamW
_ADAMW_RMS = 0.2  # updates are scaled to AdamW's usual size, so that one rate serves both


class Muon(torch.optim.AdamW):
    """Steps along each matrix's orthogonalised momentum. Small models need far fewer updates with it.

    `torch.optim.Muon` refuses convolutions, biases and norms, and goes through its matrices one at a time.
    `precision` is that of the orthogonalisation, which in fp32 can take longer than a small model's update. Any but
    `fp32` means bf16, where the device computes that natively.
    """

    def __init__(
        self,
        params: ParamsT,
        weight_decay: float = 0.01,
        momentum: float = 0.95,
        betas: tuple[float, float] = (0.9, 0.98),
        eps: float = 1e-6,
        precision: str = "fp32",
    ) -> None:
        super().__init__(params, betas=betas, eps=eps, weight_decay=weight_decay, fused=True)
        self.momentum = momentum
        self.precision = precision

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape: dict[tuple[int, int], list[Tensor]] = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None and parameter.ndim > 1:
                    by_shape[len(parameter), parameter[0].numel()].append(parameter)
            for shape, parameters in by_shape.items():
                if min(shape) >= _NARROWEST:
                    momenta = torch.stack([self._look_ahead(each).reshape(shape) for each in parameters])
                    in_bf16 = self.precision != "fp32" and has_fast_bf16(momenta.device)
                    directions = orthogonalise(momenta.bfloat16() if in_bf16 else momenta)
                    size = group["lr"] * _ADAMW_RMS * max(shape) ** 0.5
                    for parameter, direction in zip(parameters, directions, strict=True):
                        parameter.mul_(1 - group["lr"] * group["weight_decay"])
                        parameter.sub_(direction.view_as(parameter), alpha=size)
                        parameter.grad = None  # so that AdamW passes it over
        super().step()

    def _look_ahead(self, parameter: Tensor) -> Tensor:
        """Nesterov momentum. AdamW wants a `step` in every state that it loads."""
        assert parameter.grad is not None
        state = self.state[parameter]
        if not state:
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(parameter))
        return parameter.grad.lerp(state["momentum"].lerp_(parameter.grad, 1 - self.momentum), self.momentum)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of each of a stack of matrices near 1, and keep the singular vectors."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / (torch.linalg.matrix_norm(x, keepdim=True) + 1e-12)
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return (x.mT if is_tall else x).contiguous()
