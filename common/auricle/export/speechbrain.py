"""The encoder in a SpeechBrain model folder. Its YAML can name any code to run, so it is only read, as text."""

import re
from pathlib import Path
from typing import Any

import yaml

from auricle.errors import InputError
from auricle.files.nesting import check_yaml
from auricle.files.reading import read_text

ENCODER_FILE = "wav2vec2.ckpt"
YAML_FILE = "hyperparams.yaml"
_MOST_YAML_BYTES = 2**20


def find_yaml(folder: Path) -> Path | None:
    """A published model has it beside the weights, and a training run two folders above its checkpoints."""
    places = [folder, folder.resolve().parent.parent] if folder.resolve().name.startswith("CKPT") else [folder]
    return next(filter(Path.is_file, (place / YAML_FILE for place in places)), None)


def base_model(folder: Path) -> str | None:
    """The model in transformers' format that the encoder was built from, if the YAML names one."""
    if (path := find_yaml(folder)) is None:
        return None
    text = read_text(path, _MOST_YAML_BYTES)
    try:
        check_yaml(text, path)
        keys = _entries(yaml.compose(text, yaml.SafeLoader))
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML ({error}). Fetch the model again.") from None
    node = _entries(keys.get("wav2vec2")).get("source") or keys.get("wav2vec2_hub")
    if isinstance(node, yaml.ScalarNode) and (reference := re.fullmatch(r"<(\w+)>", node.value)):
        node = keys.get(reference[1])
    if not isinstance(node, yaml.ScalarNode):
        return None
    return str(path.parent / node.value) if (path.parent / node.value).is_dir() else node.value


def encoder_weights(folder: Path) -> dict[str, Any]:
    """Under transformers' names: SpeechBrain's wrapper holds the model as `model`."""
    import torch

    weights = torch.load(folder / ENCODER_FILE, map_location="cpu", weights_only=True)
    return {name.removeprefix("model."): weight for name, weight in weights.items()}


def _entries(node: yaml.Node | None) -> dict[str, yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return {key.value: value for key, value in pairs if isinstance(key, yaml.ScalarNode)}
