"""Waveform to mel spectrogram, scaled by PCEN or a logarithm. It is part of the model, and of its export."""

import torch
from torch import Tensor, nn

import auricle

MAX_FRAMES = 4000  # PCEN's smoothing is a matrix of frames by frames


class MelSpectrogram(auricle.nn.MelSpectrogram):
    """Perch's: [clips, samples] to [clips, ceil(samples / hop), bands], with triangles on the mel scale."""

    def __init__(
        self, sample_rate: int, hop: int, length: int, bands: int, low_hz: float, high_hz: float | None, power: int
    ) -> None:
        arguments = {"hop": hop, "length": length, "bands": bands, "low_hz": low_hz, "high_hz": high_hz, "power": power}
        high_hz = high_hz or sample_rate / 2
        if not low_hz < high_hz <= sample_rate / 2:
            raise auricle.InputError(f"mel_high_hz must lie between mel_low_hz and {sample_rate / 2:g}. Change one.")
        fft_size = 1 << (length - 1).bit_length()
        window = torch.hann_window(length, periodic=False, dtype=torch.float64)
        window /= window.sum()

        bins = torch.arange(fft_size // 2 + 1, dtype=torch.float64)
        low, high = _mel(torch.tensor([low_hz, high_hz], dtype=torch.float64)).tolist()
        centres = torch.linspace(low, high, bands + 2, dtype=torch.float64)[1:-1]
        spacing = (high - low) / (bands + 1)
        triangles = (1 - (_mel(bins * sample_rate / fft_size)[:, None] - centres).abs() / spacing).clamp(min=0)
        triangles[0] = 0

        super().__init__(window, hop, triangles.float(), power, "same", fft_size)
        self.arguments = arguments  # for an export, which is built again from them


class PCEN(nn.Module):
    """Per-channel energy normalisation: each band against its own running mean, which starts at its first frame."""

    smoother: Tensor

    def __init__(self, frames: int, smoothing: float, gain: float, bias: float, root: float) -> None:
        super().__init__()
        if frames > MAX_FRAMES:
            raise auricle.InputError(
                f"A window has {frames} frames, and the most is {MAX_FRAMES}. Lower window_seconds."
            )
        self.gain = gain
        self.bias = bias
        self.root = root
        age = torch.arange(frames, dtype=torch.float64)[:, None] - torch.arange(frames)
        smoother = ((1 - smoothing) ** age.clamp(min=0)).tril()
        smoother[:, 1:] *= smoothing
        smoother[smoother < 1e-20] = 0  # denormal numbers are very slow
        self.register_buffer("smoother", smoother.float(), persistent=False)

    def forward(self, energy: Tensor) -> Tensor:
        level = (energy.mT @ self.smoother.T).mT
        return (energy / (1e-6 + level) ** self.gain + self.bias) ** (1 / self.root) - self.bias ** (1 / self.root)


class LogScaling(nn.Module):
    def __init__(self, floor: float) -> None:
        super().__init__()
        self.floor = floor

    def forward(self, energy: Tensor) -> Tensor:
        return 0.1 * energy.clamp(min=self.floor).log()


def set_peak(waves: Tensor, peak: Tensor | float) -> Tensor:
    """Scale each clip so that its loudest sample is about `peak`. Near-silence is not blown up."""
    return waves * (peak / (waves.abs().amax(1) + 0.01))[:, None]


def _mel(hertz: Tensor) -> Tensor:
    return 1127 * torch.log1p(hertz / 700)
