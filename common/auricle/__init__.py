"""Auricle: train audio models with one loop, and use them.

    run = auricle.train("ctc", "hparams/tiny.yaml", data_folder="my/labelled")
    auricle.load(run.folder).transcribe("talk.mp3").text

`dir(auricle)` lists the everyday names, and the namespaces that hold the rest.
"""

import os

# Both libraries read these as they are imported, and by default report their use to their makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

try:
    import torchaudio  # noqa: F401 (SpeechBrain imports it, and fails obscurely)
except OSError as error:
    raise ImportError(
        f"torchaudio does not load beside this torch ({error}). Install both from the same index: "
        "pip install --force-reinstall torch torchaudio"
    ) from None

from auricle import data, encoders, export, files, inference, nn, reporting, run, speakers, text, training  # noqa: F401
from auricle.api import Run, load, train
from auricle.data import Clip, Dataset, Draw, load_datasets, read_audio, scan
from auricle.encoders import SpeechEncoder
from auricle.errors import AudioError, GuardError, InputError, Interrupted, import_extra
from auricle.inference import Model
from auricle.reporting import log
from auricle.runner.launch import main, run_script
from auricle.training.brain import StepBrain
from auricle.training.method import Phase
from auricle.training.statistics import Loss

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
_SHOWN = [*__all__, *"data encoders export files inference nn reporting run speakers text training".split()]


def __dir__() -> list[str]:
    return _SHOWN
