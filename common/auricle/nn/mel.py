"""The one mel front end. Published models differ in their window, filters and padding, so those are given."""

from collections.abc import Callable
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from auricle.float64 import WithFloat64Buffers, to_float64


class MelSpectrogram(WithFloat64Buffers):
    """[clips, samples] to [clips, frames, bands], of magnitudes (`power` 1) or powers (2). It has no weights.

    `filters` are [frequency bins, bands], and give the precision. With `padding` "same" there are
    ceil(samples / hop) frames; "centre" reflects half a window at each end, as librosa does. `exportable` adds
    the Fourier transform as a convolution for ONNX, as every runtime has a fast one and few have a fast FFT.
    `shaping` is a linear step on each frame, such as pre-emphasis. What it damps would drown in fp32's rounding, so
    the spectrum is then taken in float64.
    """

    window: Tensor
    filters: Tensor
    fourier: Tensor

    def __init__(
        self,
        window: Tensor,
        hop: int,
        filters: Tensor,
        power: int = 2,
        padding: Literal["none", "same", "centre"] = "none",
        fft_size: int | None = None,
        exportable: bool = False,
        shaping: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.hop = hop
        self.power = power
        self.padding = padding
        self.exportable = exportable
        self.bands = filters.shape[1]
        self.fft_size = fft_size or len(window)
        self.shaping = shaping
        dtype = torch.float64 if shaping else filters.dtype
        self.register_buffer("window", window.to(dtype), persistent=False)
        self.register_buffer("filters", filters.contiguous(), persistent=False)
        if exportable:
            taps = _fourier_taps(window, self.fft_size)
            taps = taps @ shaping(torch.eye(len(window), dtype=dtype)).T if shaping else taps
            self.register_buffer("fourier", taps.to(dtype), persistent=False)

    def count_frames(self, samples: int) -> int:
        return (samples + sum(self._margins(samples)) - len(self.window)) // self.hop + 1

    def forward(self, waves: Tensor) -> Tensor:
        waves = F.pad(waves, self._margins(waves.shape[1]), "reflect" if self.padding == "centre" else "constant")
        real, imaginary = self._spectra(to_float64(waves) if self.shaping else waves)
        powers = real * real + imaginary * imaginary
        powers = powers.to(self.filters.dtype).to(self.filters.device) if self.shaping else powers
        return (powers if self.power == 2 else powers.sqrt()) @ self.filters

    def _spectra(self, waves: Tensor) -> tuple[Tensor, ...]:
        """The real and the imaginary parts."""
        is_exporting = self.exportable and torch.compiler.is_exporting()
        if is_exporting and not self.shaping:
            return F.conv1d(waves[:, None], self.fourier, stride=self.hop).mT.chunk(2, dim=2)
        frames = waves.unfold(1, len(self.window), self.hop)
        if is_exporting:  # onnxruntime has no convolution in float64
            return (frames @ self.fourier[:, 0].T).chunk(2, dim=2)
        spectra = torch.fft.rfft((self.shaping(frames) if self.shaping else frames) * self.window, self.fft_size)
        return spectra.real, spectra.imag

    def _margins(self, samples: int) -> tuple[int, int]:
        if self.padding == "same":
            last_start = (samples - 1) // self.hop * self.hop
            missing = max(0, last_start + len(self.window) - samples)
            return missing // 2, missing - missing // 2
        margin = len(self.window) // 2 if self.padding == "centre" else 0
        return margin, margin


def _fourier_taps(window: Tensor, fft_size: int) -> Tensor:
    times = torch.arange(len(window), dtype=torch.float64)
    bins = torch.arange(fft_size // 2 + 1)
    angles = torch.outer(times, bins) * 2 * torch.pi / fft_size
    return (window[:, None] * torch.cat([angles.cos(), angles.sin()], dim=1)).T[:, None].contiguous()
