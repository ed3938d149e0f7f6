"""Cutting a recording at its pauses, into pieces like the clips that a recogniser learnt from."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from auricle.data.cleaning.listening import FRAME_SECONDS, HOP, RATE
from auricle.data.cleaning.speech import runs, speech_probabilities
from auricle.data.clip import Clip
from auricle.data.sources.source import AudioSource, Stretch
from auricle.errors import AudioError, InputError
from auricle.export.pretrained import read_model_file
from auricle.files.atomic import write_json

_FILE = "clip_lengths.json"
_BLOCK_FRAMES = 1000  # of the detector's: about half a minute is heard at once, at one level
_CONTEXT_FRAMES = 64
_SURELY_SPEECH = 0.7  # as a mean over some frames: many a noise reaches it for one or two
_SURE_FRAMES = 5
_PERHAPS_SPEECH = 0.3  # it counts near what is surely speech, so that a quiet word is kept
_NEAR_SECONDS = 2.0
_MARGIN_SECONDS = 0.5  # heard on each side of speech: the detector is late for soft beginnings
_SHORTEST_PAUSE = 0.15  # seconds; a shorter one may lie inside a word
_LEAST_DETECTED = 0.9  # of the training clips
_SHORTEST_WINDOW = 2.0


@dataclass(frozen=True)
class ClipLengths:
    """What a recogniser's export records of its training clips. The defaults are for a model that records nothing."""

    usual_seconds: float = 15.0  # longer speech is cut at its longest pause
    longest_seconds: float = 3600.0  # longer speech with no pause goes in overlapping windows
    is_speech: bool | None = None  # by the detector. If not, as with whistling or song, it cannot find the pauses

    @classmethod
    def measure(cls, durations: np.ndarray, sample: Iterable[Clip], joined_seconds: float = 0.0) -> "ClipLengths":
        """From all training clips' durations, some of those clips, and the length that they were joined to."""
        detected = []
        for clip in sample:
            with suppress(AudioError):  # the loader reports it
                heard = _listen(Stretch(clip.audio, clip.rate, clip.start, clip.stop or 0))
                detected.append(_is_sure(heard.speech).any())
        usual, longest = np.quantile(durations, [0.9, 0.99]).tolist()
        is_speech = bool(sum(detected) >= _LEAST_DETECTED * len(detected))
        return cls(round(usual, 2), round(max(longest, joined_seconds, _SHORTEST_WINDOW), 2), is_speech)

    @classmethod
    def of_model(cls, source: str) -> "ClipLengths":
        stored = read_model_file(source, _FILE)
        with suppress(TypeError):
            lengths = cls(**stored)
            if lengths.usual_seconds > 0 and lengths.longest_seconds >= _SHORTEST_WINDOW:
                return lengths
        raise InputError(
            f"{_FILE} of {source} needs usual_seconds above 0, longest_seconds of at least {_SHORTEST_WINDOW:g}, and "
            "is_speech. Mend it, or export the model again."
        )

    def save(self, folder: Path) -> None:
        write_json(folder / _FILE, asdict(self))

    def pieces(self, source: AudioSource) -> list[tuple[float, float]]:
        """The start and end of each, in seconds. What lies between them holds no speech."""
        rate, length = source.measure()
        seconds = length / rate
        is_one_clip = seconds <= self.usual_seconds
        if self.is_speech is False or (is_one_clip and self.is_speech is None):
            return [(0.0, seconds)]
        heard = _listen(source)
        if is_one_clip:
            return [(0.0, seconds)] if _is_sure(heard.speech).any() else []
        groups = _groups(_speech_runs(heard.speech), self.usual_seconds)
        spans = _with_margins([range(group[0].start, group[-1].stop) for group in groups], heard.is_muted)
        return [(span.start * FRAME_SECONDS, min(seconds, span.stop * FRAME_SECONDS)) for span in spans]


class _Heard(NamedTuple):
    """For each 32 ms of a recording, so an hour takes half a megabyte."""

    speech: np.ndarray  # its probability
    is_muted: np.ndarray  # digital silence


def _listen(source: AudioSource) -> _Heard:
    rate, length = source.measure()
    total = -(-length * RATE // (rate * HOP))
    heard = _Heard(np.zeros(total, np.float32), np.zeros(total, bool))
    for first in range(0, total, _BLOCK_FRAMES):
        lead = min(first, _CONTEXT_FRAMES)
        count = min(_BLOCK_FRAMES, total - first)
        start, stop = (min(length, round(frame * FRAME_SECONDS * rate)) for frame in (first - lead, first + count))
        wave = source.read(RATE, start, stop)[: (lead + count) * HOP]
        muted = np.pad(wave == 0, (0, (lead + count) * HOP - len(wave)))
        wave = np.pad(wave, (0, len(muted) - len(wave)))
        level = max(float(np.quantile(np.abs(wave), 0.999)), 1e-3)  # the detector misses faint speech
        heard.speech[first : first + count] = speech_probabilities(np.clip(0.5 / level * wave, -1, 1))[lead:]
        muted_quarters = np.reshape(muted.reshape(-1, HOP // 4).all(axis=1), (-1, 4))
        heard.is_muted[first : first + count] = muted_quarters[lead:].any(axis=1)
    return heard


def _is_sure(speech: np.ndarray) -> np.ndarray:
    return uniform_filter1d(speech, _SURE_FRAMES, mode="constant") >= _SURELY_SPEECH


def _speech_runs(speech: np.ndarray) -> list[range]:
    sure_before = np.append(0, np.cumsum(_is_sure(speech)))
    near = round(_NEAR_SECONDS / FRAME_SECONDS)
    return [
        run
        for run in runs(speech >= _PERHAPS_SPEECH)
        if sure_before[min(len(speech), run.stop + near)] > sure_before[max(0, run.start - near)]
    ]


def _groups(speech: list[range], usual_seconds: float) -> Iterator[list[range]]:
    """A group is cut at its longest pause, while it is too long or that pause holds more than two margins."""
    waiting = [speech] if speech else []
    while waiting:
        group = waiting.pop()
        pauses = np.array([after.start - before.stop for before, after in pairwise(group)]) * FRAME_SECONDS
        is_too_long = (group[-1].stop - group[0].start) * FRAME_SECONDS + 2 * _MARGIN_SECONDS > usual_seconds
        if pauses.max(initial=0) < (_SHORTEST_PAUSE if is_too_long else 2 * _MARGIN_SECONDS):
            yield group
            continue
        longest = np.flatnonzero(pauses == pauses.max())
        cut = int(longest[len(longest) // 2]) + 1
        waiting += [group[cut:], group[:cut]]


def _with_margins(spans: list[range], is_muted: np.ndarray) -> Iterator[range]:
    """Each takes at most half of a pause. Digital silence stays out, as it would set the level of the features."""
    margin = round(_MARGIN_SECONDS / FRAME_SECONDS)
    bounds = [0, *((before.stop + after.start) // 2 for before, after in pairwise(spans)), len(is_muted)]
    for number, span in enumerate(spans):
        start = max(bounds[number], span.start - margin)
        stop = min(bounds[number + 1], span.stop + margin)
        sounding = np.flatnonzero(~is_muted[start:stop])
        if len(sounding):
            yield range(start + int(sounding[0]), start + int(sounding[-1]) + 1)
