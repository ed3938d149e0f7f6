"""Running a wav2vec 2.0 encoder over files of any length: in batches, by overlapping windows."""

import argparse
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from auricle.data.audio import measure_audio, normalise, read_audio
from auricle.errors import AudioError, InputError
from auricle.export.wav2vec import WAV2VEC_RATE, expects_normalised_audio
from auricle.file_by_file import Faults, add_shared_options, advance_progress, file_progress
from auricle.nn.wav2vec import FastEncoder, count_frames
from auricle.training import hardware

_LOOK_AHEAD = 64  # windows that are sorted by length together
_MOST_PADDING = 0.05


def add_inference_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a run's export folder, or a hub name")
    parser.add_argument("audio", nargs="+", help="audio files, or folders to search")
    parser.add_argument("--window_seconds", type=float, default=30.0, help="longer files go in windows (default: 30)")
    parser.add_argument("--context_seconds", type=float, default=2.0, help="heard on each side of a cut (default: 2)")
    parser.add_argument("--batch_seconds", type=float, help="audio per forward pass (default: 240 on a GPU, else 20)")
    add_shared_options(parser, "channel", "device")
    parser.add_argument("--precision", default="fp32", choices=["fp32", "bf16", "fp16", "auto"], help="default: fp32")


class _Window(NamedTuple):
    path: str
    rate: int  # the file's own
    file_frames: int
    start: int  # in samples at the model's rate
    stop: int
    file_samples: int  # at the file's own rate
    keep: slice  # the frames that are not context


class FrameReader:
    """Each file's frames, in order and in bounded memory. A bad file is reported and skipped."""

    def __init__(
        self,
        model: Any,
        options: argparse.Namespace,
        layer: int | None = None,
        head: Callable[[torch.Tensor], torch.Tensor] = lambda frames: frames,
    ) -> None:
        if not 0 <= 2 * options.context_seconds <= options.window_seconds - 1 < 3600:
            raise InputError("--window_seconds must be under an hour, and a second more than twice --context_seconds.")
        self.options, self.layer, self.head, self.config = options, layer, head, model.config
        self.device = hardware.choose_device(options.device)
        self.precision = hardware.choose_precision(options.precision, self.device)
        self.encoder = FastEncoder(model.to(self.device).eval())
        if isinstance(head, torch.nn.Module):
            head.to(self.device)
        self.normalised = expects_normalised_audio(options.model)
        self.hop = math.prod(model.config.conv_stride)
        self.faults = Faults()

    def read(self, paths: list[str]) -> Iterator[tuple[str, int, Iterator[np.ndarray]]]:
        """Per file: its path, its number of frames, and those frames in blocks of [frames, width]."""
        with file_progress(len(paths)) as self._bar:
            outputs = self._outputs(window for path in paths for window in self._windows(path))
            for (path, frames), group in itertools.groupby(outputs, lambda pair: (pair[0].path, pair[0].file_frames)):
                yield path, frames, (_unless_fault(output) for _, output in group)

    def _windows(self, path: str) -> Iterator[_Window]:
        with self.faults.skipping(path):
            rate, file_samples = measure_audio(path, self.options.channel)
            samples = round(file_samples * WAV2VEC_RATE / rate)
            frames = count_frames(self.config, samples)
            if frames < 1:
                raise AudioError("too short", "it does not fill one frame")
            size, context = (
                int(s * WAV2VEC_RATE / self.hop) for s in (self.options.window_seconds, self.options.context_seconds)
            )
            done = 0
            while done < frames:
                first = max(0, done - context)
                end = frames if first + size >= frames else first + size - context
                stop = samples if end == frames else (first + size + 1) * self.hop
                yield _Window(
                    path, rate, frames, first * self.hop, stop, file_samples, slice(done - first, end - first)
                )
                done = end

    def _outputs(self, windows: Iterator[_Window]) -> Iterator[tuple[_Window, np.ndarray | AudioError]]:
        while ahead := list(itertools.islice(windows, _LOOK_AHEAD)):
            outputs: dict[int, np.ndarray | AudioError] = {}
            for batch in self._batches(ahead):
                waves = {}
                for index in batch:
                    try:
                        waves[index] = self._wave(ahead[index])
                    except AudioError as error:
                        outputs[index] = error
                for index, frames in zip(waves, self._encode(list(waves.values())), strict=True):
                    outputs[index] = frames[ahead[index].keep]
                    advance_progress(self._bar, len(frames[ahead[index].keep]) / ahead[index].file_frames)
            yield from ((window, outputs.pop(index)) for index, window in enumerate(ahead))

    def _batches(self, windows: list[_Window]) -> Iterator[list[int]]:
        budget = WAV2VEC_RATE * (self.options.batch_seconds or (240 if self.device.type == "cuda" else 20))
        lengths = [window.stop - window.start for window in windows]
        batch: list[int] = []
        for index in sorted(range(len(windows)), key=lambda index: -lengths[index]):
            longest = lengths[batch[0]] if batch else lengths[index]
            wasteful = self.device.type == "cpu" and longest - lengths[index] > max(_MOST_PADDING * longest, 1600)
            if batch and (wasteful or (len(batch) + 1) * longest > budget):
                yield batch
                batch = []
            batch.append(index)
        yield batch

    def _wave(self, window: _Window) -> np.ndarray:
        start, stop = (round(sample * window.rate / WAV2VEC_RATE) for sample in (window.start, window.stop))
        stop = window.file_samples if window.start // self.hop + window.keep.stop == window.file_frames else stop
        wave = read_audio(window.path, WAV2VEC_RATE, start, stop, self.options.channel)[: window.stop - window.start]
        wave = np.pad(wave, (0, window.stop - window.start - len(wave)))  # resampling can be a sample short
        return normalise(wave) if self.normalised else wave

    @torch.inference_mode()
    def _encode(self, waves: list[np.ndarray]) -> list[np.ndarray]:
        if not waves:
            return []
        padded = torch.nn.utils.rnn.pad_sequence([torch.from_numpy(wave) for wave in waves], batch_first=True)
        lengths = torch.tensor([len(wave) for wave in waves], device=self.device)
        is_padded = len({len(wave) for wave in waves}) > 1
        with hardware.autocast(self.precision, self.device):
            frames = self.head(self.encoder(padded.to(self.device), lengths if is_padded else None, self.layer))
        return list(frames.float().cpu().numpy())


def _unless_fault(output: np.ndarray | AudioError) -> np.ndarray:
    if isinstance(output, AudioError):
        raise output
    return output
