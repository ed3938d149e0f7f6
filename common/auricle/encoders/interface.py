"""What recipes and commands may assume about a speech encoder, whatever its family."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import ClassVar, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from auricle.data.waves import normalise
from auricle.encoders import plain
from auricle.encoders.blocks import Masks
from auricle.encoders.spectra import HOP, kaldi_filter_bank, normalised_spectra, stacked
from auricle.encoders.switches import Switches, untested_switches
from auricle.errors import InputError
from auricle.export.pretrained import Pretrained, load_model, read_extractor, read_model_file, save_model
from auricle.nn.digests import digest
from auricle.nn.functional import outputs_of, overriding, recomputed
from auricle.nn.int8 import to_int8

__all__ = ["Compile", "Count", "Masks", "SpeechEncoder"]

log = logging.getLogger(__name__)

Count = TypeVar("Count", int, Tensor)
Compile = Callable[[Callable], Callable]
_NARROWEST_IN_INT8 = 32  # gates and adapters gain nothing
Entries = Mapping[str, object]  # of a config.json or a preprocessor_config.json


class SpeechEncoder(ABC):
    """Runs a model of transformers', which keeps the weights: checkpoints and exports stay in its layout.

    Every family takes waveforms, and computes its features on the device. A family is a subclass that names its
    `model_types`, in a file that `encoders/__init__.py` imports. With no `fast_switches`, it has no fast path.
    """

    families: ClassVar[dict[str, type["SpeechEncoder"]]] = {}
    model_types: ClassVar[tuple[str, ...]]
    extractor_class: ClassVar[str]  # in transformers
    fast_switches: ClassVar[Switches | None] = None
    takes_normalised_audio: ClassVar[bool] = False  # or else its features set their own level
    usual_head_convolutions: ClassVar[int] = 0
    has_ctc_class = True  # in transformers, so that its pipeline opens a recogniser
    max_seconds = math.inf  # that it hears at once
    sample_rate = 16000
    shortest: int  # the samples that make one frame

    def __init_subclass__(cls) -> None:
        SpeechEncoder.families |= dict.fromkeys(cls.model_types, cls)

    def __init__(self, model: Pretrained, normalises: bool | None = None) -> None:
        import transformers

        self.model = model  # it may have a head on its `body`
        self.extractor = getattr(transformers, self.extractor_class).from_dict(self._extractor_settings())
        if normalises and not self.takes_normalised_audio:
            raise InputError(
                f"A '{model.config.model_type}' model takes audio at its own level. Set normalise to auto."
            )
        self.normalises = self.takes_normalised_audio and (
            self.extractor.do_normalize if normalises is None else normalises
        )
        self.drops_layers: Callable[[], bool] = lambda: True  # asked at each pass in training
        self.gradient_checkpointing = False
        self.untested = untested_switches(model.config, self.fast_switches)  # any of them means the plain path
        self._has_told_path = False

    @classmethod
    def load(cls, source: str, ctc_head: bool = False, may_lack: tuple[str, ...] = (), **config: object) -> Self:
        """`config` replaces entries of the source's own. Only weights named in `may_lack` may be absent."""
        if ctc_head and not read_model_file(source, "config.json").get("vocab_size"):
            config = {"vocab_size": 1, **config}  # transformers builds no head without one
        model, absent = load_model(
            cls.model_class(source, ctc_head), source, ("masked_spec_embed", *may_lack), **config
        )
        model.extractor_settings = read_extractor(source)  # so that `encoder_of` finds them
        if model.config.model_type != "wav2vec2" and any("masked_spec_embed" in name for name in absent):
            torch.nn.init.uniform_(model.base_model.masked_spec_embed)  # transformers may leave it as raw memory
        return cls(model)

    @classmethod
    def model_class(cls, source: str, ctc_head: bool) -> Pretrained:
        from transformers import CONFIG_MAPPING, MODEL_FOR_CTC_MAPPING, MODEL_MAPPING

        config_class = CONFIG_MAPPING[read_model_file(source, "config.json")["model_type"]]
        return (MODEL_FOR_CTC_MAPPING if ctc_head else MODEL_MAPPING)[config_class]

    @classmethod
    def frame_counter(cls, config: Entries, extractor: Entries) -> Callable[[int], int]:
        """`count_frames` for a model of which only its JSON files are at hand."""
        from transformers import CONFIG_MAPPING

        whole = CONFIG_MAPPING[str(config["model_type"])].from_dict(dict(config))
        return lambda samples: cls.frames_of(samples, whole, extractor)

    @classmethod
    @abstractmethod
    def frames_of(cls, samples: Count, config: Pretrained, extractor: Entries) -> Count:
        """It must grow by one for each `hop` samples."""

    @property
    def body(self) -> Pretrained:
        return self.model.base_model

    @property
    def width(self) -> int:
        """The number of values in a frame."""
        config = self.model.config
        return config.output_hidden_size if getattr(config, "add_adapter", False) else config.hidden_size

    @property
    def depth(self) -> int:
        """The number of layers."""
        return len(self.body.encoder.layers)

    @property
    @abstractmethod
    def hop(self) -> int:
        """Samples from one frame to the next."""

    @property
    @abstractmethod
    def lora_targets(self) -> tuple[str, ...]:
        """The last names of the linear layers that LoRA adapts, within the Transformer's layers."""

    def digest(self) -> str:
        """Of the weights that make its frames. Ask before `use_int8`, which drops some."""
        weights = {name: weight for name, weight in self.body.state_dict().items() if "masked_spec" not in name}
        return digest(weights).numpy().tobytes().hex()

    def count_frames(self, samples: Count) -> Count:
        """How many frames so many samples give."""
        return self.frames_of(samples, self.model.config, vars(self.extractor))

    def prepare(self, wave: np.ndarray) -> np.ndarray:
        """One clip as the encoder takes it. This runs in the loader, before any padding."""
        return normalise(wave) if self.normalises else wave

    def prepare_batch(self, waves: Tensor) -> Tensor:
        """The same for equally long clips on the device, where that must be part of the model."""
        if not self.normalises:
            return waves
        if isinstance(waves.shape[-1], torch.SymInt):  # a norm layer must know its length
            return (waves - waves.mean(-1, keepdim=True)) * (waves.var(-1, keepdim=True, correction=0) + 1e-7).rsqrt()
        return torch.layer_norm(waves, waves.shape[-1:], eps=1e-7)

    def __call__(
        self, inputs: Tensor, lengths: Tensor | None = None, layer: int | None = None, masks: Masks | None = None
    ) -> Tensor:
        """[clips, frames, width] after `layer` layers (default: all).

        Give a batch that is padded with zeros its `lengths` in samples, and each clip comes out as it would alone.
        """
        if not self.untested:
            return self.fast(inputs, lengths, layer, masks)
        if not self._has_told_path:
            self._has_told_path = True
            reasons = ", ".join(self.untested)
            log.warning("The fast path is not tested with %s, so transformers' own, slower pass is used.", reasons)
        return plain.clip_by_clip(self._plain, inputs, lengths, layer, masks, self.count_frames)

    def layers(self, inputs: Tensor, lengths: Tensor | None, layers: Sequence[int]) -> list[Tensor]:
        """The frames after each of these numbers of layers. The fast path gives them all from one pass."""
        if outside := [each for each in layers if not 0 <= each <= self.depth]:
            raise InputError(f"This encoder has no layer {outside[0]}. Choose from 0 to {self.depth}.")
        top = max(layers)
        inner = [] if self.untested else sorted(set(layers) - {0, top})
        keeping_all = overriding(self, drops_layers=lambda: False) if self.model.training else nullcontext()
        with keeping_all:
            with outputs_of(self.body.encoder.layers[each - 1] for each in inner) as tapped:
                found = {top: self(inputs, lengths, top)}
            for each, pieces in zip(inner, tapped, strict=True):
                found[each] = torch.cat(pieces, dim=1)  # Whisper hears 30 s at once
            return [found[each] if each in found else self(inputs, lengths, each) for each in layers]

    def fast(self, inputs: Tensor, lengths: Tensor | None, layer: int | None, masks: Masks | None) -> Tensor:
        raise NotImplementedError

    def own_forward(self, waves: Tensor, layer: int | None, masks: Masks | None) -> Tensor:
        """transformers' pass, over clips with no padding."""
        return plain.forward(self.body, self.model_inputs(waves), layer, masks, self.drops_layers())

    def model_inputs(self, waves: Tensor) -> Tensor:
        """What the feature extractor would hand the model."""
        return waves

    def spectra(self, waves: Tensor) -> Tensor:
        """[clips, frames, stacked bands]: the normalised log-mel spectra that each output frame stands for."""
        if not hasattr(self.body, "kaldi_bank"):
            from transformers import SeamlessM4TFeatureExtractor

            self.body.kaldi_bank = kaldi_filter_bank(SeamlessM4TFeatureExtractor(), self.model)
        levels = normalised_spectra(self.body.kaldi_bank, waves, None, filler=0.0)
        return stacked(levels, self.count_frames(waves.shape[1]), self.hop // HOP)

    def given_spectra(self, waves: Tensor, spectra: Tensor, masks: Masks | None) -> Tensor:
        """The output for unpadded clips whose `spectra` are at hand. A family that runs on them saves that work."""
        return self(waves, masks=masks)

    def new_head(self, tokens: int, convolutions: int = 0, width: int = 0) -> None:
        """Give the model a CTC head with random weights."""
        if convolutions:
            raise InputError(
                f"transformers could not open a '{self.model.config.model_type}' model with convolutions in its head. "
                "Set head_convolutions=0."
            )
        self.model.lm_head = torch.nn.Linear(self.width, tokens)
        self.model.config.vocab_size = tokens

    def new_block_head(self, tokens: int, blocks: int, width: int, layers: Sequence[int], components: int = 0) -> None:
        """Give the model a CTC head of convolutional blocks, which can learn from stored frames."""
        raise InputError("head_blocks needs a Wav2Vec2-BERT as init_from. For other encoders, set it to 0.")

    def head(self, frames: Tensor, lengths: Tensor | None = None) -> Tensor:
        """The CTC head's logits for the encoder's output."""
        return self.model.lm_head(frames)

    def freeze_front_end(self, frozen: bool = True) -> None:  # noqa: B027 (a family need not have one)
        """The convolutions before the Transformer."""

    def keep_layers(self, count: int, resets_norm: bool = True) -> None:
        """Drop the Transformer's later layers for good. The gains of a final norm were made for the last of them."""
        if count > self.depth:
            raise InputError(f"This encoder has {self.depth} layers, so {count} cannot be kept. Ask for fewer.")
        if count < self.depth:
            self.body.encoder.layers = self.body.encoder.layers[:count]
            self.model.config.num_hidden_layers = count
            if resets_norm and getattr(self.model.config, "do_stable_layer_norm", False):
                self.body.encoder.layer_norm.reset_parameters()

    def save(self, folder: Path, card: str = "", weights: Mapping[str, Tensor] | None = None) -> None:
        """Config, feature extractor and weights: the model's own, or those given. Empty `weights` write no file."""
        save_model(self.model, self.extractor, folder, card, weights)

    def use_int8(self, layers: int | None = None) -> None:
        """From now on it only infers, on a CPU, with the linear layers of its first `layers` in 8-bit integers."""
        for product in self.pack_weights("int8", layers):
            if not self.untested:  # transformers' pass may read a weight directly
                product.weight.data = torch.empty(0)

    def pack_weights(self, precision: str, layers: int | None = None) -> list[Pretrained]:
        """Lay out the large weights of its first `layers` for a CPU, after which it only infers.

        Returns the modules that were changed.
        """
        if precision != "int8":
            return []
        self.model.eval()
        wide = [each for each in self._products(layers) if min(each.weight.shape[:2]) >= _NARROWEST_IN_INT8]
        return to_int8(wide, lambda wave: self(self.prepare_batch(wave), layer=layers), self._products_for_bf16())

    @contextmanager
    def inferring(self, precision: str) -> Iterator[None]:
        """A block for much work with no gradients, in which it has `pack_weights`."""
        layers = self.pack_weights(precision)
        try:
            yield
        finally:
            for layer in layers:
                del layer.forward

    def compile_with(self, compiled: Compile) -> None:  # noqa: B027 (a family need not have compiled parts)
        """Pass the parts that are worth compiling through `compiled`."""

    def layers_to_shard(self) -> list[torch.nn.Module]:
        """The Transformer's, for `parallel: fsdp`."""
        if self.untested:
            raise InputError(
                f"parallel=fsdp needs the fast path, which is not tested with {', '.join(self.untested)}. "
                "Use --parallel=ddp."
            )
        return list(self.body.encoder.layers)

    def valid_frames(self, frames: Tensor, lengths: Tensor) -> Tensor:
        """[clips, frames], False on padding."""
        return torch.arange(frames.shape[1], device=frames.device) < self.count_frames(lengths)[:, None]

    def run(self, block: Callable[..., Tensor], *arguments: object) -> Tensor:
        """A part of a pass, which `gradient_checkpointing` computes twice."""
        return recomputed(self.gradient_checkpointing, block, *arguments)

    def _products(self, layers: int | None) -> list[Pretrained]:
        """The modules of the first `layers` that are matrix products."""
        modules = self.body.encoder.layers[:layers].modules()
        return [each for each in modules if isinstance(each, torch.nn.Linear)]

    def _products_for_bf16(self) -> list[Pretrained]:
        """Those whose output is used faster in bf16, when they compute in integers."""
        return []

    def _plain(self, waves: Tensor, layer: int | None, masks: Masks | None) -> Tensor:
        return self.run(self.own_forward, waves, layer, masks)

    def _extractor_settings(self) -> dict[str, object]:
        return dict(getattr(self.model, "extractor_settings", {}))
