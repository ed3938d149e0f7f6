"""Where there is speech, by silero-vad."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import torch

from auricle.data.cleaning.listening import FRAME_SECONDS, RATE, Sense

_LEVELS = 255  # a probability is stored as one byte
_MARGIN_SECONDS = 0.16  # kept on each side: the detector is late for soft beginnings
_SHORTEST_SECONDS = 0.2
_STAYS_SPEECH = 0.5  # of the threshold, once that was reached


@cache
def _detector() -> Any:
    threads = torch.get_num_threads()
    from silero_vad import load_silero_vad

    torch.set_num_threads(threads)  # the import sets it to one
    return load_silero_vad(sequence=True)


def speech_probabilities(wave: np.ndarray) -> np.ndarray:
    """One for each `HOP` samples at `RATE`."""
    return _detector().audio_forward(wave, RATE)


def _speech_levels(wave: np.ndarray) -> np.ndarray:
    return np.round(_LEVELS * speech_probabilities(wave))


SPEECH = Sense("speech 1", "u1", _speech_levels)


def runs(is_set: np.ndarray) -> list[range]:
    edges = np.flatnonzero(np.diff(is_set, prepend=False, append=False))
    return [range(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def speech_spans(levels: np.ndarray, threshold: float, pause_seconds: float, longest_seconds: float) -> list[range]:
    """In frames. A pause of `pause_seconds` ends a span, and a longer span is cut where speech is least likely."""
    probabilities = levels / _LEVELS
    joined = list[range]()
    for run in runs(probabilities >= _STAYS_SPEECH * threshold):
        if probabilities[run.start : run.stop].max() >= threshold:
            is_close = joined and (run.start - joined[-1].stop) * FRAME_SECONDS < pause_seconds
            joined.append(range(joined.pop().start if is_close else run.start, run.stop))
    margin = round(_MARGIN_SECONDS / FRAME_SECONDS)
    is_kept = np.zeros(len(levels), bool)
    for span in joined:
        if len(span) * FRAME_SECONDS >= _SHORTEST_SECONDS:
            is_kept[max(0, span.start - margin) : span.stop + margin] = True
    longest = max(4, int(longest_seconds / FRAME_SECONDS) - 1)  # a clip's last frame may be longer
    return [part for span in runs(is_kept) for part in _cut_at_pauses(span, probabilities, longest)]


def _cut_at_pauses(span: range, probabilities: np.ndarray, longest: int) -> Iterator[range]:
    start = span.start
    shortest = longest // 4
    while span.stop - start > longest:
        choices = probabilities[start + shortest : min(start + longest, span.stop - shortest)]
        cut = start + shortest + int(np.convolve(choices - 1, np.ones(min(5, len(choices))), "same").argmin())
        yield range(start, cut)
        start = cut
    yield range(start, span.stop)
