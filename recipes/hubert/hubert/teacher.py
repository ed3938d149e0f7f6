"""What says how each frame of clean audio should be heard: a trained model, or with none, cepstra."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor
from torchaudio.functional import compute_deltas, create_dct, melscale_fbanks

import auricle
from auricle.data import derive_seed
from auricle.encoders import load_encoder
from auricle.nn import MelSpectrogram, has_int8
from auricle.text import Vocabulary, read_vocabulary
from auricle.training import digest

_USUAL_DEPTHS = {"frames": (3 / 8, 5 / 8), "clusters": (1 / 2,)}  # the last layers serve a model's own objective


class Teacher(Protocol):
    """A row of its output has `width` features, and then a logit for each token of a recogniser."""

    hop: int  # samples from one row to the next
    shortest: int  # the samples that make one row
    width: int

    def __call__(self, waves: Tensor) -> Tensor:
        """[clips, frames, row] for equally long clips at their own level."""

    def inferring(self) -> AbstractContextManager[None]:
        """A block for much of that work."""


class Cepstra:
    """13 cepstral coefficients with their first and second differences, as in HuBERT's first round."""

    hop = 320
    shortest = 400
    width = 39

    def __init__(self, device: torch.device) -> None:
        filters = melscale_fbanks(257, 20.0, 8000.0, 23, 16000)
        self.mel = MelSpectrogram(torch.hann_window(self.shortest), self.hop // 2, filters, fft_size=512).to(device)
        lifter = 1 + 11 * torch.sin(torch.pi * torch.arange(13) / 22)  # Kaldi's, or loudness would decide the clusters
        self.cosines = (create_dct(13, 23, "ortho") * lifter).to(device)

    def __call__(self, waves: Tensor) -> Tensor:
        with torch.autocast(waves.device.type, enabled=False):
            cepstra = ((self.mel(waves) + 1e-10).log() @ self.cosines).mT
            slopes = compute_deltas(cepstra)
            return torch.cat([cepstra, slopes, compute_deltas(slopes)], dim=1).mT[:, ::2]

    def inferring(self) -> AbstractContextManager[None]:
        return nullcontext()


class TrainedTeacher:
    """Some layers of a speech encoder, side by side, and with a `vocabulary` also its CTC head's logits."""

    def __init__(self, brain: auricle.StepBrain) -> None:
        hparams = brain.hparams
        vocabulary = hparams.vocabulary
        self.encoder = encoder = load_encoder(hparams.teacher, ctc_head=vocabulary is not None)
        self.device = brain.ranks.device
        self.hop = encoder.hop
        self.shortest = encoder.shortest
        self.tokens = len(vocabulary) if vocabulary else 0
        read_by_head = getattr(encoder, "head_layers", ())
        self.head_layers = list(read_by_head or [encoder.depth]) if vocabulary else []
        self.layers = _choose_layers(hparams, encoder.depth, read_by_head)
        self.width = encoder.width * len(self.layers)
        self._wanted = sorted({*self.layers, *self.head_layers})
        # One layer more than is read, or a final norm would be applied to an inner layer.
        encoder.keep_layers(min(encoder.depth, self._wanted[-1] + 1), resets_norm=False)
        encoder.model.eval().requires_grad_(False)
        self.is_int8 = hparams.teacher_int8 and self.device.type == "cpu" and has_int8()
        self.precision = "fp32" if self.is_int8 else brain.precision
        self._autocast = partial(torch.autocast, "cpu", enabled=False) if self.is_int8 else brain.autocast
        self._is_ready = False

    def identity(self) -> int:
        """Teachers that share it give the same rows. Ask before it has heard anything, as int8 drops weights."""
        encoder = self.encoder
        weights = {name: weight for name, weight in encoder.model.state_dict().items() if "masked_spec" not in name}
        method = [self.layers, self.precision, self.is_int8, encoder.extractor.to_json_string()]
        return derive_seed(digest(weights).numpy().tobytes().hex(), ascii(method))

    @torch.no_grad()
    def __call__(self, waves: Tensor) -> Tensor:
        encoder = self._ready()
        wanted = self._wanted
        with self._autocast():
            frames = dict(zip(wanted, encoder.layers(encoder.prepare_batch(waves), None, wanted), strict=True))
            parts = [frames[layer] for layer in self.layers]
            if self.head_layers:
                parts.append(encoder.head(torch.cat([frames[layer] for layer in self.head_layers], dim=-1)))
        return torch.cat([part.float() for part in parts], dim=-1)

    @contextmanager
    def inferring(self) -> Iterator[None]:
        with self._ready().inferring(self.precision):
            yield

    def _ready(self) -> auricle.SpeechEncoder:
        """Not before it is needed: a run whose rows are all stored never moves or converts it."""
        if not self._is_ready:
            self.encoder.model.to(self.device)
            if self.is_int8:
                self.encoder.use_int8(self._wanted[-1])
            self._is_ready = True
        return self.encoder


def taught_vocabulary(teacher: str | None, output_weight: float) -> Vocabulary | None:
    """That of a teacher whose CTC outputs are learnt too."""
    return read_vocabulary(teacher) if teacher and output_weight else None


def _choose_layers(hparams: Any, depth: int, read_by_head: Sequence[int]) -> list[int]:
    layers = hparams.teacher_layers
    if layers == "auto":
        layers = read_by_head or sorted({max(1, round(share * depth)) for share in _USUAL_DEPTHS[hparams.targets]})
    if not layers or max(layers) > depth:
        raise auricle.InputError(f"teacher_layers={layers}: {hparams.teacher} has layers 0 to {depth}. Name some.")
    return list(layers)
