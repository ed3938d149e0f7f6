"""From a run, an export or a hub name to the model that it holds."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from auricle.errors import InputError
from auricle.export.pretrained import read_model_file
from auricle.inference.classifier import Classifier, find_classifier
from auricle.inference.model import Model
from auricle.inference.options import InferenceOptions
from auricle.inference.speech import Embedder, Transcriber
from auricle.run.folder import has_begun
from auricle.text.tokenizer_files import languages_of, read_vocabulary

M = TypeVar("M", bound=Model)
_OWN_COMMANDS = {
    "auricle_audio_llm": "an audio LLM. It answers questions, through `auricle audio_llm ask`",
    "auricle_diffusion": "a diffusion model. It can `auricle diffusion sample` and `auricle diffusion score`",
}


def load_for_command(kind: type[M], wish: str, parsed: argparse.Namespace) -> M:
    """The `model` that a command's options name. Unless it is of that `kind`, it cannot do what is wished."""
    model = open_model(str(parsed.model), InferenceOptions.of(parsed))
    if not isinstance(model, kind):
        model.refuse(wish)
    return model


def open_model(
    source: str, options: InferenceOptions, class_of_recipe: Callable[[str], type[Model] | None] = lambda _: None
) -> Model:
    """`class_of_recipe` gives the class for a `model_type` that only its recipe can build."""
    if path := find_classifier(Path(source)):
        return Classifier(source, options, path)
    if has_begun(source) and not os.path.exists(Path(source, "export")):
        raise InputError(f"{source} has no export yet. Let it finish, or run its command with --mode=export.")
    files = {
        name
        for folder in (Path(source), Path(source, "export"))
        if os.path.isdir(folder)
        for name in os.listdir(folder)
    }
    if source.endswith(".onnx") or ("model.onnx" in files and "config.json" not in files):
        raise InputError(f"{source} is not an ONNX file with a classifier's model.json. Run it with onnxruntime.")
    if source.endswith(".tflite"):
        raise InputError(f"{source} is not a TFLite file with a classifier's model.json. Put that beside it.")
    model_type = read_model_file(source, "config.json").get("model_type", "")
    if own_class := class_of_recipe(model_type):
        return own_class(source, options)
    if what := _OWN_COMMANDS.get(model_type):
        raise InputError(f"{source} is {what}. It cannot transcribe, embed or classify.")
    if options.target_lang is not None and options.target_lang not in (languages := languages_of(source)):
        cure = (
            f"It has {len(languages)}, such as {', '.join(languages[:10])}." if languages else "Leave that option out."
        )
        raise InputError(f"{source} has no adapter for target_lang={options.target_lang}. {cure}")
    vocabulary = read_vocabulary(source, options.target_lang)
    return Transcriber(source, options, vocabulary) if vocabulary else Embedder(source, options)
