"""An earlier export, as the model that a run fine-tunes or evaluates, or that a search asks about a class."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

import auricle
from auricle.files import kept_copy, note_dependency, read_json
from auricle.inference import find_classifier

from .frozen.embedder import DESIGN

HEADS = "heads.safetensors"


@dataclass
class Start:
    source: str
    folder: Path
    design: dict[str, Any]
    weights: dict[str, Tensor]  # of the heads, as they apply to `embedding`

    def layer(self, head: str, name: str) -> tuple[Tensor, Tensor] | None:
        """The weights and bias of one class, if the export has it."""
        classes = self.classes(head)
        if name not in classes:
            return None
        return self.weights[f"{head}.weight"][classes[name]], self.weights[f"{head}.bias"][classes[name]]

    def classes(self, head: str) -> dict[str, int]:
        return self.design["classes"].get(head, {})

    def thresholds(self, head: str) -> dict[str, float]:
        """Those that were chosen on validation."""
        return read_json(self.folder / "model.json").get("thresholds", {}).get(head, {})


def open_start(source: str | None) -> Start | None:
    """None for anything but a classifier's export that holds its weights."""
    if source is None:
        return None
    model = find_classifier(Path(os.path.expanduser(source)))
    folder = kept_copy(source) or (model and model.parent)
    if folder is None or not (folder / DESIGN).is_file():
        return None
    note_dependency(source, [folder / DESIGN, folder / HEADS])
    try:
        return Start(source, folder, read_json(folder / DESIGN), load_file(folder / HEADS))
    except (OSError, ValueError, SafetensorError) as error:
        raise auricle.InputError(f"{folder} is damaged ({error}). Export the model again.") from None
