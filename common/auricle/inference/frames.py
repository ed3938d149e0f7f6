"""Running a speech encoder over recordings of any length: in batches, by overlapping windows."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from auricle import devices
from auricle.data.sources.source import AudioSource
from auricle.data.windows import cut_windows
from auricle.encoders import SpeechEncoder
from auricle.errors import AudioError
from auricle.inference.options import InferenceOptions
from auricle.inference.pauses import ClipLengths
from auricle.inference.scripts import advance_progress, file_progress

Head = Callable[[torch.Tensor, torch.Tensor | None], torch.Tensor]  # of frames, and the lengths of a padded batch
Outputs = dict[int, np.ndarray | AudioError]  # by a window's place among those ahead
_MOST_WORKERS = 8  # each holds a window's activations
_LOOK_AHEAD = 64  # windows that are sorted by length together
_MOST_PADDING = 0.05


class Frames(NamedTuple):
    """One recording's. A fault in it is raised by `blocks`, which must be read before the next recording."""

    source: AudioSource
    length: int
    blocks: Iterator[np.ndarray]  # each [frames, width]
    seconds: float = 0.0


class CutFrames(NamedTuple):
    """`Frames` of a recording that may have been cut at its pauses."""

    source: AudioSource
    length: int
    blocks: Iterator[np.ndarray]  # each [frames, width]
    seconds: float = 0.0
    pieces: Sequence[range] = ()  # the frames that the blocks hold: all, unless it was cut at pauses

    def by_piece(self) -> Iterator[tuple[range, Iterator[np.ndarray]]]:
        """Each piece with its blocks, which must be read before the next."""

        def blocks_of(piece: range) -> Iterator[np.ndarray]:
            left = len(piece)
            while left:
                block = next(self.blocks)
                left -= len(block)
                yield block

        yield from ((piece, blocks_of(piece)) for piece in self.pieces)
        next(self.blocks, None)  # a recording with no piece may still have a fault


class _Window(NamedTuple):
    number: int  # of its recording
    total: int  # the recording's frames
    own: range = range(0)  # in samples at the recording's rate
    samples: int = 0  # at the model's
    keep: slice = slice(0)  # the frames that are not context
    fault: AudioError | None = None
    share: float = 0.0  # of the work on its recording


class FrameStream:
    """Each recording's frames, in order and in bounded memory. With `lengths`, only those of its pieces of speech."""

    def __init__(
        self,
        encoder: SpeechEncoder,
        options: InferenceOptions,
        layer: int | None = None,
        head: Head | None = None,
        lengths: ClipLengths | None = None,
    ) -> None:
        self.lengths = lengths
        self.encoder = encoder
        self.options = options
        self.layer = layer
        self.head = head
        self.device = options.activate()
        self.is_int8 = options.precision == "int8"  # which is in the encoder's layers, and needs no autocast
        self.precision = "fp32" if self.is_int8 else devices.choose_precision(options.precision, self.device)
        self._seconds: dict[int, float] = {}  # of the recordings on their way
        self._pieces: dict[int, list[range]] = {}
        self._reading = threading.Lock()  # windows of one recording share its decoder
        encoder.model.to(self.device).eval()

    def read(self, sources: Sequence[AudioSource]) -> Iterator[CutFrames]:
        windows = (window for number, source in enumerate(sources) for window in self._windows(number, source))
        with file_progress(len(sources)) as self._bar:
            outputs = self._outputs(windows, sources)
            for (number, total), group in itertools.groupby(outputs, lambda pair: (pair[0].number, pair[0].total)):
                yield CutFrames(
                    sources[number],
                    total,
                    (_unless_fault(output) for _, output in group),
                    self._seconds.pop(number, 0.0),
                    self._pieces.pop(number, []),
                )

    def _windows(self, number: int, source: AudioSource) -> Iterator[_Window]:
        encoder = self.encoder
        try:
            rate, length = source.measure()
            self._seconds[number] = length / rate
            samples = round(length * encoder.sample_rate / rate)
            if (total := encoder.count_frames(samples)) < 1:
                raise AudioError("too short", "it does not fill one frame")
            pieces = self._pieces[number] = self._cut(source, total)
        except AudioError as error:
            yield _Window(number, 0, fault=error)
            return
        if not pieces:
            yield _Window(number, total, share=1.0)
        heard = sum(map(len, pieces))
        for piece in pieces:
            for frames, keep in self._overlapping(piece):
                is_last = frames.stop == total
                start = frames.start * encoder.hop
                stop = samples if is_last else (frames.stop + 1) * encoder.hop
                own_stop = length if is_last else min(length, round(stop * rate / encoder.sample_rate))
                own = range(round(start * rate / encoder.sample_rate), own_stop)
                yield _Window(number, total, own, stop - start, keep, share=len(frames[keep]) / heard)

    def _cut(self, source: AudioSource, total: int) -> list[range]:
        if self.lengths is None:
            return [range(total)]
        per_second = self.encoder.sample_rate / self.encoder.hop
        times = self.lengths.pieces(source)
        pieces = (range(round(start * per_second), min(total, round(end * per_second))) for start, end in times)
        return [piece for piece in pieces if piece]

    def _overlapping(self, piece: range) -> Iterator[tuple[range, slice]]:
        """The frames of each window, and those of them that are not context."""
        seconds = self.options.window_seconds
        context_seconds = self.options.context_seconds
        if self.lengths and self.lengths.longest_seconds < seconds:
            seconds = self.lengths.longest_seconds
            context_seconds = min(context_seconds, seconds / 4)
        size = int(seconds * self.encoder.sample_rate / self.encoder.hop)
        context = int(context_seconds * self.encoder.sample_rate / self.encoder.hop)
        for window in cut_windows(len(piece), size, hop=size - 2 * context):
            is_first = window.start == 0
            is_last = window.stop == len(piece)
            keep = slice(0 if is_first else context, len(window) if is_last else size - context)
            yield piece[window.start : window.stop], keep

    def _outputs(
        self, windows: Iterator[_Window], sources: Sequence[AudioSource]
    ) -> Iterator[tuple[_Window, np.ndarray | AudioError]]:
        while ahead := list(itertools.islice(windows, _LOOK_AHEAD)):
            outputs = Outputs()
            for done in self._side_by_side(partial(self._run_batch, ahead, sources), list(self._batches(ahead))):
                outputs |= done
                for index, kept in done.items():
                    if not isinstance(kept, AudioError):
                        advance_progress(self._bar, ahead[index].share)
            yield from ((window, outputs.pop(index)) for index, window in enumerate(ahead))

    def _side_by_side(self, work: Callable[[list[int]], Outputs], batches: list[list[int]]) -> Iterator[Outputs]:
        """Integer products are too quick to share out well, so each thread takes batches of its own."""
        threads = torch.get_num_threads()
        workers = min(threads, len(batches), _MOST_WORKERS) if self.is_int8 and not self.encoder.untested else 1
        if workers == 1:
            yield from map(work, batches)
            return
        pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads // workers,))
        try:
            yield from pool.map(work, batches)
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)  # it is also what new threads begin with

    def _run_batch(self, windows: list[_Window], sources: Sequence[AudioSource], batch: list[int]) -> Outputs:
        outputs = Outputs()
        waves = {}
        for index in batch:
            if not (windows[index].samples or windows[index].fault):
                outputs[index] = np.empty((0, 0), np.float32)
                continue
            try:
                with self._reading:
                    waves[index] = self._wave(windows[index], sources[windows[index].number])
            except AudioError as error:
                outputs[index] = error
        for index, frames in zip(waves, self._encode(list(waves.values())), strict=True):
            outputs[index] = frames[windows[index].keep]
        return outputs

    def _batches(self, windows: list[_Window]) -> Iterator[list[int]]:
        budget = self.encoder.sample_rate * (self.options.batch_seconds or (240 if self.device.type == "cuda" else 20))
        budget = 0 if self.is_int8 else budget  # rounding to integers would magnify the little that a batch changes
        lengths = [window.samples for window in windows]
        batch: list[int] = []
        for index in sorted(range(len(windows)), key=lambda index: -lengths[index]):
            longest = lengths[batch[0]] if batch else lengths[index]
            wasteful = self.device.type == "cpu" and longest - lengths[index] > max(_MOST_PADDING * longest, 1600)
            if batch and (wasteful or (len(batch) + 1) * longest > budget):
                yield batch
                batch = []
            batch.append(index)
        yield batch

    def _wave(self, window: _Window, source: AudioSource) -> np.ndarray:
        if window.fault:
            raise window.fault
        wave = source.read(self.encoder.sample_rate, window.own.start, window.own.stop)[: window.samples]
        return np.pad(wave, (0, window.samples - len(wave)))  # resampling can be a sample short

    @torch.inference_mode()
    def _encode(self, waves: list[np.ndarray]) -> list[np.ndarray]:
        if not waves:
            return []
        inputs = [torch.from_numpy(self.encoder.prepare(wave)) for wave in waves]
        padded = torch.nn.utils.rnn.pad_sequence(inputs, batch_first=True).to(self.device)
        lengths = [len(wave) for wave in waves]
        padded_lengths = torch.tensor(lengths).to(self.device) if len(set(lengths)) > 1 else None
        with devices.autocast(self.precision, self.device):
            frames = self.encoder(padded, padded_lengths, self.layer)
            frames = self.head(frames, padded_lengths) if self.head else frames
        return list(frames.float().cpu().numpy())


def _unless_fault(output: np.ndarray | AudioError) -> np.ndarray:
    if isinstance(output, AudioError):
        raise output
    return output
