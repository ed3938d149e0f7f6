"""Wav2Vec2-BERT: a conformer over stacked mel frames."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from auricle import devices
from auricle.encoders import conformer_fast
from auricle.encoders.block_head import BlockHead
from auricle.encoders.blocks import masked, rate_of, surviving
from auricle.encoders.interface import Compile, Count, Entries, Masks, SpeechEncoder
from auricle.encoders.plain import subsampling
from auricle.encoders.spectra import HOP, USUAL_BANDS, WINDOW, kaldi_filter_bank, normalised_spectra, stacked
from auricle.errors import InputError
from auricle.export.pretrained import Pretrained, read_model_file
from auricle.nn.functional import dropout, in_layer
from auricle.nn.packed import pack


class Conformer(SpeechEncoder):
    """The encoder of Wav2Vec2-BERT. It can carry a head of blocks, which reads several of its layers."""

    model_types = ("wav2vec2-bert",)
    extractor_class = "SeamlessM4TFeatureExtractor"
    fast_switches = conformer_fast.SWITCHES
    lora_targets = ("linear_q", "linear_k", "linear_v", "linear_out", "intermediate_dense", "output_dense")

    def __init__(self, model: Pretrained, normalises: bool | None = None) -> None:
        super().__init__(model, normalises)
        bands = self.extractor.num_mel_bins
        stack = self.extractor.stride
        width = model.config.feature_projection_input_dim
        if bands * stack != width or stack % 2:
            raise InputError(
                f"This model takes {width} inputs, and its feature extractor stacks {stack} frames of {bands} bands. "
                "They must agree, with an even stride. Correct its preprocessor_config.json."
            )
        self.shortest = WINDOW + (stack - 1) * HOP
        self.body.mel = kaldi_filter_bank(self.extractor, model)
        self._layer = conformer_fast.layer
        self.has_ctc_class = not self.head_layers

    @classmethod
    def model_class(cls, source: str, ctc_head: bool) -> Pretrained:
        if not (ctc_head and read_model_file(source, "config.json").get("ctc_head_blocks")):
            return super().model_class(source, ctc_head)
        from auricle.encoders.conformer_model import Wav2Vec2BertBlocksForCTC

        return Wav2Vec2BertBlocksForCTC

    @classmethod
    def frames_of(cls, samples: Count, config: Pretrained, extractor: Entries) -> Count:
        frames = _count_stacks(_count_spectra(samples), _stack_size(config, extractor))
        for _ in range(config.num_adapter_layers if config.add_adapter else 0):
            padding = config.adapter_stride // 2
            frames = (frames + 2 * padding - config.adapter_kernel_size) // config.adapter_stride + 1
        return frames

    @property
    def hop(self) -> int:
        return HOP * self.extractor.stride * subsampling(self.model.config)

    @property
    def head_layers(self) -> Sequence[int]:
        """Those that a head of blocks reads. Unless a `layer` is named, the output is theirs, side by side."""
        has_blocks = isinstance(getattr(self.model, "lm_head", None), BlockHead)
        return self.model.config.ctc_head_layers if has_blocks else ()

    def new_head(self, tokens: int, convolutions: int = 0, width: int = 0) -> None:
        super().new_head(tokens, convolutions, width)
        vars(self.model.config).pop("ctc_head_blocks", None)

    def new_block_head(self, tokens: int, blocks: int, width: int, layers: Sequence[int], components: int = 0) -> None:
        """Give the model a `BlockHead` with random weights, which reads those layers."""
        if self.untested:
            raise InputError(f"head_blocks needs the fast path, which is not tested with {', '.join(self.untested)}.")
        if not layers or list(layers) != sorted(set(layers)) or layers[-1] != self.depth:
            raise InputError(f"head_layers must rise, and end with the encoder's last layer, {self.depth}.")
        if width == self.width:
            raise InputError(f"With head_width={width}, transformers would take this head for its own. Choose another.")
        sizes = {"ctc_head_blocks": blocks, "ctc_head_width": width, "ctc_head_layers": list(layers)}
        self.model.config.update({"vocab_size": tokens, "ctc_head_components": components, **sizes})
        self.model.lm_head = BlockHead(self.model.config)

    def head(self, frames: Tensor, lengths: Tensor | None = None, masks: Masks | None = None) -> Tensor:
        """A head of blocks can hide parts of its own input."""
        if not self.head_layers:
            return super().head(frames, lengths)
        return self.model.lm_head(frames, None if lengths is None else self.valid_frames(frames, lengths), masks)

    def from_lowest(self, frames: Tensor, lengths: Tensor | None) -> Tensor:
        """The output, computed again from the first of the `head_layers` in it. Only the layers above that one run."""
        hidden = frames[..., : self.width]
        outputs = [hidden]
        for start, stop in pairwise(self.head_layers):
            outputs.append(self._through(slice(start, stop), outputs[-1], lengths))
        return torch.cat(outputs, dim=-1)

    def pack_weights(self, precision: str, layers: int | None = None) -> list[Pretrained]:
        if precision == "int8":
            return super().pack_weights(precision, layers)
        return [] if self.untested else pack(self._products(layers), precision)

    def model_inputs(self, waves: Tensor, lengths: Tensor | None = None) -> Tensor:
        """[clips, frames, stacked bands]: log-mel levels, with each band normalised over its clip."""
        filler = self.extractor.padding_value
        stack = self.extractor.stride
        spectra = normalised_spectra(self.body.mel, waves, None if lengths is None else _count_spectra(lengths), filler)
        return stacked(spectra, _count_stacks(spectra.shape[1], stack), stack, filler)

    def fast(self, inputs: Tensor, lengths: Tensor | None, layer: int | None, masks: Masks | None) -> Tensor:
        return self._encode(self.model_inputs(inputs, lengths), lengths, layer, masks)

    def spectra(self, waves: Tensor) -> Tensor:
        return super().spectra(waves) if self.untested else self.model_inputs(waves)

    def given_spectra(self, waves: Tensor, spectra: Tensor, masks: Masks | None) -> Tensor:
        return self(waves, masks=masks) if self.untested else self._encode(spectra, None, None, masks)

    def _encode(self, spectra: Tensor, lengths: Tensor | None, layer: int | None, masks: Masks | None) -> Tensor:
        projection = self.body.feature_projection
        encoder = self.body.encoder
        hidden = projection.projection(projection.layer_norm(spectra))
        hidden = masked(dropout(hidden, rate_of(projection.dropout)), masks, self.body)
        hidden = dropout(hidden, rate_of(encoder.dropout))
        if layer is None and self.head_layers:
            return self.from_lowest(self._through(slice(self.head_layers[0]), hidden, lengths), lengths)
        return self._through(slice(layer), hidden, lengths)

    def _through(self, layers: slice, hidden: Tensor, lengths: Tensor | None) -> Tensor:
        encoder = self.body.encoder
        valid = None if lengths is None else self.valid_frames(hidden, lengths)
        positions = conformer_fast.positions(encoder, hidden)
        layer_drop = self.model.config.layerdrop if encoder.training and self.drops_layers() else 0.0
        for block in surviving(list(encoder.layers)[layers], layer_drop):
            hidden = in_layer(block, self.run, self._layer, block, hidden, valid, positions)
        return hidden

    def compile_with(self, compiled: Compile) -> None:
        self._layer = compiled(conformer_fast.layer)

    def _products(self, layers: int | None) -> list[Pretrained]:
        if self.untested:
            return super()._products(layers)
        modules = self.body.encoder.layers[:layers].modules()
        return [each for each in modules if type(each) is torch.nn.Linear or _is_pointwise(each)]

    def _products_for_bf16(self) -> list[Pretrained]:
        if self.untested or not devices.has_fast_bf16(torch.device("cpu")):
            return []
        blocks = [layer.self_attn for layer in self.body.encoder.layers]
        return [each for block in blocks for each in (block.linear_q, block.linear_k, block.linear_v)]

    def _extractor_settings(self) -> dict[str, object]:
        settings = super()._extractor_settings()
        return settings | {"stride": _stack_size(self.model.config, settings)}


def _is_pointwise(module: torch.nn.Module) -> bool:
    return isinstance(module, torch.nn.Conv1d) and module.kernel_size == (1,) and module.groups == 1


def _stack_size(config: Pretrained, extractor: Entries) -> int:
    """A model with no feature extractor is taken to stack as many frames as fill its input."""
    bands = int(str(extractor.get("num_mel_bins", USUAL_BANDS)))
    return int(str(extractor.get("stride", config.feature_projection_input_dim // bands)))


def _count_spectra(samples: Count) -> Count:
    return (samples - WINDOW) // HOP + 1


def _count_stacks(spectra: Count, size: int) -> Count:
    """The extractor pads to an even count, and a stack is real if its second spectrum is."""
    return (spectra + (1 if size > 2 else 0)) // size
