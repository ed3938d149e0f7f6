"""Finding stretches that were heard before, in one long row of fingerprints, without comparing all pairs.

Sorting brings equal ones together. Each such pair is a hint, which is followed for as long as the two places agree.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from auricle.data.cleaning.fingerprints import QUIET

_EVEN_BITS = 8  # of 32: frames that differ in fewer speak for a repeat. Unrelated ones differ in 16.
_ONE_IS_QUIET = -2
_GLANCE = np.arange(-8, 9)  # frames around a hint that are looked at before it is followed
_LEAST_AT_A_GLANCE = 20
LEAST_EVIDENCE = 150
_GIVE_UP = 100  # evidence lost since the best point
_PRINTS_AT_ONCE = 2**24
_HINTS_AT_ONCE = 2**16


class Repeat(NamedTuple):
    frames: range
    original: int  # the frame at which they were heard before


def find_repeats(fingerprints: np.ndarray, bounds: np.ndarray) -> Iterator[Repeat]:
    """`bounds` are the frames at which the clips begin, and the end. Neither side of a repeat crosses one."""
    is_followed = np.zeros(len(fingerprints), bool)
    for earlier, later in _hints(fingerprints):
        if is_followed[later]:
            continue
        (first, stop), (own_first, own_stop) = (
            bounds[bounds.searchsorted(at, "right") - 1 :][:2] for at in (earlier, later)
        )
        room_behind = min(earlier - first, later - own_first)
        room_ahead = min(stop - earlier, own_stop - later)
        frames, evidence = follow(fingerprints, later, fingerprints, earlier, room_behind, room_ahead)
        is_whole_clip = len(frames) >= 0.9 * max(stop - first, own_stop - own_first)
        if evidence >= (LEAST_EVIDENCE / 3 if is_whole_clip else LEAST_EVIDENCE):  # a word has few frames
            is_followed[frames.start : frames.stop] = True
            yield Repeat(frames, frames.start - later + earlier)


def follow(own: np.ndarray, at: int, other: np.ndarray, then: int, behind: int, ahead: int) -> tuple[range, int]:
    """The frames of `own` around `at` that agree with those of `other` around `then`, and the evidence for that.

    It looks at most so many frames `behind` and `ahead`.
    """
    after, gained = _agreeing(own[at : at + ahead], other[then : then + ahead])
    before, more = _agreeing(own[at - behind : at][::-1], other[then - behind : then][::-1])
    return range(at - before, at + after), gained + more


def at_a_glance(own: np.ndarray, at: np.ndarray, other: np.ndarray, then: np.ndarray) -> np.ndarray:
    """For each pair of places, whether the frames around them are alike enough to be followed."""
    around_own = own.take(at[:, None] + _GLANCE, mode="clip")
    around_other = other.take(then[:, None] + _GLANCE, mode="clip")
    return _evidence(around_own, around_other).sum(axis=1) >= _LEAST_AT_A_GLANCE


def _evidence(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    quiet = (first == QUIET).astype(np.int8) + (second == QUIET)
    return np.choose(quiet, [_EVEN_BITS - np.bitwise_count(first ^ second).astype(np.int8), _ONE_IS_QUIET, 0])


def _hints(fingerprints: np.ndarray) -> Iterator[tuple[int, int]]:
    """Pairs of frames with the same print, and like neighbours. A long row goes in parts, by their values."""
    parts = 1 + 2 * (len(fingerprints) // (2 * _PRINTS_AT_ONCE))  # an odd number spreads them evenly
    pieces = [slice(start, start + _PRINTS_AT_ONCE) for start in range(0, len(fingerprints), _PRINTS_AT_ONCE)]
    found = [np.empty((0, 2), np.int64)]
    for part in range(parts if len(fingerprints) else 0):
        frames = np.concatenate(
            [
                at.start + np.flatnonzero((fingerprints[at] % parts == part) & (fingerprints[at] != QUIET))
                for at in pieces
            ]
        )
        ordered = np.sort(fingerprints[frames].astype(np.uint64) << np.uint64(32) | frames.astype(np.uint64))
        values = ordered >> np.uint64(32)
        frames = (ordered & np.uint64(2**32 - 1)).astype(np.int64)
        for back in (1, 2):  # the nearest may be the frame before, or equal by chance
            is_equal = values[back:] == values[:-back]
            pairs = np.stack([frames[:-back][is_equal], frames[back:][is_equal]], axis=1)
            pairs = pairs[pairs[:, 1] - pairs[:, 0] > len(_GLANCE) // 2]
            found += [
                _promising(fingerprints, pairs[at : at + _HINTS_AT_ONCE]) for at in range(0, len(pairs), _HINTS_AT_ONCE)
            ]
    hints = np.concatenate(found)
    for start in range(0, len(hints := hints[np.lexsort(hints.T)]), _HINTS_AT_ONCE):
        yield from hints[start : start + _HINTS_AT_ONCE].tolist()


def _promising(fingerprints: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return pairs[at_a_glance(fingerprints, pairs[:, 0], fingerprints, pairs[:, 1])]


def _agreeing(first: np.ndarray, second: np.ndarray) -> tuple[int, int]:
    """For how many frames from their start the evidence grows, and to what."""
    length = 64
    while True:
        totals = np.cumsum(np.append(0, _evidence(first[:length], second[:length])))
        lost = np.flatnonzero(np.maximum.accumulate(totals) - totals > _GIVE_UP)
        if len(lost) or length >= len(first):
            totals = totals[: lost[0]] if len(lost) else totals
            best = len(totals) - 1 - int(totals[::-1].argmax())  # the last, so that a silence at the end belongs to it
            return best, int(totals[best])
        length *= 4
