"""Auricle: one training loop for audio recipes. What a recipe may rely on is listed in `__all__`."""

try:
    import torchaudio  # noqa: F401 (SpeechBrain imports it, and fails obscurely)
except OSError as error:
    raise ImportError(
        f"torchaudio does not load beside this torch ({error}). Install both from the same index: "
        "pip install --force-reinstall torch torchaudio"
    ) from None

from auricle.data.arrays import data_files, has_array_suffix, open_arrays, read_row, row_clips, split_of_file
from auricle.data.audio import crop, has_audio_suffix, measure_audio, normalise, read_audio
from auricle.data.batching import Batching
from auricle.data.characters import SPACE_TOKEN, UNKNOWN_TOKEN, TextRules, Vocabulary, Word, frames_needed
from auricle.data.clip import SPLITS, Clip
from auricle.data.corpora import split_named_by
from auricle.data.list_batch import ListBatch
from auricle.data.loader import Dataset, Draw, augment, load_datasets
from auricle.data.manifest import Manifest, data_root, given_tables, read_label, relative_name
from auricle.data.mixing import mix
from auricle.data.scan import scan
from auricle.data.sets import data_sets
from auricle.data.splits import assign_splits
from auricle.data.tables import Table, column_name, parse_number
from auricle.data.walk import find_files, walk
from auricle.errors import AudioError, GuardError, InputError, import_extra
from auricle.export.onnx import open_onnx, require_onnx, save_checked_onnx, to_onnx, with_fp16_weights
from auricle.export.pretrained import fetch_model, load_model, quiet_transformers, read_model_file
from auricle.export.safetensors import load_export_weights, read_export_config, save_export
from auricle.export.wav2vec import WAV2VEC_RATE, expects_normalised_audio, normalises, save_wav2vec, wav2vec_config
from auricle.file_by_file import Faults, add_shared_options, advance_progress, file_progress, write_array
from auricle.files import read_json, sha256, staged_file, staged_folder, write_json, write_text
from auricle.inference import FrameReader, add_inference_options
from auricle.launch import main, run_script
from auricle.nn.functional import dropout, scale_gradient, take_frames
from auricle.nn.wav2vec import FastEncoder, count_frames
from auricle.processes import usable_cores
from auricle.progress import progress_bar
from auricle.reporting.console import log
from auricle.reporting.error_rates import error_rates, worst_first
from auricle.reporting.exhibits import write_png
from auricle.reporting.spreadsheet import from_cell, to_cell
from auricle.seeds import derive_rng, derive_seed, seed_globals
from auricle.text import read_lines, read_text
from auricle.training.accumulation import Accumulation
from auricle.training.brain import StepBrain
from auricle.training.checkpoints import Checkpointer
from auricle.training.distributed import Ranks
from auricle.training.guards import CollapseGuard, Guard, StallGuard
from auricle.training.hardware import choose_device
from auricle.training.heads import fit_head
from auricle.training.muon import Muon
from auricle.training.run_folder import has_begun
from auricle.training.schedules import GumbelTemperature, LearningRateSchedule
from auricle.training.statistics import Loss
from auricle.training.step_counter import StepCounter

__all__ = [
    "SPACE_TOKEN",
    "SPLITS",
    "UNKNOWN_TOKEN",
    "WAV2VEC_RATE",
    "Accumulation",
    "AudioError",
    "Batching",
    "Checkpointer",
    "Clip",
    "CollapseGuard",
    "Dataset",
    "Draw",
    "FastEncoder",
    "Faults",
    "FrameReader",
    "Guard",
    "GuardError",
    "GumbelTemperature",
    "InputError",
    "LearningRateSchedule",
    "ListBatch",
    "Loss",
    "Manifest",
    "Muon",
    "Ranks",
    "StallGuard",
    "StepBrain",
    "StepCounter",
    "Table",
    "TextRules",
    "Vocabulary",
    "Word",
    "add_inference_options",
    "add_shared_options",
    "advance_progress",
    "assign_splits",
    "augment",
    "choose_device",
    "column_name",
    "count_frames",
    "crop",
    "data_files",
    "data_root",
    "data_sets",
    "derive_rng",
    "derive_seed",
    "dropout",
    "error_rates",
    "expects_normalised_audio",
    "fetch_model",
    "file_progress",
    "find_files",
    "fit_head",
    "frames_needed",
    "from_cell",
    "given_tables",
    "has_array_suffix",
    "has_audio_suffix",
    "has_begun",
    "import_extra",
    "load_datasets",
    "load_export_weights",
    "load_model",
    "log",
    "main",
    "measure_audio",
    "mix",
    "normalise",
    "normalises",
    "open_arrays",
    "open_onnx",
    "parse_number",
    "progress_bar",
    "quiet_transformers",
    "read_audio",
    "read_export_config",
    "read_json",
    "read_label",
    "read_lines",
    "read_model_file",
    "read_row",
    "read_text",
    "relative_name",
    "require_onnx",
    "row_clips",
    "run_script",
    "save_checked_onnx",
    "save_export",
    "save_wav2vec",
    "scale_gradient",
    "scan",
    "seed_globals",
    "sha256",
    "split_named_by",
    "split_of_file",
    "staged_file",
    "staged_folder",
    "take_frames",
    "to_cell",
    "to_onnx",
    "usable_cores",
    "walk",
    "wav2vec_config",
    "with_fp16_weights",
    "worst_first",
    "write_array",
    "write_json",
    "write_png",
    "write_text",
]
