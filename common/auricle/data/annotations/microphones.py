"""Whether each tier's speaker has a microphone, and so a channel, of their own."""

from collections.abc import Sequence

import numpy as np

from auricle.data.annotations.tiers import Annotation, Tier
from auricle.data.sources.audio_file import count_channels, measure_audio, read_audio
from auricle.errors import AudioError

_SAMPLED = 12  # annotations of each tier
_MOST_SECONDS = 3.0  # of each
_LEAD_DB = 6.0  # a stereo microphone between two speakers gives less


def own_channels(tiers: Sequence[Tier], recording: str, origin: float) -> list[int] | None:
    """Each tier's, if every tier is clearly the loudest on a channel of its own."""
    try:
        if not 2 <= len(tiers) <= (count := count_channels(recording)):
            return None
        alone = [_spoken_alone(tier, tiers) for tier in tiers]
        if not all(alone):
            return None
        levels = np.array([_levels(own, recording, origin, count) for own in alone])
    except AudioError:
        return None  # measuring it will say what is wrong
    levels -= levels.mean(axis=0)  # microphones differ in gain
    channels = levels.argmax(axis=1).tolist()
    ranked = np.sort(levels[:, channels], axis=1)
    is_clear = len(set(channels)) == len(tiers) and (ranked[:, -1] - ranked[:, -2] >= _LEAD_DB).all()
    return channels if is_clear else None


def _spoken_alone(tier: Tier, tiers: Sequence[Tier]) -> list[Annotation]:
    others = [each[:2] for other in tiers if other is not tier for each in other.annotations if each.text]
    starts, ends = np.array(others).reshape(-1, 2).T
    alone = [
        each
        for each in tier.annotations
        if each.text
        and (np.minimum(ends, each.end) - np.maximum(starts, each.start)).clip(0).sum() < (each.end - each.start) / 2
    ]
    return alone[:: 1 + len(alone) // _SAMPLED]


def _levels(annotations: list[Annotation], recording: str, origin: float, channels: int) -> np.ndarray:
    """In decibels, for each channel."""
    rate, length = measure_audio(recording)
    powers = np.full(channels, 1e-12)
    for start, end, _ in annotations:
        first = max(0, round((start + origin) * rate))
        stop = min(length, round((min(end, start + _MOST_SECONDS) + origin) * rate))
        if stop > first:
            powers += [read_audio(recording, rate, first, stop, channel).var() for channel in range(channels)]
    return 10 * np.log10(powers)
