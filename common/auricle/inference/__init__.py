"""Exports at work, on recordings of any length, and what a recipe's commands share."""

from auricle.devices import choose_device
from auricle.inference.batch import Batch, TableBatch, version_of
from auricle.inference.classifier import Classifier, Windows, find_classifier, whole_windows
from auricle.inference.decoding import make_decoder
from auricle.inference.detections import Detection, clock_start
from auricle.inference.language_model import LanguageModel
from auricle.inference.layer_store import LayerStore
from auricle.inference.lm_tuning import Tuning
from auricle.inference.loading import load_for_command
from auricle.inference.long_clips import logits_in_windows
from auricle.inference.model import Model
from auricle.inference.options import InferenceOptions
from auricle.inference.pauses import ClipLengths
from auricle.inference.portable import save_recogniser_onnx
from auricle.inference.recognition import Recognition
from auricle.inference.rescoring import Rescoring
from auricle.inference.scripts import (
    Faults,
    Strict,
    add_inference_options,
    add_shared_options,
    advance_progress,
    file_progress,
)
from auricle.inference.search import Search
from auricle.inference.speech import Embedder, Transcriber
from auricle.inference.store import OutputStore, Span
from auricle.inference.transcript import Alignment, TimedWord, Transcript
from auricle.inference.unfinished import Progress
from auricle.inference.utterances import PAUSE_SECONDS, group_at_pauses, with_margins
from auricle.systems import usable_cores

__all__ = [
    "PAUSE_SECONDS",
    "Alignment",
    "Batch",
    "Classifier",
    "ClipLengths",
    "Detection",
    "Embedder",
    "Faults",
    "InferenceOptions",
    "LanguageModel",
    "LayerStore",
    "Model",
    "OutputStore",
    "Progress",
    "Recognition",
    "Rescoring",
    "Search",
    "Span",
    "Strict",
    "TableBatch",
    "TimedWord",
    "Transcriber",
    "Transcript",
    "Tuning",
    "Windows",
    "add_inference_options",
    "add_shared_options",
    "advance_progress",
    "choose_device",
    "clock_start",
    "file_progress",
    "find_classifier",
    "group_at_pauses",
    "load_for_command",
    "logits_in_windows",
    "make_decoder",
    "save_recogniser_onnx",
    "usable_cores",
    "version_of",
    "whole_windows",
    "with_margins",
]
