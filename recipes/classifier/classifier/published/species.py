"""A published model's labels, and which of them to listen for: those of a list, or those expected at a place."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import numpy as np

import auricle
from auricle.files import read_text

from ..data.labels import class_name

_LARGEST_LIST = 2**24  # bytes
_LOCATION_MODELS = ("meta-model*.tflite", "*MData*.tflite")  # as its two downloads name them
_ALL_YEAR = -1  # as BirdNET's location model takes it


class Place(NamedTuple):
    latitude: float
    longitude: float
    week: int | None  # from 1 to 48, four to a month
    threshold: float  # of the location model's score
    model: Path | None


def read_names(path: Path) -> list[tuple[int, str]]:
    """One a line, each with its line's number."""
    lines = enumerate(map(class_name, read_text(path, _LARGEST_LIST).splitlines()), 1)
    return [(line, name) for line, name in lines if name]


def read_labels(path: Path) -> list[str]:
    labels = [name for _, name in read_names(path)]
    if twice := [name for name, count in Counter(labels).items() if count > 1]:
        raise auricle.InputError(f"{path} has '{twice[0]}' on two lines. Give each class a name of its own.")
    return labels


class Spellings:
    """BirdNET's `Turdus merula_Eurasian Blackbird` is also known by either half, and in any letter case."""

    def __init__(self, labels: Iterable[str]) -> None:
        self._labels: dict[str, set[str]] = defaultdict(set)
        for label in labels:
            for spelling in (label, *label.split("_", 1)):
                self._labels[_plain(spelling)].add(label)

    def find(self, name: str, where: str) -> str:
        """The label that a name means. A list in another language is matched by its scientific names."""
        found = self._labels.get(_plain(name), set())
        if not found and " " in (scientific := name.partition("_")[0]):
            found = self._labels.get(_plain(scientific), set())
        if name in found:
            return name
        if len(found) == 1:
            return next(iter(found))
        near = found or {
            label for each in get_close_matches(_plain(name), self._labels) for label in self._labels[each]
        }
        cure = f"Did you mean {' or '.join(sorted(near)[:3])}?" if near else "Correct or remove it."
        raise auricle.InputError(f"{where}: '{name}' names {len(found) or 'none'} of the model's classes. {cure}")


def listed_species(path: Path, labels: list[str]) -> set[str]:
    spellings = Spellings(labels)
    listed = {spellings.find(name, f"{path}, line {line}") for line, name in read_names(path)}
    if not listed:
        raise auricle.InputError(f"{path} is empty. Write a species on each line.")
    return listed


def expected_species(place: Place, model: Path, labels: list[str]) -> set[str]:
    """By BirdNET's location model, which has the same classes as `model`."""
    path = place.model or _location_model_beside(model)
    runtime = auricle.import_extra("ai_edge_litert.interpreter", "tflite")
    try:
        interpreter = runtime.Interpreter(model_content=path.read_bytes())
        interpreter.allocate_tensors()
        question = np.array([[place.latitude, place.longitude, place.week or _ALL_YEAR]], np.float32)
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], question)
        interpreter.invoke()
    except (ValueError, RuntimeError) as error:
        raise auricle.InputError(f"{path} is no location model ({error}). Correct --location_model.") from None
    scores = interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).ravel()
    if len(scores) != len(labels):
        raise auricle.InputError(
            f"{path} knows {len(scores)} species, and {model} {len(labels)}. Give the location model of that version."
        )
    expected = {label for label, score in zip(labels, scores, strict=True) if score >= place.threshold}
    if not expected:
        raise auricle.InputError("No species is expected there. Check the place, or lower --location_threshold.")
    return expected


def _location_model_beside(model: Path) -> Path:
    found = [path for pattern in _LOCATION_MODELS for path in model.parent.glob(pattern)]
    if len(found) != 1:
        raise auricle.InputError(
            f"{len(found) or 'No'} files beside {model} are named like BirdNET's location model "
            f"({' or '.join(_LOCATION_MODELS)}). Name one with --location_model."
        )
    return found[0]


def _plain(name: str) -> str:
    return name.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").casefold().strip()
