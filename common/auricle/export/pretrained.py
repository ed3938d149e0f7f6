"""Model folders in transformers' format. They are loaded strictly: it goes on with random weights, and only warns."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from auricle.errors import InputError
from auricle.export import speechbrain
from auricle.export.hub import DESCRIPTIONS, HUB_NAME, WEIGHTS, fetch_from_hub
from auricle.files.dependencies import kept_copy, note_dependency
from auricle.files.nesting import parse_json
from auricle.files.reading import read_text

#: A model of transformers'. It has no types that mypy can follow.
Pretrained = Any
_SPEECH_RATE = 16000
_MOST_JSON_BYTES = 2**28


def fetch_model(source: str, with_weights: bool = True) -> Path:
    """The folder that holds a model. A hub name is downloaded once, and after that needs no network.

    A run keeps a copy of what it fetches, and once it has begun, it gets that copy.
    """
    folder = kept_copy(source) or _find(source, with_weights)
    note_dependency(source, [path for pattern in _patterns(folder, with_weights) for path in folder.glob(pattern)])
    if _is_speechbrains(folder):
        note_dependency(source, filter(None, [speechbrain.find_yaml(folder)]))
    return folder


def fetch_file(source: str, name: str) -> Path:
    """A file of a model's that `fetch_model` leaves alone, such as one of a thousand adapters."""
    path = fetch_model(source) / name
    if not path.is_file() and not os.path.isdir(source):
        path = fetch_from_hub(source, (name,)) / name
    if not path.is_file():
        raise InputError(f"{source} has no {name}. Fetch or export the model again.")
    note_dependency(source, [path])
    return path


def _find(source: str, with_weights: bool) -> Path:
    if os.path.isdir(source):
        for folder in (Path(source), Path(source, "export")):
            if (folder / "config.json").is_file() or _is_speechbrains(folder):
                return folder
        if any(Path(source, name).is_file() for name in ("model.json", "export/model.json")):
            raise InputError(
                f"{source} is a classifier's export without the weights to go on from. Export its run again with "
                "--mode=export, or train new heads on it with --embedder."
            )
        raise InputError(f"{source} has no config.json. Give a model folder, such as a run's export/.")
    if not re.fullmatch(HUB_NAME, source):
        raise InputError(
            f"There is no model folder {source}. Give a folder, or a hub name such as facebook/wav2vec2-base."
        )
    return fetch_from_hub(source, WEIGHTS if with_weights else ("tokenizer.json",))


def _patterns(folder: Path, with_weights: bool) -> list[str]:
    weights = [pattern for pattern in WEIGHTS if with_weights and any(folder.glob(pattern))]
    return [*DESCRIPTIONS, *weights[:1]]


def _is_speechbrains(folder: Path) -> bool:
    return (folder / speechbrain.ENCODER_FILE).is_file() and _patterns(folder, True)[-1] == speechbrain.ENCODER_FILE


def read_model_file(source: str, name: str) -> dict[str, Any]:
    """One of a model's JSON files, or nothing if it has no such file."""
    folder = fetch_model(source)
    if name in ("config.json", "preprocessor_config.json") and _is_speechbrains(folder):
        return _describe_speechbrains(folder, name)
    return _read_json(folder / name)


def _describe_speechbrains(folder: Path, name: str) -> dict[str, Any]:
    """Where it has no such file, or only a stub for the hub's web page, that of the model it was built from counts."""
    entries = _read_json(folder / name)
    if entries.keys().isdisjoint(("hidden_size", "feature_size")):
        if base := speechbrain.base_model(folder):
            found = kept_copy(base) or (Path(base) if os.path.isdir(base) else fetch_from_hub(base, ("config.json",)))
            note_dependency(base, found.glob("*config.json"))
            entries = _read_json(found / name)
        if name == "config.json" and "hidden_size" not in entries:
            raise InputError(
                f"{folder} does not say which model its {speechbrain.ENCODER_FILE} was built from. Copy that model's "
                "config.json and preprocessor_config.json into it."
            )
    return {key: value for key, value in entries.items() if key not in ("architectures", "speechbrain_interface")}


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return parse_json(read_text(path, _MOST_JSON_BYTES), path) if path.is_file() else {}
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not valid JSON ({error}). Fetch or export the model again.") from None


def read_extractor(source: str) -> dict[str, Any]:
    """The settings of a speech model's feature extractor, if it has one."""
    extractor = read_model_file(source, "preprocessor_config.json")
    extractor = extractor or read_model_file(source, "processor_config.json").get("feature_extractor", {})
    if extractor.get("sampling_rate", _SPEECH_RATE) != _SPEECH_RATE:
        raise InputError(f"{source} expects {extractor['sampling_rate']} Hz audio. Choose a {_SPEECH_RATE} Hz model.")
    # A fine-tuned model has another processor, and old files list the filters that the settings make anyway.
    return {key: value for key, value in extractor.items() if key not in ("processor_class", "mel_filters")}


def load_model(
    model_class: Pretrained, source: str, may_lack: tuple[str, ...] = (), **config: object
) -> tuple[Pretrained, set[str]]:
    """The model in fp32, and the names of its weights that the source lacks.

    Only weights whose names hold one of `may_lack` may be absent, and of the body none may be left over.
    """
    import torch

    folder = fetch_model(source)
    entries = read_model_file(source, "config.json")
    found = entries.get("model_type")
    wanted = model_class.config_class.model_type
    if found != wanted:
        raise InputError(f"{source} is a '{found}' model, and a '{wanted}' model is needed here. Choose another.")
    try:
        with quiet_transformers():
            if is_speechbrains := _is_speechbrains(folder):
                whole = model_class.config_class.from_dict(entries, **config)
                config = {"config": whole, "state_dict": speechbrain.encoder_weights(folder)}
            model, report = model_class.from_pretrained(
                None if is_speechbrains else folder,
                dtype=torch.float32,
                output_loading_info=True,
                ignore_mismatched_sizes=True,
                use_kernels=False,  # on a GPU it would fetch code from the hub, which a cluster's node cannot reach
                **config,
            )
    except Exception as error:
        raise InputError(
            f"The weights in {folder} cannot be read ({error}). Fetch or export the model again."
        ) from error
    wrong = [name for name in report["missing_keys"] if not any(part in name for part in may_lack)]
    wrong += [name for name, *_ in report["mismatched_keys"]]
    wrong += [name for name in report["unexpected_keys"] if "encoder." in name or "feature_" in name]
    if wrong:
        raise InputError(
            f"The weights of {source} do not match its config: {len(wrong)} are missing, left over or of another "
            f"shape, such as {', '.join(sorted(wrong)[:3])}. Choose a complete {wanted} model."
        )
    return model, set(report["missing_keys"])


def save_model(
    model: Pretrained, extractor: Pretrained, folder: Path, card: str, weights: Mapping[str, object] | None = None
) -> None:
    """`weights` are written in place of the model's own. If they are empty, no file of weights is."""
    with quiet_transformers():
        extractor.save_pretrained(folder)
        if weights is not None and not weights:
            model.config.architectures = [type(model).__name__]
            model.config.save_pretrained(folder)
        else:
            _save_weights(model, folder, weights)
    header = f"---\nlibrary_name: transformers\ntags: [{model.config.model_type}, auricle]\n---\n\n"
    (folder / "README.md").write_text(f"{header}{card}\n", "utf-8")


def _save_weights(model: Pretrained, folder: Path, weights: Mapping[str, object] | None) -> None:
    try:
        model.save_pretrained(folder, state_dict=weights and dict(weights))
    except Exception as error:
        if "os error" not in str(error):
            raise
        raise OSError(int(re.findall(r"os error (\d+)", str(error))[0]), str(error)) from None  # from safetensors
    for path in folder.glob("model*.safetensors"):
        shutil.copymode(folder / "config.json", path)  # it is written private


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Its loading report and progress bars would bury our own, plainer messages."""
    from transformers.utils import logging as theirs

    level = theirs.get_verbosity()
    had_bars = theirs.is_progress_bar_enabled()
    theirs.set_verbosity_error()
    theirs.disable_progress_bar()
    try:
        yield
    finally:
        theirs.set_verbosity(level)
        if had_bars:
            theirs.enable_progress_bar()
