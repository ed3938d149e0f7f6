"""A stretch of audio as decibels above its own background, and the sounds that stand out in it."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

_LONGEST_HOP = 0.01  # seconds
_FEWEST_FRAMES = 100  # in a window
_BACKGROUND = 0.35  # the quantile of each frequency's level that counts as such
_LASTING = 0.5  # of a window
_WIDE_BINS = 25
_SEED_DB = 12.0  # a sound has some part this far above the background,
_EDGE_DB = 7.0  # and reaches as far as it stays above this
_RANGE_DB = 22.0  # below its own peak; the rest is echo
_DYNAMIC_RANGE = 1e-9  # of power, so that the rounding in an empty band is no sound
_GAP_FRAMES = 10  # notes that lie closer together are one call
_GAP_BINS = 3
_FEWEST_CELLS = 25
_SAME_TIME = 0.6  # parts whose times overlap by this share are harmonics of one sound


class Box(NamedTuple):
    frames: slice
    bins: slice

    def joined(self, other: "Box") -> "Box":
        return Box(*(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(self, other, strict=True)))


class Spectrum:
    """Its arrays are [frames, bins]. Frame n is centred on sample n * hop."""

    def __init__(self, wave: np.ndarray, rate: int, window_seconds: float) -> None:
        self.rate = rate
        self.length = len(wave)
        self.hop = max(2, round(rate * min(_LONGEST_HOP, window_seconds / _FEWEST_FRAMES)))
        self.size = 2 ** math.ceil(math.log2(2 * self.hop))
        self._taper = np.hanning(self.size + 2)[1:-1].astype(np.float32)
        padded = np.pad(wave - wave.mean(), self.size // 2)
        frames = np.lib.stride_tricks.sliding_window_view(padded, self.size)[:: self.hop]
        self._values = fft.rfft(frames * self._taper)
        power = np.abs(self._values) ** 2
        lowest = max(_DYNAMIC_RANGE * power.max(), 1e-20)
        is_recorded = power.mean(0) > lowest  # resampling leaves the bands above the recording's own empty
        is_recorded[0] = True

        def decibels(smoothing: tuple[int, int]) -> np.ndarray:
            return _above_the_usual(10 * np.log10(ndimage.uniform_filter(power, smoothing).clip(lowest)))

        # What is both long and wide is background too, such as a gust of wind or an engine that starts.
        lasting = round(_LASTING * window_seconds / self.frame_seconds) | 1
        swells = ndimage.grey_opening(decibels((7, 7)), (lasting, _WIDE_BINS), mode="nearest")
        self.levels = _above_the_usual(decibels((3, 5)) - swells)
        # A raindrop or a knock raises most frequencies at once.
        self.excess = self.levels - np.median(self.levels[:, is_recorded], axis=1, keepdims=True).clip(0)

    @property
    def frame_seconds(self) -> float:
        return self.hop / self.rate

    def hertz(self, box: Box) -> tuple[float, float]:
        step = self.rate / self.size
        return max(0, (box.bins.start - 0.5) * step), min((box.bins.stop - 0.5) * step, self.rate / 2)

    def sounds(self) -> list[Box]:
        """The strongest first."""
        patches = ndimage.label(self.excess > _EDGE_DB)[0]
        sizes = np.bincount(patches.ravel())
        seeded = np.unique(patches[self.excess > _SEED_DB])
        is_sound = np.isin(patches, seeded[sizes[seeded] >= _FEWEST_CELLS])
        groups = ndimage.label(ndimage.maximum_filter(is_sound, (_GAP_FRAMES, _GAP_BINS)))[0] * is_sound
        parts = [
            self.outline(Box(*place), groups[place] == number)
            for number, place in enumerate(ndimage.find_objects(groups), 1)
        ]
        boxes: list[Box] = []
        for part in sorted(parts, key=self._strength, reverse=True):
            same = next((at for at, box in enumerate(boxes) if _time_overlap(box, part) >= _SAME_TIME), None)
            if same is None:
                boxes.append(part)
            else:
                boxes[same] = boxes[same].joined(part)
        return boxes

    def outline(self, box: Box, is_own: np.ndarray | bool = True) -> Box:
        """The part of a box that its sound fills."""
        excess = np.where(is_own, self.excess[box], -np.inf)
        peak = excess.max()
        frames, bins = np.nonzero(excess >= min(peak, max(peak - _RANGE_DB, _EDGE_DB)))
        frames += box.frames.start
        bins += box.bins.start
        return Box(slice(int(frames.min()), int(frames.max()) + 1), slice(int(bins.min()), int(bins.max()) + 1))

    def with_only(self, kept: Box, others: Iterable[Box]) -> np.ndarray:
        """The audio, with the other sounds turned down to the level of the background."""
        is_hushed = np.zeros(self.levels.shape, bool)
        for box in others:
            is_hushed[_widened(box, _GAP_FRAMES // 2)] = True
        is_hushed[_widened(kept, 2)] = False
        values = self._values.copy()
        values[is_hushed] *= 10 ** (-self.levels[is_hushed].clip(0) / 20)
        frames = fft.irfft(values) * self._taper
        places = (np.arange(len(frames))[:, None] * self.hop + np.arange(self.size)).ravel()
        wave = np.bincount(places, frames.ravel()) / np.bincount(places, np.tile(self._taper**2, len(frames)))
        return wave[self.size // 2 :][: self.length].astype(np.float32)

    def _strength(self, box: Box) -> float:
        return float((self.excess[box] - _EDGE_DB).clip(0).sum())


def _above_the_usual(levels: np.ndarray) -> np.ndarray:
    return levels - np.quantile(levels, _BACKGROUND, axis=0)


def _time_overlap(first: Box, second: Box) -> float:
    shared = min(first.frames.stop, second.frames.stop) - max(first.frames.start, second.frames.start)
    whole = first.joined(second).frames
    return shared / (whole.stop - whole.start)


def _widened(box: Box, by: int) -> Box:
    return Box(*(slice(max(0, each.start - by), each.stop + by) for each in box))
