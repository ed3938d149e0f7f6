"""From what the user names as a model to its graph. A format's packages are imported only if it is used."""

from collections.abc import Sequence
from pathlib import Path

import auricle
from auricle.files import kept_copy, note_dependency

from .graph import MAX_BYTES, Graph

_FILE_NAMES = ("model.onnx", "model.tflite")


def open_model(given: str | None, input_shape: Sequence[int] = (), key: str = "model") -> Graph:
    path = _find_model(given, key)
    if path.stat().st_size >= MAX_BYTES:
        raise auricle.InputError(f"{path} is over the limit of 2 GiB. Choose a smaller model.")
    with path.open("rb") as file:
        is_tflite = file.read(8)[4:] == b"TFL3" or path.suffix.lower() == ".tflite"
    if is_tflite:
        from .tflite.graph import TFLiteGraph

        return TFLiteGraph(path, input_shape)
    from .onnx.graph import OnnxGraph

    return OnnxGraph(path, input_shape)


def _find_model(given: str | None, key: str) -> Path:
    """`given` is a file, an export folder, or the run that holds one. If it is gone, the run's copy serves."""
    inside = ["", *(f"{folder}{name}" for folder in ("", "export/") for name in _FILE_NAMES)]
    paths = [Path(given, name) for name in inside] if given else []
    if kept := kept_copy(str(given)):
        paths += [kept / name for name in (Path(str(given)).name, *_FILE_NAMES)]
    if (path := next((each for each in paths if each.is_file()), None)) is None:
        raise auricle.InputError(
            f"{key}={given} is no model. Give --{key} an .onnx or .tflite file, or an export folder that holds one."
        )
    note_dependency(str(given), [path, path.with_name("model.json"), path.with_name(f"{path.name}.data")])
    return path
