"""From a model, or its name, to the encoder of its family."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from auricle.encoders import convnet, lora, mms, omnilingual
from auricle.encoders.interface import SpeechEncoder
from auricle.errors import InputError
from auricle.export.pretrained import Pretrained, read_extractor, read_model_file

Normalises = bool | Literal["auto"] | None


def load_encoder(
    source: str,
    ctc_head: bool = False,
    may_lack: tuple[str, ...] = (),
    target_lang: str | None = None,
    **config: object,
) -> SpeechEncoder:
    """`source` is a model folder, a run that holds one, or a hub name. `target_lang` picks one of MMS's adapters."""
    family = _family(_config_of(source).get("model_type"), source)
    if lora.is_unmerged(source):
        return lora.load_merged(family, source, ctc_head, **config)
    encoder = family.load(source, ctc_head, may_lack, **config)
    if target_lang is not None:
        mms.load_language(encoder, source, target_lang)
    return encoder


def encoder_of(model: Pretrained, normalises: Normalises = None) -> SpeechEncoder:
    """For a model that is already built, with or without a head. True or False overrides its feature extractor."""
    return _family(model.config.model_type, "This")(model, None if normalises == "auto" else normalises)


def untrained_model(config: Mapping[str, Any]) -> Pretrained:
    """An encoder's model with random weights and no head, from the entries of a config.json."""
    from transformers import AutoConfig, AutoModel

    if config["model_type"] == convnet.MODEL_TYPE:
        return convnet.new_convnet(**{key: value for key, value in config.items() if key != "vocab_size"})
    return AutoModel.from_config(AutoConfig.for_model(**config))


def frame_counter(source: str | None, new_config: Pretrained | None = None) -> Callable[[int], int]:
    """From samples to frames, without loading any weights. With no source, for a new model: by default, wav2vec 2.0."""
    new = new_config.to_dict() if new_config else {"model_type": "wav2vec2"}
    config, extractor = (_config_of(source), read_extractor(source)) if source else (new, {})
    return _family(config.get("model_type"), source).frame_counter(config, extractor)


def is_speech_encoder(source: str) -> bool:
    """Whether a model folder or hub name is of a family that Auricle knows."""
    return _config_of(source).get("model_type") in _families()


def _config_of(source: str) -> dict:
    return read_model_file(source, "config.json")


def _families() -> dict[str, type[SpeechEncoder]]:
    """With the kind of model that becomes a wav2vec 2.0 as it is loaded."""
    return SpeechEncoder.families | {omnilingual.MODEL_TYPE: SpeechEncoder.families["wav2vec2"]}


def _family(model_type: str | None, source: str | None) -> type[SpeechEncoder]:
    if model_type not in _families():
        known = ", ".join(sorted(_families()))
        raise InputError(
            f"{source} is a '{model_type}' model, and a speech encoder is needed here. Choose from {known}."
        )
    return _families()[model_type]
