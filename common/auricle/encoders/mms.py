"""MMS's adapters: a small layer after each of the Transformer's, and a head, in one file for each language."""

import re
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import nn

from auricle.encoders.interface import SpeechEncoder
from auricle.errors import InputError
from auricle.export.pretrained import fetch_file

_NEW_SIZE = 16  # MMS's own


def is_adapter_weight(name: str) -> bool:
    """Whether a weight belongs to one language of MMS: its adapters, and the CTC head."""
    return ".adapter_layer." in name or name.startswith("lm_head.")


def ensure_adapters(encoder: SpeechEncoder) -> None:
    """A model of MMS's shape that has none, such as XLS-R, gets new ones that change nothing at first."""
    config = encoder.model.config
    if config.model_type != "wav2vec2" or not config.do_stable_layer_norm:
        raise InputError(
            "train_only=adapters needs MMS, XLS-R or another wav2vec 2.0 model with its norms before each block. "
            "For this model, use train_only=lora."
        )
    if config.adapter_attn_dim is None:
        from transformers.models.wav2vec2.modeling_wav2vec2 import Wav2Vec2AttnAdapterLayer

        config.adapter_attn_dim = _NEW_SIZE
        for layer in encoder.body.encoder.layers:
            layer.adapter_layer = Wav2Vec2AttnAdapterLayer(config)
            nn.init.zeros_(layer.adapter_layer.linear_2.weight)
            nn.init.zeros_(layer.adapter_layer.linear_2.bias)


def save_language(encoder: SpeechEncoder, folder: Path, language: str) -> None:
    """Write the adapters and the CTC head where transformers' `load_adapter` looks for them."""
    weights = {name: each.detach().cpu() for name, each in encoder.model.named_parameters() if is_adapter_weight(name)}
    (folder / _file_name(language)).write_bytes(save(weights, {"format": "pt"}))


def fetch_language(source: str, language: str) -> Path:
    """The file of an MMS model's adapter for that language."""
    return fetch_file(source, _file_name(language))


@torch.no_grad()
def load_language(encoder: SpeechEncoder, source: str, language: str) -> None:
    """transformers' `load_adapter` would go to the hub by itself, past the run's own copy."""
    model = encoder.model
    weights = load_file(fetch_language(source, language))
    if hasattr(model, "lm_head"):
        encoder.new_head(len(weights["lm_head.weight"]))
    prefix = "" if hasattr(model, "lm_head") else f"{model.base_model_prefix}."
    for name, parameter in model.named_parameters():
        if is_adapter_weight(name):
            if (stored := weights.get(prefix + name)) is None or stored.shape != parameter.shape:
                raise InputError(f"{_file_name(language)} of {source} does not fit it, at {name}. Fetch it again.")
            parameter.copy_(stored)


def check_language(language: str) -> None:
    """Refuse a language code that could not name an adapter's file."""
    if not re.fullmatch(r"[A-Za-z][\w-]{0,59}", language, re.ASCII):
        raise InputError(f"target_lang must be a code such as mdw or cmn-script_simplified, not '{language}'.")


def _file_name(language: str) -> str:
    check_language(language)
    return f"adapter.{language}.safetensors"
