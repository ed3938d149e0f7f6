"""Auricle: train audio models with one loop, and use them.

    run = auricle.train("ctc", "hparams/tiny.yaml", data_folder="my/labelled")
    auricle.load(run.folder).transcribe("talk.mp3").text

`dir(auricle)` lists the everyday names, and the namespaces that hold the rest.
"""

import importlib
import os
from typing import TYPE_CHECKING

from auricle.errors import AudioError, GuardError, InputError, Interrupted, import_extra

# Both libraries read these as they are imported, and by default report their use to their makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# torch reads this likewise. What an Apple GPU lacks then runs on the CPU.
os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")

_NAMESPACES = "data encoders export files inference nn reporting run speakers text training".split()
#: Each is imported at its first use, as torch takes seconds, and `auricle --help` needs none of it.
_HOMES = {
    "Clip": "data",
    "Dataset": "data",
    "Draw": "data",
    "Loss": "training.statistics",
    "Model": "inference",
    "Phase": "training.method",
    "Run": "api",
    "SpeechEncoder": "encoders",
    "StepBrain": "training.brain",
    "load": "api",
    "load_datasets": "data",
    "log": "console",
    "main": "runner.launch",
    "read_audio": "data",
    "run_script": "runner.exits",
    "scan": "data",
    "train": "api",
}
__all__ = [
    "AudioError",
    "Clip",
    "Dataset",
    "Draw",
    "GuardError",
    "InputError",
    "Interrupted",
    "Loss",
    "Model",
    "Phase",
    "Run",
    "SpeechEncoder",
    "StepBrain",
    "import_extra",
    "load",
    "load_datasets",
    "log",
    "main",
    "read_audio",
    "run_script",
    "scan",
    "train",
]

if TYPE_CHECKING:
    from auricle import data, encoders, export, files, inference, nn, reporting, run, speakers, text, training  # noqa: F401
    from auricle.api import Run, load, train
    from auricle.console import log
    from auricle.data import Clip, Dataset, Draw, load_datasets, read_audio, scan
    from auricle.encoders import SpeechEncoder
    from auricle.inference import Model
    from auricle.runner.exits import run_script
    from auricle.runner.launch import main
    from auricle.training.brain import StepBrain
    from auricle.training.method import Phase
    from auricle.training.statistics import Loss
else:

    def __getattr__(name: str) -> object:
        if name not in __dir__():
            raise AttributeError(f"module 'auricle' has no attribute '{name}'")
        _import_torchaudio()
        if name in _NAMESPACES:
            return importlib.import_module(f"auricle.{name}")
        globals()[name] = getattr(importlib.import_module(f"auricle.{_HOMES[name]}"), name)
        return globals()[name]


def _import_torchaudio() -> None:
    """SpeechBrain imports it, and fails obscurely if it does not suit torch."""
    try:
        importlib.import_module("torchaudio")
    except OSError as error:
        raise ImportError(
            f"torchaudio does not load beside this torch ({error}). Install both from the same index: "
            "pip install --force-reinstall torch torchaudio"
        ) from None


def __dir__() -> list[str]:
    return [*__all__, *_NAMESPACES]
