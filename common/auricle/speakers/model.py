"""The speaker model, which turns a short stretch of speech into a vector that stands for the voice."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import nn

from auricle.errors import InputError
from auricle.nn.mel import MelSpectrogram

RATE = 16_000
_LEVEL = 10 ** (-30 / 20)  # what it was trained on
_BATCH = 64
_BANDS = 40


class SpeakerModel(Protocol):
    """What the rest of this package needs of a model."""

    name: str  # stored vectors are of no use to a model with another
    width: int
    window_seconds: float  # the length that it hears best

    def embed(self, waves: Sequence[np.ndarray]) -> np.ndarray:
        """[waves, width], each of length 1. The waves are at `RATE`, and at most a window long."""


class Resemblyzer(nn.Module):
    """Resemble AI's voice encoder (Apache-2.0). Only its package's weights are used, as its code needs a compiler."""

    name = "resemblyzer"
    width = 256
    window_seconds = 1.6

    def __init__(self, weights: Path | None = None) -> None:
        from transformers.audio_utils import mel_filter_bank

        super().__init__()
        filters = mel_filter_bank(201, _BANDS, 0, RATE / 2, RATE, norm="slaney", mel_scale="slaney")
        self.mel = MelSpectrogram(torch.hann_window(400), 160, torch.from_numpy(filters).float(), padding="centre")
        self.lstm = nn.LSTM(_BANDS, self.width, num_layers=3, batch_first=True)
        self.linear = nn.Linear(self.width, self.width)
        weights = weights or _installed_weights()
        try:
            state = torch.load(weights, "cpu", weights_only=True)["model_state"]
            self.load_state_dict({name: state[name] for name in self.state_dict()})
        except Exception:  # torch lets many kinds through
            raise InputError(f"{weights} does not hold a speaker model. Give Resemblyzer's pretrained.pt.") from None

    @torch.inference_mode()
    def embed(self, waves: Sequence[np.ndarray]) -> np.ndarray:
        vectors = np.empty((len(waves), self.width), np.float32)
        by_length = np.argsort([len(wave) for wave in waves])
        for first in range(0, len(waves), _BATCH):
            batch = by_length[first : first + _BATCH]
            vectors[batch] = self._embed_batch([waves[at] for at in batch]).numpy()
        return vectors

    def _embed_batch(self, waves: list[np.ndarray]) -> torch.Tensor:
        levelled = (wave * _LEVEL / max(float(wave.std()), 1e-6) for wave in waves)
        frames = [self.mel(torch.from_numpy(wave)[None])[0] for wave in levelled]
        outputs, _ = self.lstm(nn.utils.rnn.pad_sequence(frames, batch_first=True))
        lasts = outputs[torch.arange(len(frames)), [len(each) - 1 for each in frames]]
        return nn.functional.normalize(self.linear(lasts).relu())


def _installed_weights() -> Path:
    package = importlib.util.find_spec("resemblyzer")
    if package is None or package.origin is None:
        raise InputError(
            "Telling voices apart needs a speaker model of 17 MB. Run `pip install --no-deps resemblyzer`, or name a "
            "copy of its pretrained.pt with --speaker_model. To do without, give --speakers=off."
        )
    return Path(package.origin).with_name("pretrained.pt")
