"""Sliding an exported classifier over recordings, in memory that does not grow with their length."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit
from tqdm import tqdm

from auricle.data.sources.source import AudioSource
from auricle.data.windows import cut_windows
from auricle.errors import InputError
from auricle.export.formats import open_network
from auricle.export.network import Network
from auricle.files.atomic import read_json
from auricle.inference.detections import Detection, clock_start, merged
from auricle.inference.model import Audio, Model
from auricle.inference.options import InferenceOptions
from auricle.inference.scripts import Strict, advance_progress, file_progress

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1  # of model.json
SILENCE_DB = -80.0  # a few steps of a 16-bit recorder
_SLIVER, _PADDED_SLIVER = 0.05, 0.01  # of a window; so little at a recording's end gets no window of its own
_SHORTEST_SECONDS = 0.05  # a recording of less is taken for silence
_SUFFIXES = (".onnx", ".tflite")
_FACTS = ("format_version", "sample_rate", "samples", "outputs", "classes")  # that model.json must have


def find_classifier(given: Path) -> Path | None:
    """The ONNX or else TFLite file of an export folder, of the run that holds one, or that is given itself."""
    inside = [folder / f"model{suffix}" for folder in (given, given / "export") for suffix in _SUFFIXES]
    for path in (given, *inside):
        with suppress(json.JSONDecodeError, UnicodeError, OSError):
            if path.suffix in _SUFFIXES and path.is_file() and "classes" in read_json(path.with_name("model.json")):
                return path
    return None


def whole_windows(length: int, size: int, hop: int) -> list[int]:
    """The starts of windows that hold no padding, as far as `length` allows: the last is moved back to fit."""
    return [min(span.start, max(0, length - size)) for span in cut_windows(length, size, hop, _SLIVER * size)]


class Classifier(Model):
    """What `auricle.load` gives for a sound classifier."""

    kind = "a sound classifier"

    def __init__(self, source: str, options: InferenceOptions, path: Path) -> None:
        super().__init__(source, options)
        if options.precision == "int8":
            raise InputError(f"precision=int8 is for speech encoders, and {source} is a classifier. Leave it out.")
        self.network, facts = self._open(path)
        self.sample_rate = int(facts["sample_rate"])
        self.samples = int(facts["samples"])
        self.outputs: list[str] = facts["outputs"]
        self.classes: dict[str, list[str]] = facts["classes"]  # by head
        self.seconds = self.samples / self.sample_rate
        self.thresholds: dict[str, dict[str, float]] = facts.get("thresholds", {})  # chosen on validation, by head
        self.fixed_batch_size = self.network.fixed_batch_size
        self.abilities = ("classify",) * bool(self.classes) + ("embed",) * ("embedding" in self.outputs)

    def _open(self, path: Path) -> tuple[Network, dict[str, Any]]:
        """The network, and what `model.json` says of it."""
        facts = read_json(path.with_name("model.json"))
        if facts.get("format_version", 0) > FORMAT_VERSION:
            raise InputError(f"{self.source} was written by a newer Auricle. Upgrade Auricle.")
        network = open_network(path, self.options.num_threads or 0, self.options.device)
        missing = [name for name in _FACTS if name not in facts]
        if missing := missing or [name for name in facts["outputs"] if name not in network.outputs]:
            raise InputError(
                f"The model.json beside {path} does not describe it ('{missing[0]}' is missing). A published model "
                "needs none: remove it, and run `auricle classifier predict` with --labels."
            )
        return network, facts

    def confidences(self, head: str, windows: np.ndarray) -> np.ndarray:
        """[windows, classes], for [windows, samples] at the model's rate."""
        return expit(self.network.run(f"{head}_logits", windows))

    def classify(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        threshold: float = 0.1,
        overlap: float = 0.0,
        head: str = "label",
        thresholds: Mapping[str, float] | None = None,
        merge_gap: float | None = None,
        silence_db: float = SILENCE_DB,
    ) -> "pd.DataFrame":
        """One table for all recordings, with a row for each window and class whose confidence reaches `threshold`.

        `thresholds` gives some classes their own, as `self.thresholds[head]` does. With a `merge_gap`, a class's
        detections that lie at most so many seconds apart are joined. Where names give the time, there is a `time`.
        """
        import pandas as pd

        self.check(f"{head}_logits", overlap)
        lowest = self.thresholds_of(head, threshold, thresholds or {})
        sources = self.sources(audio, sample_rate)
        rows = []
        times = []
        with self._turn, file_progress(len(sources)) as bar:
            for source in sources:
                with Strict().skipping(source.name):
                    found = list(Windows(self, source, overlap, bar).detections(head, lowest, merge_gap, silence_db))
                began = clock_start(source.name)
                rows += [(source.name, *detection) for detection in found]
                times += [began and began + timedelta(seconds=detection.start) for detection in found]
        table = pd.DataFrame(rows, columns=["file", *Detection._fields])
        has_clock = any(clock_start(source.name) for source in sources)
        return table.assign(time=pd.to_datetime(pd.Series(times))) if has_clock else table

    def embed(
        self, audio: Audio, sample_rate: int | None = None, overlap: float = 0.0
    ) -> np.ndarray | list[np.ndarray]:
        """[windows, width]. Windows share `overlap` seconds."""

        def joined(sources: list[AudioSource]) -> Iterator[np.ndarray]:
            with file_progress(len(sources)) as bar:
                for source in sources:
                    with Strict().skipping(source.name):
                        yield np.concatenate(list(Windows(self, source, overlap, bar).outputs("embedding")))

        self.check("embedding", overlap)
        return self._apply(joined, audio, sample_rate)

    def check(self, output: str, overlap: float) -> None:
        if output not in self.outputs:
            raise InputError(
                f"{self.source} has no '{output}', only {', '.join(self.outputs)}. "
                "Choose another head or format, or export it again with other export_outputs."
            )
        if not 0 <= overlap <= 0.99 * self.seconds:
            raise InputError(f"overlap must be from 0 to {0.99 * self.seconds:g} s: windows last {self.seconds:g} s.")

    def thresholds_of(self, head: str, usual: float, own: Mapping[str, float]) -> np.ndarray:
        """The lowest confidence to report, for each class in turn."""
        if unknown := sorted(own.keys() - set(self.classes[head])):
            raise InputError(f"There is a threshold for '{unknown[0]}', and {self.source} has no such class.")
        if not all(0 <= each <= 1 for each in (usual, *own.values())):
            raise InputError("threshold runs from 0 to 1.")
        return np.array([own.get(name, usual) for name in self.classes[head]])


class Windows:
    """The windows of one recording."""

    def __init__(self, model: Classifier, source: AudioSource, overlap: float, bar: tqdm, batch_size: int = 8) -> None:
        self.model = model
        self.source = source
        self.bar = bar
        self.batch_size = max(batch_size, model.fixed_batch_size or 1)
        self.batch_size -= self.batch_size % (model.fixed_batch_size or 1)
        self.rate, self.length = source.measure()
        self.seconds = self.length / self.rate
        self.hop = round((model.seconds - overlap) * model.sample_rate)
        self.samples = round(self.seconds * model.sample_rate)
        spans = cut_windows(self.samples, model.samples, self.hop, _PADDED_SLIVER * model.samples)
        self.starts = np.fromiter((span.start for span in spans), np.int64)  # at the model's rate
        self._whole_starts = np.array(whole_windows(self.samples, model.samples, self.hop))
        # The last begins on a millisecond, so that a table names it exactly: one sample can halve a score of BirdNET's.
        if (last := self._whole_starts[-1]) % self.hop:
            self._whole_starts[-1] = round(round(1000 * last / model.sample_rate) * model.sample_rate / 1000)
        self.seconds_heard = min(self.seconds, (int(self._whole_starts[-1]) + model.samples) / model.sample_rate)
        self.silent = 0  # windows that `detections` has passed over

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def silent_share(self) -> float:
        """Of the windows, once `detections` has been through them."""
        return self.silent / len(self._whole_starts)

    def outputs(self, output: str) -> Iterator[np.ndarray]:
        """Batch by batch, with a row for each window. These are evenly spaced, and the last is padded with silence."""
        for _, waves in self._batches(self.starts):
            yield self.model.network.run(output, waves)

    def detections(
        self, head: str, threshold: float | np.ndarray, merge_gap: float | None = None, silence_db: float = SILENCE_DB
    ) -> Iterator[Detection]:
        """In order of time, and within a window the surest first. A window that peaks below `silence_db` has none."""
        if merge_gap is not None and not merge_gap >= 0:
            raise InputError("merge_gap is in seconds, from 0 on.")
        found = self._detections(head, threshold, 10 ** (min(silence_db, 100) / 20))
        return found if merge_gap is None else iter(merged(found, merge_gap))

    def _detections(self, head: str, threshold: float | np.ndarray, lowest_peak: float) -> Iterator[Detection]:
        model = self.model
        classes = self.model.classes[head]
        for starts, waves in self._batches(self._whole_starts):
            peaks = np.ptp(waves[:, : max(1, self.samples)], axis=1) / 2  # a steady offset is no sound
            is_heard = (peaks >= lowest_peak) & (self.seconds >= _SHORTEST_SECONDS)
            self.silent += int((~is_heard).sum())
            if not is_heard.any():
                continue
            times = (starts[is_heard] / model.sample_rate).tolist()
            for start, confidences in zip(times, self._confidences(head, times, waves[is_heard]), strict=True):
                end = min(start + model.seconds, self.seconds)
                for index in sorted(np.flatnonzero(confidences >= threshold), key=lambda index: -confidences[index]):
                    yield Detection(start, end, classes[index], float(confidences[index]))

    def _confidences(self, head: str, starts: list[float], waves: np.ndarray) -> np.ndarray:
        """A subclass can keep more of the pass, by the windows' `starts` in seconds."""
        return self.model.confidences(head, waves)

    def _batches(self, all_starts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        model = self.model
        for first in range(0, len(all_starts), self.batch_size):
            starts = all_starts[first : first + self.batch_size]
            span = int(starts[-1] - starts[0]) + model.samples
            start, stop = (round(sample * self.rate / model.sample_rate) for sample in (starts[0], starts[0] + span))
            wave = self.source.read(model.sample_rate, start, min(stop, self.length))[:span]
            wave = np.pad(wave, (0, span - len(wave)))
            yield starts, np.stack([wave[at : at + model.samples] for at in starts - starts[0]])
            advance_progress(self.bar, len(starts) / len(all_starts))
