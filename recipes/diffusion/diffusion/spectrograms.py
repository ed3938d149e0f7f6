"""Audio as patches of an 8-bit log-mel spectrogram, and back."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torchaudio.functional import griffinlim, melscale_fbanks

import auricle
from auricle.nn import MelSpectrogram


@dataclass(frozen=True)
class Spectrograms:
    """Levels 0 to 255 span `floor_db` to `ceiling_db`. A full-scale sine has about 0 dB."""

    sample_rate: int
    window: int
    hop: int
    bands: int
    frames: int
    floor_db: float
    ceiling_db: float

    def __post_init__(self) -> None:
        if self.floor_db >= self.ceiling_db or self.hop > self.window // 2 or not self._triangles.any(0).all():
            raise auricle.InputError(
                "floor_db must be below ceiling_db, hop_samples at most half of frame_samples, and no mel band "
                "narrower than a frequency bin. Raise frame_samples, or lower mel_bands or hop_samples."
            )

    @property
    def shape(self) -> tuple[int, int, int]:
        return 1, self.bands, self.frames

    @property
    def samples(self) -> int:
        return (self.frames - 1) * self.hop + self.window

    def patches(self, clip: auricle.Clip, overlap: float = 0.0) -> Iterator[auricle.Clip]:
        return clip.windows(self.samples / self.sample_rate, overlap)

    def read(self, patch: auricle.Clip) -> np.ndarray:
        """With the highest band on top, as a picture has it. A short clip is padded with silence."""
        wave = patch.read(self.sample_rate)[: self.samples]
        padded = torch.from_numpy(np.pad(wave, (0, self.samples - len(wave))))
        decibels = 10 * np.log10(np.maximum(self._mel(padded[None].double())[0].numpy(), 1e-30))
        levels = 256 * (decibels - self.floor_db) / (self.ceiling_db - self.floor_db)
        return levels.clip(0, 255).astype(np.uint8).T[None, ::-1].copy()

    def to_wave(self, levels: np.ndarray) -> np.ndarray:
        """Each band's power is spread over its bins, and Griffin-Lim finds phases for them."""
        decibels = self.floor_db + (levels[0, ::-1] + 0.5) / 256 * (self.ceiling_db - self.floor_db)
        powers = self._triangles @ (10 ** (decibels / 10) / self._triangles.sum(0)[:, None])
        magnitudes = torch.from_numpy(np.sqrt(powers) * self.window / 4).float()
        margin = -(-self.window // self.hop)  # silent frames on each side, so that the edges are whole
        magnitudes = torch.nn.functional.pad(magnitudes, (margin, margin))
        window = torch.hann_window(self.window)
        wave = griffinlim(magnitudes, window, self.window, self.hop, self.window, 1, 64, 0.99, None, False).numpy()
        return wave[margin * self.hop - self.window // 2 :][: self.samples]

    @cached_property
    def _mel(self) -> MelSpectrogram:
        window = torch.hann_window(self.window, dtype=torch.float64) * 4 / self.window
        return MelSpectrogram(window, self.hop, torch.from_numpy(self._triangles).double())

    @cached_property
    def _triangles(self) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):  # of empty bands, which are refused above
            return melscale_fbanks(self.window // 2 + 1, 0, self.sample_rate / 2, self.bands, self.sample_rate).numpy()
