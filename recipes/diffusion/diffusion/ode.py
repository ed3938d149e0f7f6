"""The probability-flow ODE: likelihood in one direction, and samples in the other. A batch is one system."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

import auricle

from .process import LEVEL_WIDTH, Process, full_precision, rademacher, total
from .schedules import GAMMA_0, GAMMA_1

UNIFORM_GAMMA = -11.8  # where the noise is about as wide as a level


class Flow(NamedTuple):
    z: Tensor  # at the end
    divergence: Tensor  # integrated; [probes, examples]
    log_density: Tensor  # of the start; [probes, examples]
    evaluations: int


@dataclass(frozen=True)
class Solver:
    """Adaptive Runge-Kutta 4(5), with its state in float64."""

    tolerance: float = 1e-5
    max_evaluations: int = 10_000

    def __call__(
        self, function: Callable[[Tensor, Any], Any], state: Any, start: float, end: float, device: torch.device
    ) -> tuple[Any, int]:
        """The state at `end`, and how often `function` was evaluated."""
        count = 0
        times = torch.tensor([start, end], dtype=torch.float64, device=device)

        def counted(gamma: Tensor, now: Any) -> Any:
            nonlocal count
            count += 1
            if count > self.max_evaluations:
                raise AssertionError(f"it needs over {self.max_evaluations} evaluations")
            return function(gamma, now)

        odeint = auricle.import_extra("torchdiffeq", "diffusion").odeint
        try:
            with torch.no_grad(), full_precision(device):
                path = odeint(
                    counted, state, times, rtol=self.tolerance, atol=self.tolerance, options={"step_t": times[1:]}
                )
            ends = [part[-1] for part in path] if isinstance(state, tuple) else [path[-1]]
            if not all(part.isfinite().all() for part in ends):
                raise AssertionError("its result is not finite")
        except AssertionError as error:  # which is how torchdiffeq says it too
            raise auricle.GuardError(
                f"The ODE solver failed: {str(error)[:100]}. Loosen its tolerance, allow it more evaluations, or train "
                "for longer. Checkpoints are whole."
            ) from None
        return ends if isinstance(state, tuple) else ends[0], count


@dataclass(frozen=True)
class Likelihood:
    """The ODE's bound on the negative log-probability of 8-bit data."""

    solver: Solver = Solver()
    trace: str = "hutchinson"
    dequantisation: str = "truncated_normal"
    importance_samples: int = 1
    draws: int = 1

    def __call__(self, process: Process, x: Tensor, tick: Callable[[], Any] = lambda: None) -> tuple[Tensor, float]:
        """Nats per example, averaged over `draws`, and the mean number of evaluations of a solve."""
        count = self.importance_samples
        bounds = []
        evaluations = 0
        for _ in range(self.draws):
            log_weights = []
            for _ in range(count):
                start, gamma, log_q = self._dequantise(process, x.double())
                flow = self.flow(process, start, gamma, probes=min(count, 2), tick=tick)
                log_weights.append(flow.log_density - log_q)
                evaluations += flow.evaluations
            bounds.append(importance_bound(torch.stack(log_weights)))
        return -torch.stack(bounds).mean(0), evaluations / (count * self.draws)

    def flow(
        self,
        process: Process,
        z: Tensor,
        gamma: float = GAMMA_0,
        probes: int = 1,
        tick: Callable[[], Any] = lambda: None,
    ) -> Flow:
        """Carry `z` to the prior. Each solve has probes of its own, which stay fixed throughout it."""
        exact = self.trace == "exact"
        size = z[0].numel()
        vectors = [] if exact else [rademacher(z) for _ in range(probes)]

        def derivatives(time: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            tick()
            with torch.enable_grad():
                drift = process.drift(now := state[0].detach().requires_grad_(), time)

            def along(vector: Tensor) -> Tensor:
                return total(vector * torch.autograd.grad(drift, now, vector, retain_graph=True)[0])

            if exact:
                axes = (torch.arange(size, device=z.device) == axis for axis in range(size))
                return drift.detach(), torch.stack(
                    [along(axis.view(z.shape[1:]).to(z).expand_as(z)) for axis in axes]
                ).sum(0)[None]
            return drift.detach(), torch.stack([along(vector) for vector in vectors])

        start = (z, z.new_zeros(1 if exact else probes, len(z)))
        (end, divergence), evaluations = self.solver(derivatives, start, gamma, GAMMA_1, z.device)
        variance = process.alpha_sigma(GAMMA_1)[1] ** 2
        log_prior = -(total(end.square()) / variance + size * math.log(2 * math.pi * variance)) / 2
        return Flow(end, divergence, log_prior + divergence, evaluations)

    def _dequantise(self, process: Process, x: Tensor) -> tuple[Tensor, float, Tensor | float]:
        """A point in each level's cell, the gamma to start from, and the log-density that it was drawn with."""
        size = x[0].numel()
        if self.dequantisation == "uniform":
            return x + (torch.rand_like(x) - 0.5) * LEVEL_WIDTH, UNIFORM_GAMMA, -size * math.log(LEVEL_WIDTH)
        alpha, sigma = process.alpha_sigma(GAMMA_0)
        mass = math.erf(alpha * LEVEL_WIDTH / (2 * sigma * math.sqrt(2)))
        noise = math.sqrt(2) * torch.erfinv(mass * (2 * torch.rand_like(x) - 1))
        log_q = -size / 2 * math.log(2 * math.pi * (sigma * mass) ** 2) - total(noise.square()) / 2
        # A lone draw needs only the mean of that.
        return alpha * x + sigma * noise, GAMMA_0, log_q if self.importance_samples > 1 else -size * entropy(process)


def entropy(process: Process) -> float:
    """Of the truncated normal in a level's cell, per dimension."""
    alpha, sigma = process.alpha_sigma(GAMMA_0)
    edge = alpha * LEVEL_WIDTH / (2 * sigma)
    mass = math.erf(edge / math.sqrt(2))
    tails = edge * math.exp(-(edge**2) / 2) / (math.sqrt(2 * math.pi) * mass)
    return (1 + math.log(2 * math.pi * sigma**2)) / 2 + math.log(mass) - tails


def importance_bound(log_weights: Tensor) -> Tensor:
    """[samples, probes, examples] to the log of the mean weight, per example.

    Noise in the trace would flatter a plain logsumexp, which favours the lucky samples. So one probe decides each
    sample's share and the other scores it. That is the same where they agree, and in the mean never higher.
    """
    log_shares = log_weights.log_softmax(0)
    return (log_shares.exp() * (log_weights.flip(1) - log_shares)).sum(0).mean(0) - math.log(len(log_weights))


def draw_samples(
    process: Process, noise: Tensor, solver: Solver, tick: Callable[[], Any] = lambda: None
) -> tuple[Tensor, int]:
    """The 8-bit levels that standard normal `noise` flows back to, and the number of evaluations."""

    def drift(gamma: Tensor, z: Tensor) -> Tensor:
        tick()
        return process.drift(z, gamma)

    noise = noise.to(auricle.nn.float64_device(noise.device))
    start = noise.double() * process.alpha_sigma(GAMMA_1)[1]
    z, evaluations = solver(drift, start, GAMMA_1, GAMMA_0, noise.device)
    return ((z / process.alpha_sigma(GAMMA_0)[0] + 1) / LEVEL_WIDTH).floor().clamp(0, 255).to(torch.uint8), evaluations
