"""wav2vec 2.0 and the families that share its parts: XLS-R, MMS, HuBERT, WavLM and data2vec-audio."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Self

from torch import Tensor

from auricle.encoders import omnilingual
from auricle.encoders.blocks import masked
from auricle.encoders.interface import Compile, Count, Entries, Masks, SpeechEncoder
from auricle.encoders.plain import subsampling
from auricle.encoders.wav2vec_fast import MODEL_TYPES, SWITCHES, FastEncoder, count_frames
from auricle.encoders.wav2vec_folder import wav2vec_extractor
from auricle.encoders.wav2vec_int8 import Int8Convolutions
from auricle.export.pretrained import Pretrained, read_model_file, save_model
from auricle.nn.functional import keep_spectra


class Wav2Vec2(SpeechEncoder):
    """The encoder of wav2vec 2.0 and its relatives: XLS-R, MMS, Omnilingual ASR, HuBERT, WavLM and data2vec-audio."""

    model_types = MODEL_TYPES
    extractor_class = "Wav2Vec2FeatureExtractor"
    fast_switches = SWITCHES
    takes_normalised_audio = True
    shortest = 400
    _compiled: Compile | None = None
    _int8_convolutions: Int8Convolutions | None = None

    @classmethod
    def load(cls, source: str, ctc_head: bool = False, may_lack: tuple[str, ...] = (), **config: object) -> Self:
        if read_model_file(source, "config.json").get("model_type") == omnilingual.MODEL_TYPE:
            return cls(omnilingual.load_as_wav2vec(source, ctc_head, **config))
        return super().load(source, ctc_head, may_lack, **config)

    @classmethod
    def frame_counter(cls, config: Entries, extractor: Entries) -> Callable[[int], int]:
        if config["model_type"] == omnilingual.MODEL_TYPE:
            config = omnilingual.as_wav2vec_config(config).to_dict()
        return super().frame_counter(config, extractor)

    @classmethod
    def frames_of(cls, samples: Count, config: Pretrained, extractor: Entries) -> Count:
        frames = count_frames(config, samples)
        for _ in range(config.num_adapter_layers if subsampling(config) > 1 else 0):
            frames = (frames + 2 - config.adapter_kernel_size) // config.adapter_stride + 1
        return frames

    @property
    def hop(self) -> int:
        return math.prod(self.model.config.conv_stride) * subsampling(self.model.config)

    @property
    def lora_targets(self) -> tuple[str, ...]:
        # transformers' WavLM reads its attention's weights directly, and so would ignore adapters there.
        attention = () if self.model.config.model_type == "wavlm" else ("q_proj", "k_proj", "v_proj", "out_proj")
        return (*attention, "intermediate_dense", "output_dense")

    @property
    def stages(self) -> FastEncoder:
        """Its parts one by one, for an objective that needs what lies between them."""
        self._stages.drops_layers = self.drops_layers()
        self._stages.gradient_checkpointing = self.gradient_checkpointing
        return self._stages

    @cached_property
    def _stages(self) -> FastEncoder:
        return FastEncoder(self.body, self._compiled) if self._compiled else FastEncoder(self.body)

    def fast(self, inputs: Tensor, lengths: Tensor | None, layer: int | None, masks: Masks | None) -> Tensor:
        stages = self.stages
        hidden, _ = stages.project((self._int8_convolutions or stages.convolve)(inputs, lengths))
        return stages.transform(masked(hidden, masks, self.body), stages.valid_frames(hidden, lengths), layer=layer)

    def freeze_front_end(self, frozen: bool = True) -> None:
        self.body.feature_extractor.requires_grad_(not frozen)
        self.body.feature_extractor._requires_grad = False  # or transformers' pass asks for the audio's gradient

    def save(self, folder: Path, card: str = "", weights: Mapping[str, Tensor] | None = None) -> None:
        save_model(self.model, wav2vec_extractor(self.model.config, self.normalises), folder, card, weights)

    def use_int8(self, layers: int | None = None) -> None:
        if self._int8_convolutions is None:
            self._int8_convolutions = Int8Convolutions(self.body.feature_extractor.conv_layers)
            if not self.untested and (conv := getattr(self.body.encoder.pos_conv_embed, "conv", None)):
                keep_spectra(conv)
        super().use_int8(layers)

    def compile_with(self, compiled: Compile) -> None:
        self._compiled = compiled
        vars(self).pop("_stages", None)
