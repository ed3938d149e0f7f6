"""Recordings as a published encoder hears them: windows of five seconds, with a stored frame for each second."""

import argparse
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import auricle
from auricle.data import measure_audio
from auricle.encoders import load_encoder
from auricle.export import fetch_model
from auricle.files import sha256
from auricle.inference import Faults, OutputStore, Span, choose_device, whole_windows

WINDOW_SECONDS = 5
MOST_WINDOWS = 200_000  # each is compared with all that are ordinary
USUAL_ENCODER = "openai/whisper-base"


class Heard(NamedTuple):
    windows: list[auricle.Clip]
    vectors: np.ndarray  # a row for each: the mean of the encoder's outputs, and their deviation


def add_encoder_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoder", default=USUAL_ENCODER, help=f"a speech encoder (default: {USUAL_ENCODER})")
    parser.add_argument("--layer", type=int, help="of that encoder (default: the middle one)")
    parser.add_argument(
        "--frames_folder", type=Path, default=Path("results/frames"), help="for its outputs (default: results/frames)"
    )


class Frames:
    """A frame has the mean and the deviation of a layer's outputs over a second. Each is computed once."""

    def __init__(self, source: str, layer: int | None, folder: Path, device: str, channel: int | None = None) -> None:
        self.encoder = load_encoder(source)
        self.layer = self.encoder.depth // 2 if layer is None else layer
        if not 0 <= self.layer <= self.encoder.depth:
            raise auricle.InputError(f"--layer: {source} has layers 0 to {self.encoder.depth}.")
        self.channel = channel
        self.device = choose_device(device)
        self.encoder.model.to(self.device).eval()
        files = sorted(path for path in fetch_model(source).iterdir() if path.is_file() and path.suffix != ".md")
        identity = hashlib.sha256(ascii([*map(sha256, files), self.layer]).encode()).hexdigest()[:16]
        self.store = OutputStore(folder.expanduser() / f"seconds-{identity}", 2 * self.encoder.width)

    @classmethod
    def of(cls, options: argparse.Namespace) -> "Frames":
        return cls(options.encoder, options.layer, options.frames_folder, options.device, options.channel)

    def hear(self, paths: Sequence[str], faults: Faults) -> Heard:
        """The windows of those recordings that can be read."""
        by_file = {}
        for path in paths:
            with faults.skipping(path):
                by_file[path] = self._windows_of(path)
        everything = [window for windows in by_file.values() for window in windows]
        if len(everything) > MOST_WINDOWS:
            hours, most = (count * WINDOW_SECONDS / 3600 for count in (len(everything), MOST_WINDOWS))
            raise auricle.InputError(
                f"These are {hours:.0f} hours, and the limit is {most:.0f}. Give a part at a time."
            )
        self.store.check_room(WINDOW_SECONDS * len(self.store.missing(everything)))
        self.store.fill(everything, self._compute, torch.get_num_threads() if self.device.type == "cpu" else 1)

        kept = []
        vectors = []
        for path, windows in by_file.items():
            with faults.skipping(path):
                vectors += [pooled(frames) for frames in self.read(windows)]
                kept += windows
        return Heard(kept, np.array(vectors, np.float32).reshape(len(kept), self.store.width))

    def read(self, windows: Sequence[auricle.Clip]) -> list[np.ndarray]:
        """The stored frames of some windows of one recording."""
        stored = self.store.rows_of(self.store.key_of(windows[0].path, self.channel, ""))
        rows = [stored.get(Span(window.start, window.stop or 0)) for window in windows]
        # One that is not stored could not be read, and fails again with its reason.
        return [self.store.read(own) if own else self._compute(each) for own, each in zip(rows, windows, strict=True)]

    def _windows_of(self, path: str) -> list[auricle.Clip]:
        rate, length = measure_audio(path, self.channel)
        whole = auricle.Clip(path, "", "", length / rate, 0, length, channel=self.channel)
        size = WINDOW_SECONDS * rate
        return [whole.part(start, min(start + size, length)) for start in whole_windows(length, size, size)]

    @torch.no_grad()
    def _compute(self, window: auricle.Clip) -> np.ndarray:
        rate = self.encoder.sample_rate
        wave = window.read(rate)
        wave = self.encoder.prepare(np.pad(wave, (0, max(0, rate - len(wave)))))
        outputs = self.encoder(torch.from_numpy(wave)[None].to(self.device), layer=self.layer)[0]
        if not outputs.isfinite().all():
            raise auricle.AudioError("not finite", f"the encoder overflows at {window.start / window.rate:.0f} s")
        seconds = outputs.tensor_split(round(len(wave) / rate))
        return torch.stack([torch.cat([each.mean(0), each.std(0, correction=0)]) for each in seconds]).cpu().numpy()


def pooled(frames: np.ndarray) -> np.ndarray:
    """The mean and deviation over all their seconds."""
    means, deviations = np.split(frames, 2, axis=1)
    return np.concatenate([means.mean(0), np.sqrt(np.square(deviations).mean(0) + means.var(0))])
