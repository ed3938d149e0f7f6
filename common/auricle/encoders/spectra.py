"""Kaldi's log-mel spectra, as transformers' `SeamlessM4TFeatureExtractor` makes them, but on the device."""

import torch
import torch.nn.functional as F
from torch import Tensor

from auricle.encoders.blocks import within
from auricle.export.pretrained import Pretrained
from auricle.nn.mel import MelSpectrogram

WINDOW, HOP, USUAL_BANDS = 400, 160, 80  # that extractor fixes the first two
_FFT_SIZE = 512
_PRE_EMPHASIS = 0.97
_FULL_SCALE = 2.0**15
_FLOOR = 2.0**-23


def kaldi_filter_bank(extractor: Pretrained, model: Pretrained) -> MelSpectrogram:
    """To be made a part of `model`. It has no weights, but follows its device and mode."""
    window = torch.from_numpy(extractor.window)
    filters = torch.from_numpy(extractor.mel_filters).float()
    bank = MelSpectrogram(window, HOP, filters, fft_size=_FFT_SIZE, exportable=True, shaping=_emphasised)
    return bank.to(model.device).train(model.training)


def normalised_spectra(bank: MelSpectrogram, waves: Tensor, counts: Tensor | None, filler: float) -> Tensor:
    """[clips, spectra, bands], each band normalised over its clip. After a clip's `counts` spectra comes `filler`."""
    may_be_rounded = torch.is_autocast_enabled(waves.device.type) or (bank.training and torch.is_grad_enabled())
    with torch.autocast(waves.device.type, enabled=False):
        powers = _single_precision_powers(bank, waves) if may_be_rounded else bank(waves * _FULL_SCALE)
        levels = powers.clamp(min=_FLOOR).log()
        levels = levels - levels[:, :1]  # so that a band that never changes comes out as exactly 0
        real = torch.ones_like(levels[..., :1], dtype=torch.bool)
        if counts is not None:
            real = within(counts, levels.shape[1])[..., None]
        count = real.sum(1, keepdim=True)
        centred = (levels - (levels * real).sum(1, keepdim=True) / count) * real
        variance = centred.square().sum(1, keepdim=True) / (count - 1)
        return torch.where(real, centred * (variance + 1e-7).rsqrt(), filler)


def stacked(spectra: Tensor, frames: int, size: int, filler: float = 0.0) -> Tensor:
    """[clips, frames, size x bands]. Spectra that are left over are cut, and missing ones are `filler`."""
    padded = F.pad(spectra, (0, 0, 0, size + 1), value=filler)
    return padded[:, : frames * size].reshape(spectra.shape[0], frames, size * spectra.shape[2])


def _emphasised(frames: Tensor) -> Tensor:
    """Kaldi takes out each frame's mean, and then stresses its high frequencies."""
    frames = frames - frames.mean(-1, keepdim=True)
    return frames - _PRE_EMPHASIS * torch.cat([frames[..., :1], frames[..., :-1]], dim=-1)


def _single_precision_powers(bank: MelSpectrogram, waves: Tensor) -> Tensor:
    """The bank's own result, several times as fast. Only bands some 100 dB under a frame's loudest are less exact.

    The window is 0 at a frame's first sample, so the whole wave can be emphasised at once.
    """
    emphasised = waves - _PRE_EMPHASIS * F.pad(waves, (1, -1))
    offsets = (1 - _PRE_EMPHASIS) * waves.unfold(1, WINDOW, HOP).mean(-1, keepdim=True)
    window = F.pad(bank.window.float().to(waves.device) * _FULL_SCALE, (0, _FFT_SIZE - WINDOW))
    frames = F.pad(emphasised, (0, _FFT_SIZE - WINDOW)).unfold(1, _FFT_SIZE, HOP)
    squares = torch.view_as_real(torch.fft.rfft((frames - offsets).mul_(window))).square_()
    return (squares[..., 0] + squares[..., 1]) @ bank.filters
