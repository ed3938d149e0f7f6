"""Each encoder family's fast path, on a small random model, against transformers' own pass in the CPU's fp32."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from auricle import devices
from auricle.commands.doctor.check import Finding, Visit, verdict
from auricle.commands.doctor.machine import precisions_of
from auricle.commands.doctor.short_runs import TOLERANCES
from auricle.encoders import SpeechEncoder, encoder_of, untrained_model
from auricle.encoders.whisper import new_whisper
from auricle.nn.int8 import has_int8

_SAMPLES = 16000
_INT8_TOLERANCE = 0.1
_TRANSFORMER = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 128}
_ON_WAVES = {**_TRANSFORMER, "conv_dim": [32] * 7}
_SIZES: dict[str, Mapping[str, object]] = {
    "wav2vec2": _ON_WAVES,
    "hubert": _ON_WAVES,
    "wavlm": _ON_WAVES,
    "data2vec-audio": _ON_WAVES,
    "wav2vec2-bert": _TRANSFORMER,
    "auricle_convnet": {"hidden_size": 64, "num_hidden_layers": 2},  # it has only its own pass, in the CPU's fp32
    # transformers fills Whisper's window with silence, so the window is as long as the clips.
    "whisper": {"d_model": 64, "encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 128}
    | {"max_source_positions": _SAMPLES // 320},
}


def against_transformers(visit: Visit) -> Iterator[Finding]:
    device = devices.choose_device(visit.device)
    allowed = {name: TOLERANCES[name] for name in precisions_of(device)}
    allowed |= {"int8": _INT8_TOLERANCE} if has_int8() else {}
    waves = 0.1 * torch.randn(2, _SAMPLES, generator=torch.Generator().manual_seed(0))
    for family in _SIZES:
        plain = _small_encoder(family)
        expected = _with_gradient(plain, plain.own_forward(waves, None, None))
        found = {name: _difference(_fast_pass(family, waves, device, name), expected) for name in allowed}
        text = ", ".join(f"{difference:.1e} in {name}" for name, difference in found.items())
        is_close = all(found[name] <= allowed[name] for name in allowed)
        yield Finding(family, verdict(is_close), f"it differs from transformers by {text}", found)


def _small_encoder(family: str) -> SpeechEncoder:
    torch.manual_seed(0)
    if family == "whisper":
        encoder: SpeechEncoder = new_whisper(_SIZES[family])
    else:
        encoder = encoder_of(untrained_model({"model_type": family, **_SIZES[family]}))
    encoder.model.eval()
    return encoder


def _fast_pass(family: str, waves: Tensor, device: torch.device, precision: str) -> list[Tensor]:
    encoder = _small_encoder(family)
    lengths = torch.full((len(waves),), _SAMPLES)
    if precision == "int8":
        with torch.no_grad():
            encoder.use_int8()
            return [encoder.fast(waves, lengths, None, None)]
    encoder.model.to(device)
    with devices.autocast(precision, device):
        frames = encoder.fast(waves.to(device), lengths.to(device), None, None)
    return _with_gradient(encoder, frames)


def _with_gradient(encoder: SpeechEncoder, frames: Tensor) -> list[Tensor]:
    """The frames, and the gradient of a fixed mixture of them over all weights."""
    frames = frames.float().cpu()
    frames.backward(torch.randn(frames.shape, generator=torch.Generator().manual_seed(0)))
    parts = [torch.zeros_like(each) if each.grad is None else each.grad for each in encoder.model.parameters()]
    return [frames.detach(), torch.cat([part.flatten() for part in parts]).cpu()]


def _difference(found: list[Tensor], expected: list[Tensor]) -> float:
    """The larger relative one. int8 has no gradient."""
    shares = [(ours - theirs).norm() / theirs.norm() for ours, theirs in zip(found, expected, strict=False)]
    return float(torch.stack(shares).max())  # unlike Python's max, it keeps a NaN
