"""The flat names of the first release. They keep working, and new code finds each in its namespace.

What old settings mean today is in `hparams/history.py`.
"""

import argparse
from collections.abc import Callable, Iterator

import numpy as np
import torch

from auricle.data import (
    SPLITS,
    Batching,
    ListBatch,
    Manifest,
    Table,
    assign_splits,
    augment,
    column_name,
    crop,
    data_files,
    data_root,
    data_sets,
    derive_rng,
    derive_seed,
    find_files,
    given_tables,
    has_array_suffix,
    has_audio_suffix,
    measure_audio,
    mix,
    normalise,
    open_arrays,
    parse_number,
    read_label,
    read_row,
    relative_name,
    row_clips,
    seed_globals,
    split_named_by,
    split_of_file,
    walk,
)
from auricle.data.sources.audio_file import AudioFile
from auricle.encoders import (
    WAV2VEC_RATE,
    FastEncoder,
    count_frames,
    encoder_of,
    expects_normalised_audio,
    normalises,
    save_wav2vec,
    wav2vec_config,
)
from auricle.errors import InputError
from auricle.export import (
    fetch_model,
    load_export_weights,
    load_model,
    open_onnx,
    quiet_transformers,
    read_export_config,
    read_model_file,
    require_onnx,
    save_checked_onnx,
    save_export,
    to_onnx,
    with_fp16_weights,
)
from auricle.export.pretrained import Pretrained
from auricle.files import (
    from_cell,
    read_json,
    read_lines,
    read_text,
    sha256,
    staged_file,
    staged_folder,
    to_cell,
    write_array,
    write_json,
    write_text,
)
from auricle.inference import (
    Faults,
    add_inference_options,
    add_shared_options,
    advance_progress,
    choose_device,
    file_progress,
    usable_cores,
)
from auricle.inference.frames import FrameStream
from auricle.inference.options import InferenceOptions
from auricle.nn import dropout, scale_gradient, take_frames
from auricle.reporting import progress_bar, write_png
from auricle.run import has_begun
from auricle.text import (
    SPACE_TOKEN,
    UNKNOWN_TOKEN,
    TextRules,
    Vocabulary,
    Word,
    error_rates,
    frames_needed,
    worst_first,
)
from auricle.training import (
    Accumulation,
    Checkpointer,
    CollapseGuard,
    Guard,
    GumbelTemperature,
    LearningRateSchedule,
    Muon,
    Ranks,
    StallGuard,
    StepCounter,
    fit_head,
)

__all__ = [
    "SPACE_TOKEN",
    "SPLITS",
    "UNKNOWN_TOKEN",
    "WAV2VEC_RATE",
    "Accumulation",
    "Batching",
    "Checkpointer",
    "CollapseGuard",
    "FastEncoder",
    "Faults",
    "FrameReader",
    "Guard",
    "GumbelTemperature",
    "LearningRateSchedule",
    "ListBatch",
    "Manifest",
    "Muon",
    "Ranks",
    "StallGuard",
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
    "load_export_weights",
    "load_model",
    "measure_audio",
    "mix",
    "normalise",
    "normalises",
    "open_arrays",
    "open_onnx",
    "parse_number",
    "progress_bar",
    "quiet_transformers",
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
    "save_checked_onnx",
    "save_export",
    "save_wav2vec",
    "scale_gradient",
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


class FrameReader:
    """Each file's frames, in order and in bounded memory. `auricle.load` does this for any model."""

    def __init__(
        self,
        model: Pretrained,
        options: argparse.Namespace,
        layer: int | None = None,
        head: Callable[[torch.Tensor], torch.Tensor] = lambda frames: frames,
    ) -> None:
        self.options, self.layer, self.head, self.config = options, layer, head, model.config
        self.normalised, self.faults = expects_normalised_audio(options.model), Faults()
        encoder = encoder_of(model, self.normalised)
        if InferenceOptions.of(options).precision == "int8":
            raise InputError("This copy of the recipe has no int8. Use the shipped one, or auricle.load.")
        self._stream = FrameStream(encoder, InferenceOptions.of(options), layer, lambda frames, _: head(frames))
        self.encoder, self.hop = FastEncoder(model), encoder.hop
        self.device, self.precision = self._stream.device, self._stream.precision
        if isinstance(head, torch.nn.Module):
            head.to(self.device)

    def read(self, paths: list[str]) -> Iterator[tuple[str, int, Iterator[np.ndarray]]]:
        """Per file: its path, its number of frames, and those frames in blocks. A bad file is reported and skipped."""
        sources = [AudioFile(path, self.options.channel) for path in paths]
        for source, length, blocks, _ in self._stream.read(sources):
            if length:
                yield source.name, length, blocks
            else:
                with self.faults.skipping(source.name):
                    next(blocks)
