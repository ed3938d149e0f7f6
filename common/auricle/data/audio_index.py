"""Is this audio among those clips? It is known by its path and span, and wherever else it comes, by its fingerprint."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from auricle.data.cleaning.fingerprints import QUIET
from auricle.data.cleaning.listening import FRAME_SECONDS
from auricle.data.cleaning.repeats import LEAST_EVIDENCE, at_a_glance, follow
from auricle.data.clip import Clip

# A copy that was encoded again, or cut at another moment, has few frames with all 32 bits alike. Each mask spares 8.
_MASKS = np.array([0x00FFFFFF, 0xFF00FFFF, 0xFFFF00FF, 0xFFFFFF00], np.uint32)
_MOST_HITS = 4  # for one frame and mask; a hum has the same fingerprint throughout
_FRAMES_AT_ONCE = 2**14
_GAP = np.full(8, QUIET, np.uint32)  # around a clip, so that a glance at a short one does not see its neighbours
_SLACK_FRAMES = 2  # a clip's ends fall between frames
_EDGE_FRAMES = 4  # at each end of a clip, fingerprints also hear the silence or the audio beyond it
_EVIDENCE_PER_FRAME = 4.5  # of at most 8, in a whole copy. One speaker's two takes of a word reach about 3.


class Overlap(NamedTuple):
    """A stretch, in seconds, that is also in one of the index's clips."""

    start: float
    end: float
    original: Clip


def times_of(clip: Clip) -> tuple[float, float]:
    start = clip.start / clip.rate
    return start, start + clip.duration


class AudioIndex:
    """Of measured clips, each with its fingerprints or with None. Memory is about 4 MB for an hour of them."""

    def __init__(self, entries: Iterable[tuple[Clip, np.ndarray | None]]) -> None:
        self._real_path = lru_cache(maxsize=16)(os.path.realpath)
        self._by_path: dict[str, list[Clip]] = defaultdict(list)
        self._heard: list[Clip] = []
        rows = [_GAP]
        for clip, fingerprints in entries:
            self._by_path[self._real_path(clip.path)].append(clip)
            if fingerprints is not None:
                self._heard.append(clip)
                rows.append(np.concatenate([fingerprints, _GAP]))
        self._bounds = np.cumsum([len(row) for row in rows])
        self._fingerprints = np.concatenate(rows)
        sounding = np.flatnonzero(self._fingerprints != QUIET).astype(np.uint32)
        self._frames = [sounding[np.argsort(self._fingerprints[sounding] & mask, kind="stable")] for mask in _MASKS]
        self._keys = [self._fingerprints[frames] & mask for frames, mask in zip(self._frames, _MASKS, strict=True)]

    def by_span(self, clip: Clip) -> list[Overlap]:
        """In seconds of the clip's recording."""
        others = self._by_path.get(self._real_path(clip.path), ())
        on_its_channel = (
            other for other in others if None in (clip.channel, other.channel) or clip.channel == other.channel
        )
        return [Overlap(*times_of(other), other) for other in on_its_channel]

    def by_sound(self, fingerprints: np.ndarray, start: float = 0.0) -> Iterator[Overlap]:
        """Of a stretch of audio that begins at `start` seconds."""
        followed: dict[int, range] = {}  # for each clip of the index, the last frames that were tried against it
        for at, then in self._hints(fingerprints):
            number = int(self._bounds.searchsorted(then, "right")) - 1
            if at in followed.get(number, ()):
                continue
            first = int(self._bounds[number])
            stop = int(self._bounds[number + 1]) - len(_GAP)
            behind = min(at, then - first)
            ahead = min(len(fingerprints) - at, stop - then)
            frames, evidence = follow(fingerprints, at, self._fingerprints, then, behind, ahead)
            if evidence >= _evidence_needed(fingerprints[frames.start : frames.stop], len(fingerprints), stop - first):
                frames = _to_the_edges(frames, range(at - behind, at + ahead))
                followed[number] = frames = range(frames.start - _SLACK_FRAMES, frames.stop + _SLACK_FRAMES)
                yield Overlap(
                    start + frames.start * FRAME_SECONDS, start + frames.stop * FRAME_SECONDS, self._heard[number]
                )

    def _hints(self, fingerprints: np.ndarray) -> Iterator[Sequence[int]]:
        """Pairs of a frame of these and one of the index that look alike, in the order of the first."""
        sounding = np.flatnonzero(fingerprints != QUIET)
        padded = np.concatenate([_GAP, fingerprints, _GAP])
        for first in range(0, len(sounding), _FRAMES_AT_ONCE):
            frames = sounding[first : first + _FRAMES_AT_ONCE]
            pairs = []
            for mask, keys, places in zip(_MASKS, self._keys, self._frames, strict=True):
                wanted = fingerprints[frames] & mask
                lows = keys.searchsorted(wanted)
                highs = keys.searchsorted(wanted, "right")
                which, nth = np.nonzero(np.arange(_MOST_HITS) < (highs - lows)[:, None])
                pairs.append(np.stack([frames[which], places[lows[which] + nth]], axis=1))
            hints = np.concatenate(pairs)
            if len(hints):
                yield from np.unique(
                    hints[at_a_glance(padded, hints[:, 0] + len(_GAP), self._fingerprints, hints[:, 1])], axis=0
                ).tolist()


def _evidence_needed(matched: np.ndarray, own: int, theirs: int) -> float:
    """A single word has few frames, so less will do for a whole copy of it, or for all of it in a longer recording."""
    shorter, longer = sorted((own, theirs))
    if len(matched) >= 0.9 * longer:
        return min(LEAST_EVIDENCE, _EVIDENCE_PER_FRAME * max(int(np.count_nonzero(matched)), _EDGE_FRAMES))
    is_a_piece = len(matched) >= shorter - 2 * _EDGE_FRAMES and longer > 3 * shorter
    return LEAST_EVIDENCE / 2 if is_a_piece else LEAST_EVIDENCE


def _to_the_edges(frames: range, room: range) -> range:
    """A match fades a little before a clip's end."""
    start = room.start if frames.start - room.start <= 4 * _EDGE_FRAMES else frames.start
    stop = room.stop if room.stop - frames.stop <= 4 * _EDGE_FRAMES else frames.stop
    return range(start, stop)
