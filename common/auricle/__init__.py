"""Auricle: one training loop for audio recipes. What a recipe may rely on is listed in `__all__`."""

try:
    import torchaudio  # noqa: F401 (SpeechBrain imports it, and fails obscurely)
except OSError as error:
    raise ImportError(
        f"torchaudio does not load beside this torch ({error}). Install both from the same index: "
        "pip install --force-reinstall torch torchaudio"
    ) from None

from auricle.data.audio import crop, normalise, read_audio
from auricle.data.batching import Batching
from auricle.data.clip import Clip
from auricle.data.list_batch import ListBatch
from auricle.data.loader import Dataset, Draw, augment, load_datasets
from auricle.data.mixing import mix
from auricle.data.scan import scan
from auricle.data.sets import data_sets
from auricle.data.splits import assign_splits
from auricle.data.walk import find_audio_files
from auricle.errors import AudioError, InputError
from auricle.launch import main, run_script
from auricle.reporting.console import log
from auricle.training.accumulation import Accumulation
from auricle.training.brain import StepBrain
from auricle.training.checkpoints import Checkpointer
from auricle.training.distributed import Ranks
from auricle.training.guards import CollapseGuard, Guard, StallGuard
from auricle.training.heads import fit_head
from auricle.training.muon import Muon
from auricle.training.run_folder import has_begun
from auricle.training.schedules import GumbelTemperature, LearningRateSchedule
from auricle.training.statistics import Loss
from auricle.training.step_counter import StepCounter

__all__ = [
    "Accumulation",
    "AudioError",
    "Batching",
    "Checkpointer",
    "Clip",
    "CollapseGuard",
    "Dataset",
    "Draw",
    "Guard",
    "GumbelTemperature",
    "InputError",
    "LearningRateSchedule",
    "ListBatch",
    "Loss",
    "Muon",
    "Ranks",
    "StallGuard",
    "StepBrain",
    "StepCounter",
    "assign_splits",
    "augment",
    "crop",
    "data_sets",
    "find_audio_files",
    "fit_head",
    "has_begun",
    "load_datasets",
    "log",
    "main",
    "mix",
    "normalise",
    "read_audio",
    "run_script",
    "scan",
]
