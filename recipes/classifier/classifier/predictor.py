"""A model that listens to one recording at a time, as predict.py's options ask."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

import auricle
from auricle.files import assuming_encoding, read_json, sha256
from auricle.inference import Classifier, Detection, InferenceOptions, Windows, find_classifier, load_for_command

from .calls.head import FRAME_HEADS, FrameHead, load_heads
from .calls.locate import Call, Locator
from .frozen.embedder import DESIGN, Embedder
from .frozen.known import licence_notice
from .published.model import Published, StoredWindows, Wishes
from .published.species import Place
from .scoring.thresholds import thresholds_for
from .start import HEADS

_DECIDE_RESULTS = ("format", "overlap", "head", "channel", "merge_gap", "silence_db")


class Predictor:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.silent = 0  # windows
        self.thresholds: dict[str, float] = {}
        with assuming_encoding(options.encoding):
            self.model = model = _open_published(options) if options.labels else _open_export(options)
            model.check("embedding" if options.format == "embeddings" else f"{options.head}_logits", options.overlap)
            if options.format != "embeddings":
                lowest = thresholds_for(model, options.head, options.threshold, options.thresholds)
                self.thresholds = dict(zip(model.classes[options.head], lowest, strict=True))
        self.locator = Locator(options.head, self.thresholds, self._frame_heads()) if options.calls else None
        self.licence = licence_notice(self._origin())

    def _origin(self) -> str | None:
        if isinstance(self.model, Published):
            return self.model.origin
        return read_json(self.model.network.path.with_name(DESIGN)).get("origin")

    def _frame_heads(self) -> dict[str, FrameHead]:
        if not isinstance(self.model, Published):
            return load_heads(self.model.network.path.parent) if self.options.head == "label" else {}
        return {
            names[label]: head
            for start, names in self.model.detectors
            for label, head in load_heads(start.folder).items()
        }

    def method(self) -> list[object]:
        """All that the results depend on, besides the recordings."""
        model = self.model
        chosen = [getattr(self.options, name) for name in _DECIDE_RESULTS]
        folders = [model.network.path.parent]
        if isinstance(model, Published):
            folders = [start.folder for start, _ in model.detectors]
            chosen += [model.sample_rate, model.samples, model.activation, model.store is not None]
            chosen += [sha256(folder / HEADS) for folder in folders]
        if self.locator:
            chosen += ["calls", *(sha256(path) for folder in folders for path in folder.glob(FRAME_HEADS))]
        if self.options.format == "csv":
            chosen.append("with effort")  # rows that were kept without it must be made anew
        return [sha256(model.network.path), model.classes, list(self.thresholds.values()), *chosen]

    def analysis(self) -> dict[str, object]:
        """How the detections were made: for review.py, summarise.py and a paper's methods."""
        options = self.options
        detection = "a call" if options.calls else f"a window of {self.model.seconds:g} s"
        if options.merge_gap is not None:
            detection = f"a run of {'calls' if options.calls else 'windows'} at most {options.merge_gap:g} s apart"
        elif options.overlap and not options.calls:
            detection += f", which shares {options.overlap:g} s with the next"
        path = self.model.network.path
        facts = {"model": path.name, "sha256": sha256(path), "licence": self.licence, "detection": detection}
        settings = {name: getattr(options, name) for name in ("overlap", "channel", "latitude", "longitude", "week")}
        return {**facts, "window_seconds": self.model.seconds, **settings, "thresholds": self.thresholds}

    def windows(self, path: str, bar: tqdm) -> Windows:
        model = self.model
        how = self.options.overlap, bar, self.options.batch_size
        if isinstance(model, Published) and model.store is not None:
            return StoredWindows(model, model.store, path, *how)
        return Windows(model, model.sources(path)[0], *how)

    def detections(self, windows: Windows) -> Iterator[Detection | Call]:
        options = self.options
        lowest = np.array(list(self.thresholds.values()))
        found = windows.detections(
            options.head, lowest, None if self.locator else options.merge_gap, options.silence_db
        )
        yield from self.locator.calls(windows, found, options.merge_gap) if self.locator else found
        self.silent += windows.silent
        if isinstance(windows, StoredWindows):
            windows.save()


def _open_export(options: argparse.Namespace) -> Classifier:
    model: Path = options.model
    if model.suffix.lower() in (".onnx", ".tflite") and not find_classifier(model):
        cure = "For a published model, name its file of classes with --labels."
        raise auricle.InputError(
            f"{model} is no export of Auricle's. {cure}" if model.exists() else f"{model} is missing."
        )
    chosen = argparse.Namespace(model=model, num_threads=options.num_threads, channel=options.channel)
    return load_for_command(Classifier, "classify", chosen)


def _open_published(options: argparse.Namespace) -> Published:
    embedder = Embedder(
        str(options.model),
        options.embedding_tensor,
        options.embedder_rate,
        folder=options.embedding_folder,
        seconds=options.window_seconds or Embedder.seconds,
    )
    place = None
    if options.latitude is not None:
        where = options.latitude, options.longitude, options.week
        place = Place(*where, options.location_threshold, options.location_model)
    wishes = Wishes(
        embedder,
        options.labels,
        options.activation,
        options.species,
        place,
        options.detector,
        not options.no_embeddings,
    )
    model = Published(wishes, InferenceOptions(num_threads=options.num_threads, channel=options.channel))
    if options.window_seconds and abs(options.window_seconds - model.seconds) > 1e-3:
        raise auricle.InputError(f"{options.model} takes {model.seconds:g} s at a time. Leave --window_seconds out.")
    return model
