"""Exports of a recipe's own design: `model.safetensors`, `config.json` and a model card."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from auricle.errors import InputError
from auricle.export.pretrained import fetch_model, read_model_file
from auricle.files.atomic import write_json, write_text

FORMAT_VERSION = 1


def save_export(
    folder: Path, kind: str, weights: Mapping[str, Tensor], config: Mapping[str, object], card: str
) -> None:
    """Write a model of a recipe's own design: `model.safetensors`, `config.json`, and `card` as its README."""
    own_copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in weights.items()}  # or ties fail
    (folder / "model.safetensors").write_bytes(save(own_copies))
    write_json(folder / "config.json", {"model_type": kind, "format_version": FORMAT_VERSION, **config})
    write_text(folder / "README.md", card + "\n")


def read_export_config(source: str, kind: str) -> dict[str, Any]:
    """`source` is an export, the run that holds it, or a hub name."""
    config = read_model_file(source, "config.json")
    if (found := config.pop("model_type", None)) != kind:
        raise InputError(f"{source} is a '{found}' model, and a '{kind}' model is needed here. Choose another.")
    if config.pop("format_version") > FORMAT_VERSION:
        raise InputError(f"{source} was written by a newer Auricle. Upgrade Auricle.")
    return config


def load_export_weights(module: nn.Module, source: str, left_out: Iterable[str] = ()) -> None:
    """Load what `save_export` wrote. Every weight must fit, and those that it `left_out` stay as they are."""
    present = module.state_dict()
    kept = {name: present[name] for name in left_out}
    try:
        module.load_state_dict(kept | load_file(fetch_model(source) / "model.safetensors"))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"The weights of {source} cannot be loaded ({str(error)[:300]}). Export the model again."
        ) from None
