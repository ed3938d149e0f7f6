"""Finding the calls in the windows where a class was detected."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from auricle.inference import Detection, Windows

from .head import FrameHead
from .spectrum import Box, Spectrum

MARGIN = 1 / 3  # of a window, on each side, so that a call on its edge is seen whole
MOST_SOUNDS = 12  # of a window, that the model is asked about


class Call(NamedTuple):
    start: float  # seconds
    end: float
    label: str
    confidence: float
    low_hz: float
    high_hz: float


class Locator:
    """A class's frame-level head marks its calls. With none, the model hears each sound of the window alone."""

    def __init__(self, head: str, thresholds: Mapping[str, float], frame_heads: Mapping[str, FrameHead]) -> None:
        self.head = head
        self.thresholds = thresholds  # in the order of the model's classes
        self.frame_heads = frame_heads
        self.columns = {label: column for column, label in enumerate(thresholds)}
        self.whole_windows = 0  # detections in which no sound stood out

    def calls(self, windows: Windows, detections: Iterable[Detection], gap: float | None = None) -> list[Call]:
        """In order of time. A class's calls that lie at most `gap` seconds apart become one."""
        found: list[Call] = []
        for (start, end), of_window in groupby(detections, key=lambda each: each[:2]):
            stretch = _Stretch(windows, start, end, self.head)
            for detection in of_window:
                found += self._calls_of(stretch, detection)
        return _joined(found, gap)

    def _calls_of(self, stretch: "_Stretch", detection: Detection) -> Iterator[Call]:
        label = detection.label
        marked = stretch.within(self.frame_heads[label].calls(stretch.spectrum)) if label in self.frame_heads else []
        if marked:
            yield from (stretch.call(box, label, detection.confidence) for box in marked)
        elif boxes := stretch.sounds:
            # The likeliest sound is what the window was detected for. Any other must reach the threshold itself.
            alone = stretch.confidences[:, self.columns[label]].copy() if boxes[1:] else np.ones(1)
            alone[alone.argmax()] = 1
            for box, confidence in zip(boxes, alone.tolist(), strict=True):
                if confidence >= self.thresholds[label]:
                    yield stretch.call(box, label, min(confidence, detection.confidence))
        else:
            self.whole_windows += 1
            yield Call(*detection, 0.0, stretch.highest_hz)


class _Stretch:
    """A window with its margins. What its classes share is computed once."""

    def __init__(self, windows: Windows, start: float, end: float, head: str) -> None:
        self.model = model = windows.model
        self.head = head
        self.window = start, end
        self.highest_hz = min(windows.rate, model.sample_rate) / 2
        first = max(0, round((start - MARGIN * model.seconds) * windows.rate))
        stop = min(windows.length, round((end + MARGIN * model.seconds) * windows.rate))
        self.begin = first / windows.rate
        self.end = stop / windows.rate
        self.spectrum = Spectrum(windows.source.read(model.sample_rate, first, stop), model.sample_rate, model.seconds)

    def times(self, box: Box) -> tuple[float, float]:
        step = self.spectrum.frame_seconds
        start, end = (self.begin + (frame - 0.5) * step for frame in (box.frames.start, box.frames.stop))
        return max(self.begin, start), min(end, self.end)

    def call(self, box: Box, label: str, confidence: float) -> Call:
        low, high = (min(hz, self.highest_hz) for hz in self.spectrum.hertz(box))
        return Call(*self.times(box), label, confidence, low, high)

    def within(self, boxes: Iterable[Box]) -> list[Box]:
        """Those that reach into the window."""
        return [box for box in boxes if self.times(box)[0] < self.window[1] and self.times(box)[1] > self.window[0]]

    @cached_property
    def sounds(self) -> list[Box]:
        return self.within(self._all_sounds)[:MOST_SOUNDS]

    @cached_property
    def confidences(self) -> np.ndarray:
        """[sounds, classes], of each alone in the middle of a window."""
        return self.model.confidences(self.head, np.stack([*map(self._alone, self.sounds)]))

    @cached_property
    def _all_sounds(self) -> list[Box]:
        return self.spectrum.sounds()

    def _alone(self, box: Box) -> np.ndarray:
        size = self.model.samples
        wave = self.spectrum.with_only(box, self._all_sounds)
        middle = (box.frames.start + box.frames.stop) * self.spectrum.hop // 2
        wave = wave[max(0, min(middle - size // 2, len(wave) - size)) :][:size]
        return np.pad(wave, (0, size - len(wave)))


def _joined(calls: list[Call], gap: float | None) -> list[Call]:
    """Neighbouring windows see the same call, so those of a class that overlap in time are one."""
    joined: list[Call] = []
    latest: dict[str, int] = {}
    for call in sorted(calls):
        place = latest.get(call.label)
        if place is None or call.start - joined[place].end > (-1e-6 if gap is None else gap + 1e-6):
            latest[call.label] = len(joined)
            joined.append(call)
        else:
            before = joined[place]
            joined[place] = before._replace(
                end=max(before.end, call.end),
                confidence=max(before.confidence, call.confidence),
                low_hz=min(before.low_hz, call.low_hz),
                high_hz=max(before.high_hz, call.high_hz),
            )
    return joined
