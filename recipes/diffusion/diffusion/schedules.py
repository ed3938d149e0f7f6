"""The noise schedules. Time is gamma = ln(sigma^2 / alpha^2), and z = alpha x + sigma noise."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

GAMMA_0 = -13.3
GAMMA_1 = 5.0


class Schedule:
    loss_constant: float

    def alpha_sigma(self, gamma: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def velocity(self, x: Tensor, noise: Tensor, gamma: Tensor) -> Tensor:
        """The normalised velocity, which the network predicts."""
        raise NotImplementedError

    def noise_from(self, velocity: Tensor, z: Tensor, gamma: Tensor) -> Tensor:
        raise NotImplementedError

    def decay_rate(self, gamma: Tensor) -> Tensor:
        """d ln(alpha) / d gamma."""
        raise NotImplementedError

    def weight_integral(self, gamma: Tensor) -> Tensor:
        """An antiderivative of alpha^2."""
        raise NotImplementedError

    def second_order_residual(self, trace: Tensor, error: Tensor, gamma: Tensor, dimensions: int) -> Tensor:
        """How far the trace of the network's Jacobian is from what its squared `error` implies."""
        raise NotImplementedError

    def importance_times(self, t: Tensor) -> tuple[Tensor, float]:
        """Gammas with a density in proportion to alpha^2 for uniform `t`, and the loss weight that they all have."""
        first, last = self.weight_integral(torch.tensor([GAMMA_0, GAMMA_1], dtype=torch.float64)).tolist()
        return self.invert_integral(first + (last - first) * t), self.loss_constant * (last - first)

    def invert_integral(self, value: Tensor) -> Tensor:
        low = torch.full_like(value, GAMMA_0)
        width = GAMMA_1 - GAMMA_0
        for _ in range(40):
            width /= 2
            low = low + width * (self.weight_integral(low + width) < value)
        return low


class VariancePreserving(Schedule):
    loss_constant = 0.5

    def alpha_sigma(self, gamma: Tensor) -> tuple[Tensor, Tensor]:
        return torch.sigmoid(-gamma).sqrt(), torch.sigmoid(gamma).sqrt()

    def velocity(self, x: Tensor, noise: Tensor, gamma: Tensor) -> Tensor:
        alpha, sigma = self.alpha_sigma(gamma)
        return alpha * noise - sigma * x

    def noise_from(self, velocity: Tensor, z: Tensor, gamma: Tensor) -> Tensor:
        alpha, sigma = self.alpha_sigma(gamma)
        return alpha * velocity + sigma * z

    def decay_rate(self, gamma: Tensor) -> Tensor:
        return -torch.sigmoid(gamma) / 2

    def weight_integral(self, gamma: Tensor) -> Tensor:
        return F.logsigmoid(gamma)

    def invert_integral(self, value: Tensor) -> Tensor:
        return -torch.expm1(-value).log()

    def second_order_residual(self, trace: Tensor, error: Tensor, gamma: Tensor, dimensions: int) -> Tensor:
        alpha, sigma = self.alpha_sigma(gamma)
        return sigma * trace - alpha * (dimensions - error)


class StraightPath(Schedule):
    loss_constant = 1.0

    def alpha_sigma(self, gamma: Tensor) -> tuple[Tensor, Tensor]:
        return torch.sigmoid(-gamma / 2), torch.sigmoid(gamma / 2)

    def velocity(self, x: Tensor, noise: Tensor, gamma: Tensor) -> Tensor:
        return (noise - x) / math.sqrt(2)

    def noise_from(self, velocity: Tensor, z: Tensor, gamma: Tensor) -> Tensor:
        return math.sqrt(2) * torch.sigmoid(-gamma / 2) * velocity + z

    def decay_rate(self, gamma: Tensor) -> Tensor:
        return -torch.sigmoid(gamma / 2) / 2

    def weight_integral(self, gamma: Tensor) -> Tensor:
        return 2 * (F.logsigmoid(gamma / 2) - torch.sigmoid(gamma / 2))

    def second_order_residual(self, trace: Tensor, error: Tensor, gamma: Tensor, dimensions: int) -> Tensor:
        alpha, sigma = self.alpha_sigma(gamma)
        return sigma * trace - dimensions / math.sqrt(2) + math.sqrt(2) * alpha * error


SCHEDULES = {"vp": VariancePreserving(), "sp": StraightPath()}
