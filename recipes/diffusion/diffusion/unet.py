"""The U-Net of variational diffusion models, which keeps one resolution throughout."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from auricle.nn import WithFloat64Buffers, recomputed

from .schedules import GAMMA_0, GAMMA_1


def _norm(channels: int) -> nn.GroupNorm:
    return nn.GroupNorm(math.gcd(32, max(1, channels // 4), channels), channels)


def _zeroed(layer: Any) -> Any:
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class Residual(nn.Module):
    def __init__(self, before: int, channels: int, dropout: float) -> None:
        super().__init__()
        self.first = nn.Sequential(_norm(before), nn.SiLU(), nn.Conv2d(before, channels, 3, padding=1))
        self.condition = nn.Linear(4 * channels, channels, bias=False)
        last = _zeroed(nn.Conv2d(channels, channels, 3, padding=1))
        self.second = nn.Sequential(_norm(channels), nn.SiLU(), nn.Dropout(dropout), last)
        self.shortcut = nn.Identity() if before == channels else nn.Conv2d(before, channels, 1)
        self.shortcut.to(memory_format=torch.channels_last)  # as its gradient is

    def forward(self, hidden: Tensor, condition: Tensor) -> Tensor:
        return self.shortcut(hidden) + self.second(self.first(hidden) + self.condition(condition)[:, :, None, None])


class Attention(nn.Module):
    """Written out, as the fused kernels have no second derivative."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = _norm(channels)
        self.inputs = nn.Linear(channels, 3 * channels)
        self.output = _zeroed(nn.Linear(channels, channels))

    def forward(self, hidden: Tensor, condition: Tensor) -> Tensor:
        query, key, value = self.inputs(self.norm(hidden).flatten(2).mT).chunk(3, dim=2)
        mixed = (query / math.sqrt(query.shape[2]) @ key.mT).softmax(2) @ value
        return hidden + self.output(mixed).mT.unflatten(2, hidden.shape[2:])


class Overview(nn.Module):
    """A perceptron on the whole of a reduced picture. A shallow U-Net alone sees strokes, and not what they make."""

    def __init__(self, shape: Sequence[int], channels: int, width: int, fold: int) -> None:
        super().__init__()
        self.fold = fold
        self.sides = (shape[1] // fold, shape[2] // fold)
        self.first = nn.Linear(shape[0] * math.prod(self.sides), width)
        self.condition = nn.Linear(4 * channels, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU()) for _ in range(3)
        )
        self.last = nn.Linear(width, 2 * math.prod(self.sides))
        self.spread = nn.Conv2d(2, channels, 3, padding=1)

    def forward(self, z: Tensor, condition: Tensor) -> Tensor:
        hidden = self.first(self.fold * F.avg_pool2d(z, self.fold).flatten(1)) + self.condition(condition)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.spread(self.last(hidden).unflatten(1, (2, *self.sides)))


class UNet(WithFloat64Buffers):
    """`fold` turns squares of that many pixels into channels at the input, and back at the output."""

    def __init__(
        self,
        shape: Sequence[int],
        channels: int,
        depth: int,
        dropout: float,
        cycles: list[float],
        fade: bool,
        fold: int,
        overview_width: int,
    ) -> None:
        super().__init__()
        self.channels = channels
        self.fade = fade
        self.fold = fold
        self.cycles = nn.Buffer(torch.tensor(cycles, dtype=torch.float64), persistent=False)
        self.gradient_checkpointing = False
        self.embed = nn.Sequential(
            nn.Linear(channels // 2 * 2 + 1, 4 * channels), nn.SiLU(), nn.Linear(4 * channels, 4 * channels), nn.SiLU()
        )
        self.first = nn.Conv2d(shape[0] * fold**2 * (1 + 2 * len(self.cycles)), channels, 3, padding=1)
        self.overview = Overview(shape, channels, overview_width, fold) if overview_width else None
        self.down = nn.ModuleList(Residual(channels, channels, dropout) for _ in range(depth))
        self.middle = nn.ModuleList(
            [Residual(channels, channels, dropout), Attention(channels), Residual(channels, channels, dropout)]
        )
        self.up = nn.ModuleList(Residual(2 * channels, channels, dropout) for _ in range(depth + 1))
        last = _zeroed(nn.Conv2d(channels, shape[0] * fold**2, 3, padding=1))
        self.last = nn.Sequential(_norm(channels), nn.SiLU(), last)

    def forward(self, z: Tensor, gamma: Tensor, augmented: Tensor) -> Tensor:
        """The result lies where `z` does, which beside an Apple GPU is the CPU."""
        device = self.first.weight.device
        return self._predict(z.to(device), gamma.to(device), augmented.to(device)).to(z.device)

    def _predict(self, z: Tensor, gamma: Tensor, augmented: Tensor) -> Tensor:
        in_fp32 = torch.autocast(z.device.type, enabled=False)  # bf16 could not tell neighbouring levels apart
        with in_fp32:
            rates = torch.logspace(0, -4, self.channels // 2, device=z.device)
            angles = 1000 * (gamma[:, None] - GAMMA_0) / (GAMMA_1 - GAMMA_0) * rates
            condition = self.embed(torch.cat([angles.sin(), angles.cos(), augmented[:, None]], 1))
            features = F.pixel_unshuffle(torch.cat([z, self._fourier_features(z, gamma)], 1), self.fold)
            skips = [self.first(features.contiguous(memory_format=torch.channels_last))]
        if self.overview:
            skips[0] = skips[0] + self.overview(z, condition)
        for block in self.down:
            skips.append(self._run(block, skips[-1], condition))
        hidden = skips[-1]
        for block in self.middle:
            hidden = self._run(block, hidden, condition)
        for block in self.up:
            hidden = self._run(block, torch.cat([hidden, skips.pop()], 1), condition)
        with in_fp32:
            return z + F.pixel_shuffle(self.last(hidden.float()), self.fold)

    def _fourier_features(self, z: Tensor, gamma: Tensor) -> Tensor:
        """Faded, a wave vanishes once the noise is wider than it. There it says nothing, and makes the ODE stiff."""
        rates = 2 * math.pi * self.cycles.to(z.dtype).to(z.device)[:, None, None, None]
        angles = rates * z[:, None]
        level = torch.exp(-(rates**2 * gamma.exp().view(-1, 1, 1, 1, 1) / 8).clamp(max=20)) if self.fade else 1.0
        return torch.cat([level * angles.sin(), level * angles.cos()], 1).flatten(1, 2)

    def _run(self, block: nn.Module, *arguments: Tensor) -> Tensor:
        return recomputed(self.gradient_checkpointing and self.training, block, *arguments)
