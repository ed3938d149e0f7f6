"""Someone's ONNX or TFLite classifier at work. One pass gives its classes, those of heads on it, and embeddings."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from tqdm import tqdm

import auricle
from auricle.export import Network
from auricle.inference import Classifier, InferenceOptions, OutputStore, Span, Windows

from ..frozen.embedder import Embedder
from ..frozen.known import Known, open_published, recognise
from ..start import Start, open_start
from .species import Place, expected_species, listed_species, read_labels

ACTIVATIONS = {"sigmoid": expit, "softmax": lambda logits: softmax(logits, axis=1), "none": lambda scores: scores}
_SECONDS_AT_RISK = 10.0  # of embeddings that are not stored yet


@dataclass(frozen=True)
class Wishes:
    """What to take from a published model. `embedder` names its file, and says how search.py would open it."""

    embedder: Embedder
    labels: Path
    activation: str | None = None
    species: Path | None = None
    place: Place | None = None
    detectors: Sequence[str] = ()  # runs or exports of heads on this model
    keeps_embeddings: bool = True


class Published(Classifier):
    """Its one head, `label`, has the chosen published classes, and after them the detectors'."""

    def __init__(self, wishes: Wishes, options: InferenceOptions) -> None:
        self.wishes = wishes
        self.detectors: list[tuple[Start, dict[str, str]]] = []  # each with what its classes are called here
        self.store: OutputStore | None = None
        super().__init__(wishes.embedder.source, options, Path(wishes.embedder.source).expanduser())

    def _open(self, path: Path) -> tuple[Network, dict[str, Any]]:
        wishes = self.wishes
        if not path.is_file():
            raise auricle.InputError(f"{path} is no file. --labels goes with a published ONNX or TFLite file.")
        network = open_published(path, self.options.num_threads or 0, self.options.device)
        known = recognise(network)
        self.origin = known.name if known else None
        rate, self.activation = _rate_and_activation(path, known, wishes)
        samples = network.samples or round(wishes.embedder.seconds * rate)
        auricle.log.info("%s hears windows of %g s at %d Hz.", self.origin or path, samples / rate, rate)

        silence = np.zeros((1, samples), np.float32)
        labels, scores = _labels_and_their_output(network, silence, wishes.labels, known)
        self._columns = _chosen_columns(labels, path, wishes)
        classes = [labels[column] for column in self._columns]
        self._wanted = [scores]
        thresholds: dict[str, float] = {}
        if wishes.keeps_embeddings or wishes.detectors:
            tensor = wishes.embedder.tensor or network.usual_embedding()
            network = network.also_giving(tensor, samples)
            self._wanted.append(tensor)
            folder = wishes.embedder.folder_for(path, rate, samples)
            for source in wishes.detectors:
                thresholds |= self._add_detector(source, folder.name, classes)
            if wishes.keeps_embeddings:
                self.store = OutputStore(folder, _averaged(network.run(tensor, silence)).shape[1])
        facts = {"sample_rate": rate, "samples": samples, "outputs": ["label_logits"], "classes": {"label": classes}}
        return network, facts | {"thresholds": {"label": thresholds}}

    def _add_detector(self, source: str, identity: str, classes: list[str]) -> dict[str, float]:
        """Adds its own to `classes`, and returns their thresholds from validation."""
        start = open_start(source)
        if start is None or start.design.get("embeddings") != identity:
            raise auricle.InputError(
                f"--detector={source} is not a run or export of heads on this file. Train it with "
                f"hparams/embedder.yaml --embedder={self.source} and the same embedding_tensor."
            )
        taken = set(classes)
        names = {name: f"{name} (own)" if name in taken else name for name in start.classes("label")}
        if twice := taken & set(names.values()):
            raise auricle.InputError(f"Several detectors have the class '{twice.pop()}'. Give one of them.")
        self.detectors.append((start, names))
        classes += names.values()
        return {names[name]: threshold for name, threshold in start.thresholds("label").items()}

    def confidences(self, head: str, windows: np.ndarray) -> np.ndarray:
        return self.listen(windows)[0]

    def listen(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The confidences, and the embeddings if any are wanted."""
        scores, *more = self.network.run_all(self._wanted, windows)
        published = ACTIVATIONS[self.activation](scores.reshape(len(windows), -1))[:, self._columns]
        if self.activation == "none" and (published.min() < 0 or published.max() > 1.001):
            raise auricle.InputError(f"{self.source} gives scores outside 0 to 1. Choose another --activation.")
        if not more:
            return published, None
        embeddings = _averaged(more[0])
        own = [
            expit(embeddings @ start.weights["label.weight"].numpy().T + start.weights["label.bias"].numpy())
            for start, _ in self.detectors
        ]
        return np.concatenate([published, *own], axis=1), embeddings


class StoredWindows(Windows):
    """Windows whose embeddings are stored on the way, under the names by which search.py and training know them."""

    def __init__(self, model: Published, store: OutputStore, path: str, overlap: float, bar: tqdm, batch: int) -> None:
        super().__init__(model, model.sources(path)[0], overlap, bar, batch)
        self._listen = model.listen
        self._store = store
        self._key = store.key_of(path, model.options.channel)
        self._stored = store.rows_of(self._key)
        self._waiting: dict[tuple[int, Span], np.ndarray] = {}
        self._saved_at = time.monotonic()
        if not store.has_room(max(0, len(self) - len(self._stored))):
            raise auricle.GuardError(
                f"The disk has no room for more embeddings in {store.folder}. Make room, or add --embedding_folder or "
                "--no_embeddings. The same command then carries on."
            )

    def _confidences(self, head: str, starts: list[float], waves: np.ndarray) -> np.ndarray:
        confidences, embeddings = self._listen(waves)
        assert embeddings is not None
        window = round(1000 * self.model.seconds)
        for start, embedding in zip(starts, embeddings, strict=True):
            first = round(1000 * start)
            span = Span(first, min(first + window, round(1000 * self.seconds)))
            if span not in self._stored and np.isfinite(embedding).all():
                self._waiting[self._key, span] = embedding[None]
        if time.monotonic() > self._saved_at + _SECONDS_AT_RISK:
            self.save()
        return confidences

    def save(self) -> None:
        if self._waiting:
            self._store.append(self._waiting)
        self._waiting = {}
        self._saved_at = time.monotonic()


def _rate_and_activation(path: Path, known: Known | None, wishes: Wishes) -> tuple[int, str]:
    rate = wishes.embedder.rate
    if known and rate not in (None, known.sample_rate):
        raise auricle.InputError(f"{known.name} takes audio at {known.sample_rate} Hz. Leave --embedder_rate out.")
    if known:
        return known.sample_rate, wishes.activation or known.activation
    if rate is None or wishes.activation is None:
        raise auricle.InputError(
            f"{path} has the shapes of neither BirdNET nor Perch. Give its sample rate with --embedder_rate, and what "
            f"turns its output into confidences with --activation: {', '.join(ACTIVATIONS)}."
        )
    return rate, wishes.activation


def _labels_and_their_output(
    network: Network, silence: np.ndarray, path: Path, known: Known | None
) -> tuple[list[str], str]:
    labels = read_labels(path)
    if known and known.has_label_header and len(labels) == known.classes + 1:
        labels = labels[1:]
    try:
        outputs = network.run_all(network.outputs, silence)
    except Exception as error:  # the runtimes' kinds have no common base
        raise auricle.InputError(f"{network.path} cannot run here ({error}). Try another form of the model.") from None
    sizes = {name: values.size for name, values in zip(network.outputs, outputs, strict=True)}
    fitting = [name for name, size in sizes.items() if size == len(labels)]
    if len(fitting) != 1:
        raise auricle.InputError(
            f"{path} has {len(labels)} labels, and {network.path} gives {' and '.join(map(str, sizes.values()))} "
            "values. Give the model's own label file, whole. To listen for fewer, add --species."
        )
    return labels, fitting[0]


def _chosen_columns(labels: list[str], model: Path, wishes: Wishes) -> list[int]:
    """A list and a place add up."""
    chosen: set[str] = set()
    if wishes.species:
        chosen |= listed_species(wishes.species, labels)
    if wishes.place:
        chosen |= expected_species(wishes.place, model, labels)
    if chosen:
        auricle.log.info("Listening for %d of its %d classes.", len(chosen), len(labels))
    return [column for column, label in enumerate(labels) if label in chosen or not chosen]


def _averaged(values: np.ndarray) -> np.ndarray:
    """[windows, width], as `Network.embedder` gives it."""
    width = next(size for size in reversed(values.shape) if size > 1)
    return values.reshape(len(values), -1, width).mean(1)
