"""Training examples: the random choices are made in the loader, and applied on the device."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

import auricle
from auricle.data import crop


class WindowReader:
    """A window of a clip. Short clips stay in memory up to a budget: decoding costs more than a small model."""

    _LONGEST_KEPT = 3  # windows

    def __init__(self, sample_rate: int, seconds: float, cache_megabytes: float) -> None:
        self.sample_rate = sample_rate
        self.seconds = seconds
        self.size = round(seconds * sample_rate)
        self._kept: dict[tuple[str, int, int | None], np.ndarray] = {}
        self._bytes_left = cache_megabytes * 1e6

    def suited_to(self, sample_rate: int, seconds: float) -> "WindowReader":
        """A model that starts from an export hears what that did, whatever the settings say."""
        is_same = (sample_rate, seconds) == (self.sample_rate, self.seconds)
        return self if is_same else WindowReader(sample_rate, seconds, self._bytes_left / 1e6)

    def __call__(self, clip: auricle.Clip, draw: auricle.Draw) -> np.ndarray:
        """In training, a random stretch, or the clip at a random place among zeros. Else its start, padded."""
        wave = self._part(clip, draw) if clip.duration > self._LONGEST_KEPT * self.seconds else self._whole(clip)
        missing = max(0, self.size - len(wave))
        if not draw.training:
            return np.pad(wave[: self.size], (0, missing))
        before = draw.rng.integers(missing + 1)
        return crop(np.pad(wave, (before, missing - before)), self.size, draw.rng)

    def _part(self, clip: auricle.Clip, draw: auricle.Draw) -> np.ndarray:
        assert clip.stop is not None
        size = round((clip.stop - clip.start) * self.seconds / clip.duration)
        start = int(draw.rng.integers(clip.start, clip.stop - size + 1)) if draw.training else clip.start
        return replace(clip, start=start, stop=start + size).read(self.sample_rate)

    def _whole(self, clip: auricle.Clip) -> np.ndarray:
        key = (clip.path, clip.start, clip.stop)
        if key in self._kept:
            return self._kept[key]
        wave = clip.read(self.sample_rate)
        if wave.nbytes <= self._bytes_left:
            self._kept[key] = wave
            self._bytes_left = self._bytes_left - wave.nbytes
        return wave


@dataclass(frozen=True)
class Augmentation:
    min_peak: float
    max_peak: float
    mixed_share: float
    low_pass_share: float
    masks: int
    time_mask_share: float
    band_mask_share: float

    def __post_init__(self) -> None:
        if self.min_peak > self.max_peak:
            raise auricle.InputError("min_peak is above max_peak. Lower it.")

    def draw(self, frames: int, bands: int, rng: np.random.Generator) -> dict[str, Any]:
        slope = rng.uniform(2, 8)
        offset = rng.uniform(0, 5)
        low_pass = (1 - np.tanh(slope * (np.linspace(0, 1, bands) - 0.5) - offset)) / 2
        return {
            "peak": np.array([rng.uniform(self.min_peak, self.max_peak)], np.float32),
            "mixed": np.array([rng.random() < self.mixed_share]),
            "band_gain": np.float32(low_pass if rng.random() < self.low_pass_share else np.ones(bands)),
            "hidden_frames": self._spans(frames, self.time_mask_share, rng),
            "hidden_bands": self._spans(bands, self.band_mask_share, rng),
        }

    def _spans(self, size: int, longest_share: float, rng: np.random.Generator) -> np.ndarray:
        hidden = np.zeros(size, bool)
        for length in rng.integers(int(longest_share * size) + 1, size=self.masks):
            start = rng.integers(size - length + 1)
            hidden[start : start + length] = True
        return hidden


def join_neighbours(values: Tensor, mixed: Tensor) -> Tensor:
    """Add to each `mixed` clip the one before it in the batch: waveforms are summed, labels and masks are joined."""
    return torch.where(mixed, values + values.roll(1, 0), values) if len(values) > 1 else values
