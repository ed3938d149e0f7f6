"""A ConvNet: centred convolutional blocks over log-mel spectra, at 50 frames a second. It is made to be a student."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor

from auricle.encoders.block_head import ConvBlock
from auricle.encoders.blocks import masked, surviving, within
from auricle.encoders.interface import Compile, Count, Entries, Masks, SpeechEncoder
from auricle.encoders.spectra import HOP, WINDOW, stacked
from auricle.export.pretrained import Pretrained
from auricle.nn.functional import in_layer
from auricle.nn.mel import MelSpectrogram

MODEL_TYPE = "auricle_convnet"
BANDS = 80
STACK = 2  # spectra in a frame
_OWN_ENTRIES = ("hidden_dropout", "layerdrop", "vocab_size", "pad_token_id")
_FFT_SIZE = 512
_QUIET = 1e-2  # a spectrum with this share of the usual power counts half towards a clip's mean
_FLOOR = 1e-8  # as a share of the usual power
_TINY = 1e-12
_USUAL_SPREAD = 3.0  # of the logarithms


class ConvNet(SpeechEncoder):
    """It has no attention, so its cost grows with a recording's length and no faster."""

    model_types = (MODEL_TYPE,)
    extractor_class = "Wav2Vec2FeatureExtractor"  # which only pads: the spectra are a part of the model
    has_ctc_class = False
    lora_targets = ("gate", "mix", "widen", "narrow")
    shortest = WINDOW + (STACK - 1) * HOP
    hop = STACK * HOP

    def __init__(self, model: Pretrained, normalises: bool | None = None) -> None:
        from transformers.audio_utils import mel_filter_bank

        super().__init__(model, normalises)
        self.untested = []  # transformers has no pass of its own to fall back on
        rate = self.sample_rate
        filters = torch.from_numpy(mel_filter_bank(_FFT_SIZE // 2 + 1, BANDS, 20, rate / 2, rate, mel_scale="htk"))
        mel = MelSpectrogram(torch.hann_window(WINDOW), HOP, filters.float(), fft_size=_FFT_SIZE, exportable=True)
        self.body.mel = mel.to(model.device)  # no weights, but it moves with the model
        self._layer: Callable[..., Tensor] = _layer

    @classmethod
    def load(cls, source: str, ctc_head: bool = False, may_lack: tuple[str, ...] = (), **config: object) -> Self:
        """`config` has wav2vec 2.0's names. Those of parts that a ConvNet lacks, such as attention, change nothing."""
        return super().load(source, ctc_head, may_lack, **_own(config))

    @classmethod
    def model_class(cls, source: str, ctc_head: bool) -> Pretrained:
        from auricle.encoders.convnet_model import ConvNetForCTC, ConvNetModel

        return ConvNetForCTC if ctc_head else ConvNetModel

    @classmethod
    def frame_counter(cls, config: Entries, extractor: Entries) -> Callable[[int], int]:
        return lambda samples: cls.frames_of(samples, None, extractor)

    @classmethod
    def frames_of(cls, samples: Count, config: Pretrained, extractor: Entries) -> Count:
        return (samples - cls.shortest) // cls.hop + 1

    def fast(self, inputs: Tensor, lengths: Tensor | None, layer: int | None, masks: Masks | None) -> Tensor:
        body = self.body
        config = self.model.config
        features = self._features(inputs, lengths)
        valid = None if lengths is None else self.valid_frames(features, lengths)
        hidden = masked(body.projection(features), masks, body)
        rate = config.hidden_dropout if body.training else 0.0
        layer_drop = config.layerdrop if body.training and self.drops_layers() else 0.0
        for block in surviving(list(body.encoder.layers)[:layer], layer_drop):
            hidden = in_layer(block, self.run, self._layer, block, hidden, valid, rate)
        return body.encoder.layer_norm(hidden) if layer in (None, self.depth) else hidden

    def own_forward(self, waves: Tensor, layer: int | None, masks: Masks | None) -> Tensor:
        return self.fast(waves, None, layer, masks)

    def compile_with(self, compiled: Compile) -> None:
        self._layer = compiled(_layer)

    def _features(self, waves: Tensor, lengths: Tensor | None) -> Tensor:
        """[clips, frames, stacked bands]: log-mel levels, less each band's mean over the clip's loud spectra.

        So neither the gain nor the amount of silence changes them, and a model that learnt from speech alone can hear
        whole recordings.
        """
        with torch.autocast(waves.device.type, enabled=False):
            bands = self.body.mel(waves)
            power = bands.sum(-1, keepdim=True)
            if lengths is not None:
                power = power * within((lengths - WINDOW) // HOP + 1, power.shape[1])[..., None]
            amplitude = power.sqrt()
            usual = (power.sum(1, keepdim=True) / (amplitude.sum(1, keepdim=True) + _TINY)).square() + _TINY
            levels = (bands / usual + _FLOOR).log()
            weights = power / (power + _QUIET * usual)
            means = (levels * weights).sum(1, keepdim=True) / (weights.sum(1, keepdim=True) + _TINY)
            return stacked((levels - means) / _USUAL_SPREAD, self.count_frames(waves.shape[1]), STACK)

    def _extractor_settings(self) -> dict[str, object]:
        return {"do_normalize": False}


def new_convnet(hidden_size: int, num_hidden_layers: int, **config: object) -> Pretrained:
    """A ConvNet's model with random weights. With a `vocab_size`, it has a CTC head."""
    from auricle.encoders.convnet_model import ConvNetConfig, ConvNetForCTC, ConvNetModel

    model_class = ConvNetForCTC if config.get("vocab_size") else ConvNetModel
    return model_class(ConvNetConfig(hidden_size=hidden_size, num_hidden_layers=num_hidden_layers, **_own(config)))


def _own(config: Entries) -> dict:
    return {name: value for name, value in config.items() if name in _OWN_ENTRIES}


def _layer(block: ConvBlock, hidden: Tensor, valid: Tensor | None, rate: float) -> Tensor:
    return block.forward(hidden, valid, rate)
