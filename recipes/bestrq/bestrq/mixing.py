"""Laying noise or another clip over half of a clip, as NEST does. The targets still come from the clean audio."""

from dataclasses import dataclass

import torch
from torch import Tensor

import auricle


@dataclass(frozen=True)
class Mixing:
    """Each share is of the training clips. Each range is of the clip's level over the overlay's, in dB."""

    noise_share: float
    speaker_share: float
    noise_db: list[float]
    speaker_db: list[float]

    def __post_init__(self) -> None:
        if self.noise_share + self.speaker_share > 1:
            raise auricle.InputError("noise_share and speaker_share add up to more than 1. Lower one of them.")
        for name, levels in (("noise_db", self.noise_db), ("speaker_db", self.speaker_db)):
            if len(levels) != 2 or levels[0] > levels[1]:
                raise auricle.InputError(f"{name} must be a lowest and a highest level, such as [-5, 20].")

    @property
    def is_on(self) -> bool:
        return self.noise_share + self.speaker_share > 0

    def __call__(self, waves: Tensor) -> Tensor:
        """The other speaker is the micro-batch's next clip. A clip that is alone in it gets none."""
        clips, samples = waves.shape
        kind, level, place = torch.rand(3, clips, 1, device=waves.device)
        gets_noise = kind < self.noise_share
        gets_speaker = (kind >= 1 - self.speaker_share) & (clips > 1)
        overlay = torch.where(gets_noise, torch.randn_like(waves), waves.roll(1, dims=0))
        decibels = torch.where(gets_noise, _between(self.noise_db, level), _between(self.speaker_db, level))
        gain = (_power(waves) / (_power(overlay) + 1e-10)).sqrt() * 10 ** (-decibels / 20)

        since_start = torch.arange(samples, device=waves.device) - place * samples / 2
        is_overlaid = (since_start >= 0) & (since_start < samples / 2) & (gets_noise | gets_speaker)
        return waves + gain * overlay * is_overlaid


def _between(levels: list[float], share: Tensor) -> Tensor:
    return levels[0] + share * (levels[1] - levels[0])


def _power(waves: Tensor) -> Tensor:
    return waves.square().mean(1, keepdim=True)
