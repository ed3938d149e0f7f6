"""What each recipe's smoke.yaml needs to run here. A new recipe is an entry in `CASES`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from auricle.commands.doctor import samples

Overrides = Mapping[str, object]
_EXTRAS = {
    "onnx": ("onnx", "onnxruntime", "onnxscript"),
    "llm": ("sacrebleu", "mir_eval"),
    "diffusion": ("torchdiffeq",),
}


def _audio(folder: Path) -> Overrides:
    return {"data_folder": samples.labelled_audio(folder / "audio")}


def _model_and_arrays(folder: Path) -> Overrides:
    return {"model": samples.small_cnn(folder / "model/model.onnx"), "data_folder": samples.pictures(folder / "arrays")}


@dataclass(frozen=True)
class Case:
    dropouts: tuple[str, ...] = ()  # keys that are 0 in comparisons, as each device drops other values
    extra: str | None = None  # of the package, without which the recipe cannot run
    make_inputs: Callable[[Path], Overrides] = field(default=_audio)

    def missing_modules(self) -> list[str]:
        return [name for name in _EXTRAS.get(self.extra or "", ()) if find_spec(name) is None]


CASES = {
    "wav2vec": Case(dropouts=("dropout",)),
    "bestrq": Case(dropouts=("dropout",)),
    "hubert": Case(dropouts=("dropout",)),
    "ctc": Case(dropouts=("dropout",)),
    "classifier": Case(dropouts=("dropout",), extra="onnx"),
    "audio_llm": Case(dropouts=("audio_dropout",), extra="llm"),
    "diffusion": Case(dropouts=("dropout",), extra="diffusion"),
    "rewrite": Case(extra="onnx", make_inputs=_model_and_arrays),
}
