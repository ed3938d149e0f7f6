"""From clips to what the model hears and is to write."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from speechbrain.dataio.batch import PaddedBatch

import auricle
from auricle.data import augment
from auricle.encoders import encoder_of
from auricle.nn import SpanMask
from auricle.text import frames_needed

from .stored_frames import StoredFrames

Example = dict[str, Any]
_SHAPE_FRAMES = 32  # joined clips are padded to a multiple, so that there are few shapes


@dataclass(frozen=True)
class Lengths:
    """A batch moves plain numbers to the device, and leaves these on the host, where the CTC loss reads them."""

    frames: int
    tokens: int
    clean_samples: int = 0  # of the teacher's audio


class Examples:
    """Calling it reads a clip. `collate` then joins, pads and masks those of a micro-batch.

    `sig` is a waveform, or once there is a `store`, the encoder's frames.
    """

    def __init__(self, hparams: dict[str, Any]) -> None:
        self.hparams = hparams
        self.alphabet = hparams["alphabet"]
        self.speeds = hparams["speeds"]
        self.join_share = hparams["join_share"]
        self.join_seconds = hparams["join_seconds"]
        self.views = 2 if hparams["consistency_weight"] else 1
        self.encoder = encoder_of(hparams["model"], hparams["normalise"])
        self.store: StoredFrames | None = None
        if not self.speeds or not all(isinstance(speed, int | float) and 0.5 <= speed <= 2 for speed in self.speeds):
            raise auricle.InputError("speeds must list factors from 0.5 to 2, such as [0.9, 1.0, 1.1].")
        self.masks = self.student_masks = hparams["time_masking"], hparams["channel_masking"]
        if hparams["unlabelled_folder"]:
            self.student_masks = (
                SpanMask(hparams["student_time_mask_prob"], hparams["time_mask_length"]),
                SpanMask(hparams["student_channel_mask_prob"], hparams["channel_mask_length"]),
            )

    def __call__(self, clip: auricle.Clip, draw: auricle.Draw) -> Example:
        text = self.alphabet.rules(clip.labels.get("wrd", ""))
        tokens = self.alphabet.vocabulary.encode(text)
        read = self._frames if self.store is not None else self._wave
        example = {
            "clip": replace(clip, cache=None),  # or a loader process would send its whole cache along
            "sig": read(clip, draw, frames_needed(tokens)),
            "text": text,
            "tokens": tokens,
            "draw": draw,
        }
        if clip.split == "unlabelled" and draw.training:
            clean = torch.from_numpy(self.encoder.prepare(clip.read(self.encoder.sample_rate)))
            example |= {"clean": _padded(clean, self._bucket_size(draw, 1)), "clean_samples": len(clean)}
        return example

    def collate(self, examples: list[Example]) -> PaddedBatch:
        """In training with consistency, the second half of the batch is the first again, with other masks."""
        draw = examples[0]["draw"]
        is_learnt = draw.training and "clean" not in examples[0]
        size = self._bucket_size(draw, min(self.speeds))
        if is_learnt and self.join_share and draw.rng.random() < self.join_share:
            examples = self._joined(examples)
            step = _SHAPE_FRAMES * (1 if self.store is not None else self.encoder.hop)
            size = step * math.ceil(max(len(each["sig"]) for each in examples) / step)
        views = self.views if is_learnt else 1
        return PaddedBatch([self._masked(example, size) for _ in range(views) for example in examples])

    def _wave(self, clip: auricle.Clip, draw: auricle.Draw, fewest_frames: int) -> np.ndarray:
        """Audio that is resampled to a lower rate, and heard at the usual one, is faster."""
        rate = self.encoder.sample_rate
        if draw.training:
            wave = augment(clip.read(round(rate / draw.rng.choice(self.speeds))), self.hparams["augment"])
            if self.encoder.count_frames(len(wave)) >= fewest_frames:
                return self.encoder.prepare(wave)
        return self.encoder.prepare(clip.read(rate))

    def _frames(self, clip: auricle.Clip, draw: auricle.Draw, fewest_frames: int) -> np.ndarray:
        """Here another speed leaves out or repeats frames."""
        assert self.store is not None
        frames = self.store.frames_of(clip)
        count = round(len(frames) / draw.rng.choice(self.speeds)) if draw.training else len(frames)
        if count == len(frames) or count < fewest_frames:
            return frames
        return frames[((np.arange(count) + draw.rng.random()) * len(frames) / count).astype(int)]

    def _joined(self, examples: list[Example]) -> list[Example]:
        """Into rows of up to `join_seconds`, so that the model learns what follows a sentence, and late positions."""
        per_row = max(1, int(self.join_seconds / examples[0]["draw"].seconds))
        rows = math.ceil(len(examples) / per_row)
        vocabulary = self.alphabet.vocabulary
        joined = []
        for row in (examples[first::rows] for first in range(rows)):
            text = vocabulary.separator.join(each["text"] for each in row)
            tokens = vocabulary.encode(text)
            signal = torch.cat([each["sig"] for each in row])
            if self._count_frames(signal) < frames_needed(tokens):  # no frame is left for a space
                return examples
            joined.append(row[0] | {"sig": signal, "text": text, "tokens": tokens})
        return joined

    def _masked(self, example: Example, size: int) -> Example:
        encoder = self.encoder
        rng = example["draw"].rng
        tokens = example["tokens"]
        frames = self._count_frames(example["sig"])
        signal = _padded(example["sig"], size)
        samples = len(example["sig"])
        width = encoder.width
        if self.store is not None:
            samples = encoder.shortest + (frames - 1) * encoder.hop
            width = encoder.model.lm_head.narrow.in_features
        time_masking, channel_masking = self.student_masks if "clean" in example else self.masks
        time_mask = np.pad(time_masking(frames, rng), (0, self._count_frames(signal) - frames))
        return {key: value for key, value in example.items() if key != "draw"} | {
            "sig": signal,
            "samples": samples,
            "tokens": torch.tensor(tokens or [0]),  # SpeechBrain cannot pad a batch of empty ones
            "lengths": Lengths(frames, len(tokens), example.get("clean_samples", 0)),
            "time_mask": torch.from_numpy(time_mask),
            "channel_mask": torch.from_numpy(channel_masking(width, rng)),
        }

    def _count_frames(self, signal: torch.Tensor) -> int:
        return len(signal) if self.store is not None else self.encoder.count_frames(len(signal))

    def _bucket_size(self, draw: auricle.Draw, slowest: float) -> int:
        """Clips are padded to it: each new shape costs the kernels more set-up than the padding does work."""
        if not draw.training:
            return 0
        samples = round(draw.seconds * self.encoder.sample_rate / slowest) + 1
        return samples // self.encoder.hop if self.store is not None else samples


def _padded(signal: torch.Tensor, size: int) -> torch.Tensor:
    if len(signal) >= size:
        return signal
    return torch.cat([signal, signal.new_zeros(size - len(signal), *signal.shape[1:])])
