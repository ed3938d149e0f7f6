"""PANNs' Cnn14 (Kong et al., 2020) and the piano-transcription CRNN (Kong et al., 2021).

Their weights have the names that the published checkpoints use.
"""

import pickle
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import auricle

from .encoders import Encoder, LogMel, at_least, by_length

_KEYS = 88
_PIANO_EPSILON = 0.01  # what the published CRNN's two-dimensional batch norms were trained with
_NOT_NEEDED = ("spectrogram_extractor.", "logmel_extractor.", "fc_audioset.")  # constants, and AudioSet's classes


class ConvBlock(nn.Module):
    def __init__(self, before: int, after: int, pool: tuple[int, int], epsilon: float = 1e-5) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(before, after, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(after, epsilon)
        self.conv2 = nn.Conv2d(after, after, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(after, epsilon)
        self.pool = pool

    def forward(self, image: Tensor) -> Tensor:
        image = self.bn2(self.conv2(self.bn1(self.conv1(image)).relu())).relu()
        return F.dropout(F.avg_pool2d(image, self.pool), 0.2, self.training)


class _OnSpectrograms(Encoder):
    mel: LogMel
    bn0: nn.BatchNorm2d

    def forward(self, waves: list[Tensor]) -> list[Tensor]:
        if not self.training:
            return by_length(self.encode, waves)
        # Batch norm needs the whole batch, so shorter clips are looped.
        longest = max(map(len, waves))
        frames = self.encode(torch.stack([wave.repeat(-(-longest // len(wave)))[:longest] for wave in waves]))
        return [row[: len(wave) // self.mel.hop + 1] for row, wave in zip(frames, waves, strict=True)]

    def encode(self, waves: Tensor) -> Tensor:
        raise NotImplementedError

    def image(self, waves: Tensor) -> Tensor:
        """[clips, 1, frames, bands] of decibels, normalised band by band."""
        return self.bn0(10 * self.mel(waves).mT[..., None]).transpose(1, 3)


class Cnn14(_OnSpectrograms):
    sample_rate = 32000
    frames_per_second = 0.0
    width = 2048

    def __init__(self) -> None:
        super().__init__()
        self.mel = LogMel(self.sample_rate, 1024, 64, 50, 14000)
        self.bn0 = nn.BatchNorm2d(64)
        for number, channels in enumerate(pairwise([1, 64, 128, 256, 512, 1024, 2048]), 1):
            self.add_module(f"conv_block{number}", ConvBlock(*channels, (2, 2) if number < 6 else (1, 1)))
        self.fc1 = nn.Linear(self.width, self.width)

    def encode(self, waves: Tensor) -> Tensor:
        image = self.image(at_least(waves, 32 * self.mel.hop))  # five halvings must leave a frame
        for block in _conv_blocks(self):
            image = self.run(block, image)
        frames = image.mean(3)
        return self.fc1(F.dropout(frames.max(2).values + frames.mean(2), 0.5, self.training)).relu()[:, None]


class _PianoRoll(nn.Module):
    """One of the CRNN's four branches."""

    def __init__(self) -> None:
        super().__init__()
        for number, channels in enumerate(pairwise([1, 48, 64, 96, 128]), 1):
            self.add_module(f"conv_block{number}", ConvBlock(*channels, (1, 2), _PIANO_EPSILON))
        self.fc5 = nn.Linear(128 * 14, 768, bias=False)
        self.bn5 = nn.BatchNorm1d(768, momentum=0.01)
        self.gru = nn.GRU(768, 256, 2, batch_first=True, bidirectional=True)
        self.fc = nn.Linear(512, _KEYS)

    def forward(self, image: Tensor) -> Tensor:
        for block in _conv_blocks(self):
            image = block(image)
        frames = self.bn5(self.fc5(image.transpose(1, 2).flatten(2)).mT).mT.relu()
        return _key_probabilities(self.gru, self.fc, F.dropout(frames, 0.5, self.training))


class PianoCRNN(_OnSpectrograms):
    """Each frame has the onset, offset, frame and velocity rolls of the 88 keys."""

    frames_per_second = 100.0
    width = 4 * _KEYS

    def __init__(self) -> None:
        super().__init__()
        self.mel = LogMel(self.sample_rate, 2048, 229, 30, 8000)
        self.bn0 = nn.BatchNorm2d(229, _PIANO_EPSILON)
        self.frame_model = _PianoRoll()
        self.velocity_model = _PianoRoll()
        self.reg_onset_model = _PianoRoll()
        self.reg_offset_model = _PianoRoll()
        self.reg_onset_gru = nn.GRU(2 * _KEYS, 256, batch_first=True, bidirectional=True)
        self.frame_gru = nn.GRU(3 * _KEYS, 256, batch_first=True, bidirectional=True)
        self.reg_onset_fc = nn.Linear(512, _KEYS)
        self.frame_fc = nn.Linear(512, _KEYS)

    def encode(self, waves: Tensor) -> Tensor:
        image = self.image(waves)
        branches = (self.reg_onset_model, self.reg_offset_model, self.frame_model, self.velocity_model)
        onset, offset, frame, velocity = (self.run(branch, image) for branch in branches)
        loud_onset = onset.clamp(min=1e-12).sqrt() * velocity.detach()  # the root has no gradient at 0
        onset = _key_probabilities(self.reg_onset_gru, self.reg_onset_fc, torch.cat([onset, loud_onset], 2))
        frame = _key_probabilities(
            self.frame_gru, self.frame_fc, torch.cat([frame, onset.detach(), offset.detach()], 2)
        )
        return torch.cat([onset, offset, frame, velocity], 2)


def _conv_blocks(module: nn.Module) -> list[nn.Module]:
    return [child for child in module.children() if isinstance(child, ConvBlock)]


def _key_probabilities(gru: nn.GRU, linear: nn.Linear, frames: Tensor) -> Tensor:
    return linear(F.dropout(gru(frames.float())[0], 0.5, gru.training)).float().sigmoid()


def load_checkpoint(encoder: Encoder, path: str) -> None:
    """Strictly, and without running any code that the file may hold."""
    rebuild = np.empty(0).__reduce__()[0]  # the published files also hold their sampler's NumPy arrays
    arrays: list[Any] = [rebuild, (rebuild, "numpy.core.multiarray._reconstruct"), np.ndarray, np.dtype]
    try:
        with torch.serialization.safe_globals([*arrays, *(type(np.dtype(code)) for code in "?bhilBHILfd")]):
            content = torch.load(path, map_location="cpu", weights_only=True)
        weights = content.get("model", content)
        weights = weights.get("note_model", weights)
        encoder.load_state_dict({name: value for name, value in weights.items() if not name.startswith(_NOT_NEEDED)})
    except (OSError, EOFError, RuntimeError, KeyError, AttributeError, pickle.UnpicklingError) as error:
        raise auricle.InputError(
            f"encoder_source {path} is not a checkpoint of {type(encoder).__name__} ({str(error)[:300]}). "
            "Give the published .pth file, or null to train from scratch."
        ) from None
