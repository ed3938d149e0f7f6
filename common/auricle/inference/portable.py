"""A recogniser for other programs: one ONNX graph from the waveform to logits, and sherpa-onnx's list of tokens."""

import copy
from pathlib import Path

import torch
from torch import Tensor, nn

from auricle.encoders import SpeechEncoder, encoder_of
from auricle.export.onnx.conversion import Proto, save_checked_onnx, to_onnx
from auricle.files.atomic import write_text
from auricle.text.characters import BAR_TOKEN, SPACE_TOKEN, Vocabulary

_TOLERANCE = 1e-3  # as a share of the largest logit
_SHERPAS_EPSILON = 1e-5  # it divides a wave by the root of its variance plus this
_LEAST_SHORTFALL = 1e-4  # of a standardised variance from 1; less is lost in float32's rounding
_ABOVE_FULL_SCALE = 1.5
_NO_MEAN = 1e-4


class _Deployed(nn.Module):
    """From the audio as it is, so that users need no feature extractor."""

    def __init__(self, encoder: SpeechEncoder, restores_level: bool) -> None:
        super().__init__()
        self.model = copy.deepcopy(encoder.model).cpu()
        self.encoder = encoder_of(self.model, encoder.normalises)
        self.restores_level = restores_level
        self.eval()

    def forward(self, wave: Tensor) -> tuple[Tensor]:
        wave = _at_own_level(wave) if self.restores_level else wave
        return (self.encoder.head(self.encoder(self.encoder.prepare_batch(wave))),)


def _at_own_level(wave: Tensor) -> Tensor:
    """Undo sherpa-onnx's standardising, as Whisper and others hear the level. Any other wave stays as it is.

    A standardised wave has no mean, and peaks that no recording has. Its variance is v / (v + epsilon), which tells v.
    """
    exact = wave.double()
    is_standardised = (exact.mean().abs() < _NO_MEAN) & (wave.abs().amax(-1) > _ABOVE_FULL_SCALE)
    shortfall = (1 - (exact * exact).mean()).float().clamp(min=_LEAST_SHORTFALL)
    return wave * torch.where(is_standardised, (_SHERPAS_EPSILON / shortfall).sqrt(), 1.0)


def recogniser_onnx(encoder: SpeechEncoder) -> Proto:
    """From `waveform`, [1, samples], to `logits`, [1, frames, tokens]."""
    return _converted(_Deployed(encoder, restores_level=False))


@torch.no_grad()
def save_recogniser_onnx(encoder: SpeechEncoder, vocabulary: Vocabulary, folder: Path) -> None:
    """Write `model.onnx`, checked against PyTorch, and the `tokens.txt` with which sherpa-onnx runs it."""
    deployed = _Deployed(encoder, restores_level=True)
    checked = _noise(41_321)
    (logits,) = deployed(checked)
    tolerance = _TOLERANCE * max(1.0, float(logits.abs().max()))
    save_checked_onnx(_converted(deployed), folder / "model.onnx", checked, {"logits": logits}, tolerance)
    names = [token.replace(SPACE_TOKEN, "\u2581").replace(BAR_TOKEN, "|") for token in vocabulary.tokens]
    names[vocabulary.blank] = "<blk>"
    write_text(folder / "tokens.txt", "".join(f"{name} {number}\n" for number, name in enumerate(names)))


@torch.no_grad()
def _converted(deployed: _Deployed) -> Proto:
    return to_onnx(deployed, _noise(16_000), "waveform", ["logits"], free_batch=False, free_length=True)


def _noise(samples: int) -> Tensor:
    return 0.1 * torch.randn(1, samples, generator=torch.Generator().manual_seed(0))
