"""From a clip to what the student hears, its mask, and the stored targets of the same moments."""

from typing import Any

import numpy as np
import soxr

import auricle
from auricle.encoders import encoder_of

from .stored_rows import SAMPLE_RATE, StoredRows
from .targets import Targets

MIN_FRAMES = 2  # one to mask, and one to guess it from


class Examples:
    """An example has `targets` once there is a `store`. Without one, the teacher must hear its `sig`."""

    targets: Targets

    def __init__(self, hparams: dict[str, Any]) -> None:
        self.encoder = encoder_of(hparams["model"], hparams["normalise"])
        self.masking = hparams["masking"]
        self.speed_change = hparams["speed_change"]
        self.store: StoredRows | None = None
        if self.encoder.count_frames(round(hparams["min_duration"] * SAMPLE_RATE)) < MIN_FRAMES:
            raise auricle.InputError(f"A clip needs {MIN_FRAMES} frames to be masked. Raise min_duration.")

    def __call__(self, clip: auricle.Clip, draw: auricle.Draw) -> dict[str, Any]:
        hop = self.encoder.hop
        length = round(draw.seconds * SAMPLE_RATE)
        wave = clip.read(SAMPLE_RATE)
        speed = 1.0
        if draw.training and self.speed_change:
            speed += draw.rng.uniform(-self.speed_change, self.speed_change)
            wave = soxr.resample(wave, speed, 1.0, quality="QQ")  # the best quality takes longer than the model does
        first_frame = int(draw.rng.integers(max(0, len(wave) - length) // hop + 1))
        wave = wave[first_frame * hop :][:length]
        frames = np.arange(self.encoder.count_frames(length))
        example = {
            "sig": np.pad(wave, (0, length - len(wave))),  # a faster clip may end early
            "is_real": frames < self.encoder.count_frames(len(wave)),
            "is_masked": self.masking(len(frames), draw.rng),
        }
        if self.store is not None:
            rows = self.store.targets_for(clip, self.targets)
            example["targets"] = rows[nearest_rows(first_frame + frames, speed * hop / self.store.hop, len(rows))]
        return example


def nearest_rows(frames: np.ndarray, rows_per_frame: float, count: int) -> np.ndarray:
    """For each of the student's frames, which of the teacher's `count` rows holds its middle."""
    return np.minimum((frames + 0.5) * rows_per_frame, count - 1).astype(np.int64)
