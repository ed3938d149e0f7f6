"""From a recording of any length to short windows of speech, each with the vector of its voice."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from auricle.data.cleaning.listening import FRAME_SECONDS, HOP
from auricle.data.cleaning.speech import SPEECH, runs
from auricle.data.sources.source import AudioSource
from auricle.progress import progress_bar
from auricle.speakers.model import RATE, SpeakerModel

_BLOCK_SECONDS = 120  # in memory at once
_BEGINS_SPEECH = 0.5 * 255
_STAYS_SPEECH = 0.25 * 255
_PAUSE_SECONDS = 0.15  # a shorter one lies inside a phrase
_SHORTEST_SECONDS = 0.2
_STEP = RATE // 100
_DIP = 1e-3  # of the power of the speech around it
_HOP_SHARE = 0.5  # of a window


class Windows(NamedTuple):
    """A recording's speech, in order. Windows overlap, and each stands for the part from its start to its end."""

    starts: np.ndarray  # seconds
    ends: np.ndarray
    vectors: np.ndarray  # [windows, width]

    @property
    def seconds(self) -> np.ndarray:
        return self.ends - self.starts

    def where(self, is_chosen: np.ndarray) -> "Windows":
        return Windows(self.starts[is_chosen], self.ends[is_chosen], self.vectors[is_chosen])

    @classmethod
    def joined(cls, parts: Sequence["Windows"]) -> "Windows":
        """Those of several recordings, as if a second lay between them."""
        offsets = np.cumsum([0, *(part.ends[-1] + 1 for part in parts[:-1])])
        starts = np.concatenate([part.starts + offset for part, offset in zip(parts, offsets, strict=True)])
        ends = np.concatenate([part.ends + offset for part, offset in zip(parts, offsets, strict=True)])
        return cls(starts, ends, np.concatenate([part.vectors for part in parts]))


def listen(source: AudioSource, model: SpeakerModel) -> Windows:
    """Only a block of the audio is in memory at a time."""
    times: list[tuple[float, float]] = []
    vectors = [np.empty((0, model.width), np.float32)]
    for begin, wave in blocks_of(source, "Telling voices apart"):
        waves = []
        for phrase in phrases_in(wave):
            for heard, own in _windows(phrase, round(model.window_seconds * RATE)):
                waves.append(wave[heard.start : heard.stop])
                times.append((begin + own.start / RATE, begin + own.stop / RATE))
        vectors.append(model.embed(waves))
    starts, ends = np.array(times).reshape(-1, 2).T
    return Windows(starts, ends, np.concatenate(vectors))


def blocks_of(source: AudioSource, title: str) -> Iterator[tuple[float, np.ndarray]]:
    """Each block's first second, and its samples at `RATE`."""
    rate, length = source.measure()
    starts = range(0, length, _BLOCK_SECONDS * rate)
    for start in progress_bar(title, len(starts), "block", len(starts) > 1, transient=True, iterable=starts):
        yield start / rate, source.read(RATE, start, min(length, start + starts.step))


def phrases_in(wave: np.ndarray) -> list[range]:
    """The speech between pauses, in samples."""
    if len(wave) < _SHORTEST_SECONDS * RATE:
        return []
    threads = torch.get_num_threads()
    levels = SPEECH.hear(wave)
    torch.set_num_threads(threads)  # importing the detector sets it to one
    joined: list[range] = []
    for run in runs(levels >= _STAYS_SPEECH):
        if levels[run.start : run.stop].max() >= _BEGINS_SPEECH:
            is_close = joined and (run.start - joined[-1].stop) * FRAME_SECONDS < _PAUSE_SECONDS
            joined.append(range(joined.pop().start if is_close else run.start, run.stop))
    spans = (range(HOP * run.start, min(HOP * run.stop, len(wave))) for run in joined)
    phrases = (phrase for span in spans for phrase in _cut_at_dips(wave, span))
    return [phrase for phrase in phrases if len(phrase) >= _SHORTEST_SECONDS * RATE]


def _cut_at_dips(wave: np.ndarray, span: range) -> Iterator[range]:
    """The detector is slow to let go, and misses a short pause between two speakers."""
    powers = wave[span.start : span.stop - len(span) % _STEP].reshape(-1, _STEP).var(axis=1)
    start = span.start
    for dip in runs(powers < _DIP * np.quantile(powers, 0.9)) if len(powers) else ():
        if len(dip) * _STEP >= _PAUSE_SECONDS * RATE:
            yield range(start, span.start + _STEP * dip.start)
            start = span.start + _STEP * dip.stop
    yield range(start, span.stop)


def _windows(phrase: range, size: int) -> Iterator[tuple[range, range]]:
    """For each, what is heard and what it stands for. None reaches over a pause, where the voice may change."""
    size = min(size, len(phrase))
    count = 1 + math.ceil((len(phrase) - size) / (_HOP_SHARE * size) - 0.25)
    starts = np.linspace(phrase.start, phrase.stop - size, count).astype(int)
    edges = [phrase.start, *((starts[:-1] + starts[1:] + size) // 2).tolist(), phrase.stop]
    for at, start in enumerate(starts.tolist()):
        yield range(start, start + size), range(edges[at], edges[at + 1])
