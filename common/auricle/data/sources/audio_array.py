"""A recording that is already in memory."""

import numpy as np
import soxr
import torch

from auricle.data.sources.audio_file import MAX_CHANNELS, MAX_SAMPLE_RATE, MIN_SAMPLE_RATE
from auricle.data.sources.channels import to_mono
from auricle.errors import AudioError, InputError


class AudioArray:
    """Samples as [samples], or with channels on the shorter of two axes. Integers are scaled as in a WAV file."""

    def __init__(
        self,
        samples: np.ndarray | torch.Tensor,
        sample_rate: int | None,
        channel: int | None = None,
        name: str = "array",
    ) -> None:
        if sample_rate is None or not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
            raise InputError(
                f"An array needs its rate, from {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz, such as sample_rate=44100."
            )
        self.name = name
        self.sample_rate = round(sample_rate)
        by_channel = _by_channel(_as_floats(samples))
        if channel is not None and channel >= by_channel.shape[1]:
            raise AudioError("no such channel", f"channel={channel} counts from 0, and it has {by_channel.shape[1]}")
        self.wave, _ = to_mono([by_channel], channel)
        if not np.isfinite(self.wave).all():
            raise AudioError("not finite", f"NaN or infinity at sample {np.isfinite(self.wave).argmin()}")

    def measure(self) -> tuple[int, int]:
        return self.sample_rate, len(self.wave)

    def read(self, sample_rate: int, start: int = 0, stop: int | None = None) -> np.ndarray:
        wave = np.ascontiguousarray(self.wave[start:stop])
        return wave if sample_rate == self.sample_rate else soxr.resample(wave, self.sample_rate, sample_rate)


def _as_floats(samples: np.ndarray | torch.Tensor) -> np.ndarray:
    if isinstance(samples, torch.Tensor):
        samples = (samples.float() if samples.is_floating_point() else samples).numpy(force=True)
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    if samples.dtype not in (np.int16, np.int32):
        raise InputError(f"Samples of {samples.dtype} have no usual scale. Give floats from -1 to 1, int16 or int32.")
    return samples.astype(np.float32) / -np.iinfo(samples.dtype).min


def _by_channel(samples: np.ndarray) -> np.ndarray:
    if samples.size == 0:
        raise AudioError("empty", "the array holds no samples")
    if samples.ndim == 1:
        return samples[:, None]
    if samples.ndim != 2 or min(samples.shape) > MAX_CHANNELS:
        raise InputError(
            f"An array of {list(samples.shape)} is not one recording. Give [samples], or that with an axis of up to "
            f"{MAX_CHANNELS} channels. For several recordings, give a list of arrays."
        )
    return samples if samples.shape[0] >= samples.shape[1] else samples.T
