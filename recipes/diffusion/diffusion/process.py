"""A network with its schedule: the variational bound, which is also the loss, and the drift of the ODE."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from auricle.nn import float64_device

from .schedules import GAMMA_0, GAMMA_1, Schedule

Network = Callable[[Tensor, Tensor, Tensor], Tensor]  # z, gamma and the flag of augmentation
LEVEL_WIDTH = 2 / 256
_HIGH_NOISE_GAMMA = -1.0  # from here on, a sample gets its overall shape


class Terms(NamedTuple):
    """Nats per example. The first three add up to the bound."""

    reconstruction: Tensor
    prior: Tensor
    diffusion: Tensor
    second_order: Tensor


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Half precision would round far above the solver's tolerance."""
    with torch.autocast(device.type, enabled=False):
        yield


def from_levels(levels: Tensor) -> Tensor:
    """The process needs float64, so beside an Apple GPU it stays on the CPU, and only the network does not."""
    return (levels.to(float64_device(levels.device)).float() + 0.5) * LEVEL_WIDTH - 1


def total(values: Tensor) -> Tensor:
    """Over each example's dimensions."""
    return values.flatten(1).sum(1)


def to_bits_per_dimension(nats: Tensor, examples: Tensor) -> Tensor:
    return nats / (examples[0].numel() * math.log(2))


def rademacher(like: Tensor) -> Tensor:
    return torch.randint_like(like, 2) * 2 - 1


def spread_times(count: int, device: torch.device) -> Tensor:
    """Evenly spaced round the unit interval, from one uniform draw."""
    return (torch.rand((), device=device, dtype=torch.float64) + torch.arange(count, device=device) / count) % 1


class Process:
    def __init__(self, network: Network, schedule: Schedule, prediction: str, importance_sampling: bool = True) -> None:
        self.network = network
        self.schedule = schedule
        self.predicts_noise = prediction == "noise"
        self.importance_sampling = importance_sampling and not self.predicts_noise

    def terms(
        self, x: Tensor, t: Tensor, augmented: Tensor | None = None, second_order: bool = False, noisy: int = 0
    ) -> Terms:
        """One draw of the bound for each example, at its time `t` between 0 and 1.

        The first `noisy` examples are no draws of it: their times span only the high noise, at the same weight.
        """
        gamma, weight = self._gamma_and_weight(t)
        if noisy:
            gamma[:noisy] = _HIGH_NOISE_GAMMA + (GAMMA_1 - _HIGH_NOISE_GAMMA) * t[:noisy]
        wide = gamma.view(-1, *[1] * (x.ndim - 1))
        (alpha, sigma) = self.schedule.alpha_sigma(wide)
        noise = torch.randn_like(x)
        z = (alpha * x + sigma * noise).requires_grad_(second_order)
        output = self.network(z, gamma, torch.zeros_like(gamma) if augmented is None else augmented)
        error = total((output - (noise if self.predicts_noise else self.schedule.velocity(x, noise, wide))).square())
        residual = torch.zeros_like(error)
        if second_order:
            probe = rademacher(z)
            trace = total(probe * torch.autograd.grad(output, z, probe, create_graph=True)[0])
            residual = self.schedule.second_order_residual(trace, error.detach(), gamma, x[0].numel())
        return Terms(reconstruction(x), self._prior(x), weight * error, weight * residual.square() / x[0].numel())

    def bound(self, x: Tensor, draws: int, batch_size: int, first_time: float = 0.0) -> Terms:
        """The mean of `draws` draws for each example, spread evenly over time. Diffusion counts from `first_time`."""
        offsets = torch.rand(len(x), device=x.device, dtype=torch.float64)
        span = 1 - first_time
        each = []
        with full_precision(x.device):
            for places in torch.arange(draws * len(x), device=x.device).split(batch_size):
                examples = places % len(x)
                times = (offsets[examples] + places // len(x) / draws) % 1
                each.append(self.terms(x[examples], first_time + span * times))
        means = Terms(*(torch.cat(term).view(draws, -1).mean(0) for term in zip(*each, strict=True)))
        return means._replace(diffusion=span * means.diffusion)

    def drift(self, z: Tensor, gamma: Tensor) -> Tensor:
        """dz / dgamma, in the precision of `z`. The network computes in fp32."""
        times = gamma.float().expand(len(z))
        output = self.network(z.float(), times, torch.zeros_like(times)).to(z.dtype)
        noise = output if self.predicts_noise else self.schedule.noise_from(output, z, gamma)
        return self.schedule.decay_rate(gamma) * z + self.schedule.alpha_sigma(gamma)[1] * noise / 2

    def alpha_sigma(self, gamma: float) -> tuple[float, float]:
        alpha, sigma = self.schedule.alpha_sigma(torch.tensor(gamma, dtype=torch.float64))
        return float(alpha), float(sigma)

    def _gamma_and_weight(self, t: Tensor) -> tuple[Tensor, Tensor | float]:
        if self.importance_sampling:
            gamma, weight = self.schedule.importance_times(t)
            return gamma.float(), weight
        span = GAMMA_1 - GAMMA_0
        gamma = (GAMMA_0 + span * t).float()
        if self.predicts_noise:
            return gamma, span / 2
        return gamma, self.schedule.loss_constant * span * self.schedule.alpha_sigma(gamma)[0].square()

    def _prior(self, x: Tensor) -> Tensor:
        """The divergence of the last z from a standard normal."""
        alpha, sigma = self.alpha_sigma(GAMMA_1)
        return total(alpha**2 * x.square() + (sigma**2 - 2 * math.log(sigma) - 1)) / 2


def reconstruction(x: Tensor) -> Tensor:
    """The cross-entropy of the level, given the first z. Levels over three away have no mass that fp32 can hold."""
    steps = torch.arange(-3, 4, device=x.device) * LEVEL_WIDTH
    deviation = math.exp(GAMMA_0 / 2)
    logits = -(torch.randn_like(x)[..., None] - steps / deviation).square() / 2
    logits = logits.masked_fill((x[..., None] + steps).abs() > 1, -torch.inf)
    return total(logits.logsumexp(-1) - logits[..., 3])
