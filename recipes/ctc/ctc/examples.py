"""From a clip to what the model hears and is to write."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

import auricle
from auricle.data import augment
from auricle.encoders import encoder_of
from auricle.nn import SpanMask
from auricle.text import frames_needed


@dataclass(frozen=True)
class Lengths:
    """A batch moves plain numbers to the device, and leaves these on the host, where the CTC loss reads them."""

    frames: int
    tokens: int
    clean_samples: int = 0  # of the teacher's audio


class Examples:
    def __init__(self, hparams: dict[str, Any]) -> None:
        self.hparams = hparams
        self.alphabet = hparams["alphabet"]
        self.speeds = hparams["speeds"]
        self.encoder = encoder_of(hparams["model"], hparams["normalise"])
        if not self.speeds or not all(isinstance(speed, int | float) and 0.5 <= speed <= 2 for speed in self.speeds):
            raise auricle.InputError("speeds must list factors from 0.5 to 2, such as [0.9, 1.0, 1.1].")
        self.masks = self.student_masks = hparams["time_masking"], hparams["channel_masking"]
        if hparams["unlabelled_folder"]:
            self.student_masks = (
                SpanMask(hparams["student_time_mask_prob"], hparams["time_mask_length"]),
                SpanMask(hparams["student_channel_mask_prob"], hparams["channel_mask_length"]),
            )

    def __call__(self, clip: auricle.Clip, draw: auricle.Draw) -> dict[str, Any]:
        encoder = self.encoder
        text = self.alphabet.rules(clip.labels.get("wrd", ""))
        tokens = self.alphabet.vocabulary.encode(text)
        is_taught = clip.split == "unlabelled" and draw.training
        wave = self._perturbed(clip, draw, frames_needed(tokens)) if draw.training else clip.read(encoder.sample_rate)
        signal = self._padded(wave, draw, min(self.speeds))
        frames = encoder.count_frames(len(wave))
        time_masking, channel_masking = self.student_masks if is_taught else self.masks
        example = {
            "clip": replace(clip, cache=None),  # or a loader process would send its whole cache along
            "sig": signal,
            "samples": len(wave),
            "text": text,
            "tokens": torch.tensor(tokens or [0]),  # SpeechBrain cannot pad a batch of empty ones
            "lengths": Lengths(frames, len(tokens)),
            "time_mask": np.pad(time_masking(frames, draw.rng), (0, encoder.count_frames(len(signal)) - frames)),
            "channel_mask": channel_masking(encoder.width, draw.rng),
        }
        if is_taught:
            clean = clip.read(encoder.sample_rate)
            example |= {"clean": self._padded(clean, draw, 1), "clean_samples": len(clean)}
            example["lengths"] = Lengths(frames, 0, len(clean))
        return example

    def _perturbed(self, clip: auricle.Clip, draw: auricle.Draw, fewest_frames: int) -> np.ndarray:
        """Audio that is resampled to a lower rate, and heard at the usual one, is faster."""
        rate = self.encoder.sample_rate
        wave = augment(clip.read(round(rate / draw.rng.choice(self.speeds))), self.hparams["augment"])
        return wave if self.encoder.count_frames(len(wave)) >= fewest_frames else clip.read(rate)

    def _padded(self, wave: np.ndarray, draw: auricle.Draw, slowest: float) -> np.ndarray:
        """To the bucket's length: each new shape costs the kernels more set-up than the padding does work."""
        bucket_size = round(draw.seconds * self.encoder.sample_rate / slowest) + 1 if draw.training else 0
        return np.pad(self.encoder.prepare(wave), (0, max(0, bucket_size - len(wave))))
