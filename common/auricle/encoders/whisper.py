"""Whisper's encoder, on only the frames that a clip needs. Longer clips than its 30 s are heard piece by piece."""

from contextlib import ExitStack
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from auricle.encoders.blocks import masked, self_attention, surviving, within
from auricle.encoders.interface import Compile, Count, Entries, Masks, SpeechEncoder
from auricle.encoders.plain import HOOKED
from auricle.encoders.switches import free
from auricle.errors import InputError
from auricle.export.pretrained import Pretrained
from auricle.nn.functional import convolve, dropout, in_layer
from auricle.nn.mel import MelSpectrogram

_USUAL_HOP = 160
_DYNAMIC_RANGE = 8.0  # in powers of ten, below a clip's loudest level
_OWN_NAMES = {"hidden_dropout": "dropout", "layerdrop": "encoder_layerdrop"}
_NOT_IN_WHISPER = ("feat_proj_dropout", "final_dropout")


class Whisper(SpeechEncoder):
    model_types = ("whisper",)
    extractor_class = "WhisperFeatureExtractor"
    usual_head_convolutions = 2
    has_ctc_class = False
    lora_targets = ("q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2")
    fast_switches = {  # noqa: RUF012
        **free("d_model encoder_layers encoder_attention_heads encoder_ffn_dim activation_function num_mel_bins"),
        **free("dropout attention_dropout activation_dropout encoder_layerdrop max_source_positions"),
        # The decoder's:
        **free("decoder_layers decoder_attention_heads decoder_ffn_dim decoder_layerdrop max_target_positions"),
        **free("suppress_tokens begin_suppress_tokens forced_decoder_ids max_length use_cache scale_embedding"),
        **free("median_filter_width num_hidden_layers tie_word_embeddings"),
    }

    def __init__(self, model: Pretrained, normalises: bool | None = None) -> None:
        super().__init__(model, normalises)
        extractor = self.extractor
        bands = model.config.num_mel_bins
        if extractor.feature_size != bands:
            raise InputError(
                f"This model takes {bands} mel bands, and its feature extractor gives {extractor.feature_size}. "
                "Correct its preprocessor_config.json."
            )
        self.shortest = self.hop
        self.longest = model.config.max_source_positions * self.hop
        self.max_seconds = self.longest / self.sample_rate
        window = torch.hann_window(extractor.n_fft)
        filters = torch.from_numpy(extractor.mel_filters).float()
        mel = MelSpectrogram(window, extractor.hop_length, filters, padding="centre", exportable=True)
        self.body.mel = mel.to(model.device)  # no weights, but it moves with the model
        self._layer = _layer

    @classmethod
    def load(cls, source: str, ctc_head: bool = False, may_lack: tuple[str, ...] = (), **config: object) -> Self:
        """`config` has wav2vec 2.0's names, and Whisper has no dropout after its convolutions or before a head."""
        entries = {_OWN_NAMES.get(name, name): value for name, value in config.items() if name not in _NOT_IN_WHISPER}
        encoder = super().load(source, ctc_head, may_lack, **entries)
        if "final_dropout" in config:
            encoder.model.config.final_dropout = config["final_dropout"]
        return encoder

    @classmethod
    def model_class(cls, source: str, ctc_head: bool) -> Pretrained:
        from auricle.encoders.whisper_model import WhisperEncoderForCTC, WhisperEncoderModel

        return WhisperEncoderForCTC if ctc_head else WhisperEncoderModel

    @classmethod
    def frames_of(cls, samples: Count, config: Pretrained, extractor: Entries) -> Count:
        return samples // (2 * int(str(extractor.get("hop_length", _USUAL_HOP))))

    @property
    def hop(self) -> int:
        return 2 * self.extractor.hop_length

    def model_inputs(self, waves: Tensor) -> Tensor:
        """[clips, spectra, bands], for up to 30 s: the start of what the extractor makes of them and its silence."""
        padded = F.pad(waves, (0, 2 * self.extractor.n_fft))[:, : self.longest]
        return self.log_mel(padded)[:, : 2 * self.count_frames(waves.shape[1])]

    def log_mel(self, waves: Tensor) -> Tensor:
        """[clips, spectra, bands] on Whisper's scale, of the waves as they are."""
        with torch.autocast(waves.device.type, enabled=False):
            levels = self.body.mel(waves)[:, :-1].clamp(min=1e-10).log10()
            levels = torch.maximum(levels, levels.amax((1, 2), keepdim=True) - _DYNAMIC_RANGE)
        return (levels + 4) / 4

    def __call__(
        self, inputs: Tensor, lengths: Tensor | None = None, layer: int | None = None, masks: Masks | None = None
    ) -> Tensor:
        if inputs.shape[1] <= self.longest:
            return super().__call__(inputs, lengths, layer, masks)
        pieces = []
        for start in range(0, inputs.shape[1] - self.hop + 1, self.longest):
            piece = inputs[:, start : start + self.longest]
            first = start // self.hop
            # A clip that has ended keeps one frame, as attention to none gives NaN.
            left = None if lengths is None else (lengths - start).clamp(self.hop, piece.shape[1])
            own = masks and Masks(masks.frames[:, first : first + self.count_frames(piece.shape[1])], masks.channels)
            pieces.append(super().__call__(piece, left, layer, own))
        return torch.cat(pieces, dim=1)

    def fast(self, inputs: Tensor, lengths: Tensor | None, layer: int | None, masks: Masks | None) -> Tensor:
        features = self.model_inputs(inputs)
        real = None if lengths is None else within(2 * self.count_frames(lengths), features.shape[1])
        return self.encode(features, real, layer, masks)

    def encode(
        self, features: Tensor, real: Tensor | None, layer: int | None = None, masks: Masks | None = None
    ) -> Tensor:
        """The pass from `log_mel` onwards. `real` is [clips, spectra], and False on padding."""
        encoder = self.body.encoder
        hidden = masked(_convolutions(encoder, features, real), masks, self.body)
        hidden = hidden + encoder.embed_positions.weight[: hidden.shape[1]]
        hidden = dropout(hidden, encoder.dropout if encoder.training else 0.0)
        layer_drop = encoder.layerdrop if encoder.training and self.drops_layers() else 0.0
        for block in surviving(list(encoder.layers)[:layer], layer_drop):
            hidden = in_layer(block, self.run, self._layer, block, hidden, None if real is None else real[:, ::2])
        return encoder.layer_norm(hidden) if layer in (None, self.depth) else hidden

    def own_forward(self, waves: Tensor, layer: int | None, masks: Masks | None) -> Tensor:
        """It insists on 30 s, so here the clip is followed by silence."""
        encoder = self.body.encoder
        frames = self.count_frames(waves.shape[1])
        taken = []
        features = self.model_inputs(F.pad(waves, (0, self.longest - waves.shape[1]))).mT

        def hide(_: object, given: object, output: Tensor) -> Tensor:
            padded = masks and Masks(F.pad(masks.frames, (0, output.shape[2] - masks.frames.shape[1])), masks.channels)
            return masked(output.mT, padded, self.body).mT

        with HOOKED, ExitStack() as undo:
            undo.callback(setattr, encoder, "layerdrop", encoder.layerdrop)
            undo.enter_context(encoder.conv2.register_forward_hook(hide))
            if layer not in (None, self.depth):
                undo.enter_context(encoder.layers[layer].register_forward_pre_hook(lambda _, x: taken.append(x[0])))
            if layer not in (None, self.depth) or not self.drops_layers():
                encoder.layerdrop = 0.0
            output = encoder(features).last_hidden_state
        return (taken[0] if taken else output)[:, :frames]

    def new_head(self, tokens: int, convolutions: int = 0, width: int = 0) -> None:
        from auricle.encoders.whisper_model import ctc_head

        self.model.config.update({"vocab_size": tokens, "ctc_head_convolutions": convolutions, "ctc_head_width": width})
        self.model.lm_head = ctc_head(self.model.config)

    def head(self, frames: Tensor, lengths: Tensor | None = None) -> Tensor:
        if lengths is None or not getattr(self.model.config, "ctc_head_convolutions", 0):
            return self.model.lm_head(frames)
        return self.model.lm_head(frames, self.valid_frames(frames, lengths))

    def freeze_front_end(self, frozen: bool = True) -> None:
        for convolution in (self.body.encoder.conv1, self.body.encoder.conv2):
            convolution.requires_grad_(not frozen)
        self.body.encoder.embed_positions.requires_grad_(False)  # sines, which loading makes trainable

    def compile_with(self, compiled: Compile) -> None:
        self._layer = compiled(_layer)

    def _extractor_settings(self) -> dict[str, object]:
        return {"feature_size": self.model.config.num_mel_bins} | super()._extractor_settings()


def new_whisper(config: Entries) -> Whisper:
    """A Whisper encoder with random weights, from the entries of a config.json."""
    from transformers import WhisperConfig

    from auricle.encoders.whisper_model import WhisperEncoderModel

    return Whisper(WhisperEncoderModel(WhisperConfig(**config)))


def _convolutions(encoder: Pretrained, features: Tensor, real: Tensor | None) -> Tensor:
    features = features if real is None else features * real[..., None]
    hidden = F.gelu(convolve(features, encoder.conv1.weight, encoder.conv1.bias, padding=1))
    hidden = hidden if real is None else hidden * real[..., None]  # the last frame of an odd count reaches past it
    return F.gelu(convolve(hidden, encoder.conv2.weight, encoder.conv2.bias, stride=2, padding=1))


def _layer(layer: Pretrained, hidden: Tensor, valid: Tensor | None) -> Tensor:
    outer, inner = (layer.dropout, layer.activation_dropout) if layer.training else (0.0, 0.0)
    heard = layer.self_attn_layer_norm(hidden)
    hidden = dropout(self_attention(layer.self_attn, heard, heard, valid), outer, hidden)
    widened = dropout(layer.activation_fn(layer.fc1(layer.final_layer_norm(hidden))), inner)
    return dropout(layer.fc2(widened), outer, hidden)
