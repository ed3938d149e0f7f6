"""How each recipe's tiny.yaml is made to train in about a second. A new recipe is an entry in `CASES`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from auricle.doctor import samples

Overrides = Mapping[str, object]
_EXTRAS = {
    "onnx": ("onnx", "onnxruntime", "onnxscript"),
    "llm": ("sacrebleu", "mir_eval"),
    "diffusion": ("torchdiffeq",),
}


def _audio(folder: Path) -> Overrides:
    return {"data_folder": samples.labelled_audio(folder / "audio")}


def _audio_and_tokenizer(folder: Path) -> Overrides:
    return {**_audio(folder), "bert_source": samples.word_pieces(folder / "tokenizer")}


def _model_and_arrays(folder: Path) -> Overrides:
    return {"model": samples.small_cnn(folder / "model/model.onnx"), "data_folder": samples.pictures(folder / "arrays")}


@dataclass(frozen=True)
class Case:
    sizes: Overrides
    dropouts: tuple[str, ...] = ()  # keys that are 0 in comparisons, as each device drops other values
    extra: str | None = None  # of the package, without which the recipe cannot run
    make_inputs: Callable[[Path], Overrides] = field(default=_audio)

    def missing_modules(self) -> list[str]:
        return [name for name in _EXTRAS.get(self.extra or "", ()) if find_spec(name) is None]


_SMALL_ENCODER = {"conv_channels": 32, "hidden_size": 64, "feed_forward_size": 128}
_NO_PROBE = {"probe_folder": None}
CASES = {
    "wav2vec": Case({**_SMALL_ENCODER, **_NO_PROBE, "update_seconds": 6, "micro_batch_seconds": 3}, ("dropout",)),
    "bestrq": Case({**_NO_PROBE, "num_layers": 2, "fixed_accumulation": 2, "micro_batch_seconds": 3}, ("dropout",)),
    "ctc": Case({**_SMALL_ENCODER, "fixed_accumulation": 2, "micro_batch_seconds": 3}, dropouts=("dropout",)),
    "classifier": Case(
        {"label_column": "label", "window_seconds": 1, "batch_size": 8, "micro_batch_size": 4, "cnn_channels": [8, 16]},
        dropouts=("dropout",),
        extra="onnx",
    ),
    "audio_llm": Case(
        {"encoder": "mel", "encoder_source": None, "mel_channels": 16, "cache_encoder": False, "hidden_size": 32}
        | {"task": "recognition", "answer_column": "text", "update_seconds": 6, "micro_batch_seconds": 3}
        | {"max_answer_tokens": 10, "train_sample_size": 1},
        dropouts=("audio_dropout",),
        extra="llm",
        make_inputs=_audio_and_tokenizer,
    ),
    "diffusion": Case(
        {"channels": 8, "depth": 0, "mel_bands": 8, "patch_frames": 8, "hop_samples": 128, "patch_overlap": 0}
        | {"batch_size": 32, "micro_batch_size": 16, "warmup_steps": 2, "bound_draws": 1, "logged_samples": 1}
        | {"logged_samples_tolerance": 0.1, "test_ode_examples": 1, "ode_tolerance": 0.1},
        dropouts=("dropout",),
        extra="diffusion",
    ),
    "rewrite": Case(
        {"batch_size": 8, "micro_batch_size": 4, "latency_runs": 1}, extra="onnx", make_inputs=_model_and_arrays
    ),
}
