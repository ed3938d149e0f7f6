"""Recordings in which each speaker has a microphone, and so a channel, of their own."""

from dataclasses import dataclass

import numpy as np

from auricle.data.sources.audio_file import AudioFile, count_channels
from auricle.speakers.listening import blocks_of
from auricle.speakers.model import RATE

_FRAME = RATE // 10
_LIVE_DB = 15.0  # between a channel's loud and quiet frames; with less, nothing is plugged in
_SPEECH_DB = 15.0  # under a channel's loud frames
_LEAD_DB = 8.0
_LEAST_LED = 0.5  # of the speech must have one channel in the lead; in the rest people may speak at once
_LEAST_OWN = 0.02  # of the speech, for each channel
_OWN_VOICE_DB = 10.0  # what is more under another channel has come from that one's speaker


@dataclass
class Microphones:
    """The channels that have a speaker, and each one's level over time, in decibels under its own loud speech."""

    channels: list[int]
    levels: np.ndarray  # [channels, frames]

    @classmethod
    def of(cls, path: str) -> "Microphones | None":
        """None for a mono recording, and for one whose channels all hear much the same."""
        if (count := count_channels(path)) < 2:
            return None
        levels = np.array([_levels(AudioFile(path, channel)) for channel in range(count)])
        if not levels.size:
            return None
        quiet, loud = np.quantile(levels, [0.02, 0.99], axis=1)
        live = np.flatnonzero(loud - quiet >= _LIVE_DB)
        if len(live) < 2:
            return None
        levels = (levels - loud[:, None])[live]
        speech = levels[:, levels.max(axis=0) > -_SPEECH_DB]
        second, first = np.sort(speech, axis=0)[-2:]
        leaders = speech.argmax(axis=0)[first - second >= _LEAD_DB]
        has_speaker = np.bincount(leaders, minlength=len(live)) >= _LEAST_OWN * len(first)
        if has_speaker.sum() < 2 or len(leaders) < _LEAST_LED * len(first):
            return None
        return cls(live[has_speaker].tolist(), levels[has_speaker])

    def is_own(self, channel: int, start: float, end: float) -> bool:
        """Whether what the channel has between those seconds is its own speaker, and not another from afar."""
        first = min(int(start * RATE / _FRAME), self.levels.shape[1] - 1)
        peaks = self.levels[:, first : int(end * RATE / _FRAME) + 1].max(axis=1)
        return bool(peaks[self.channels.index(channel)] >= peaks.max() - _OWN_VOICE_DB)


def _levels(source: AudioFile) -> np.ndarray:
    blocks = (wave[: len(wave) // _FRAME * _FRAME] for _, wave in blocks_of(source, "Comparing channels"))
    return 10 * np.log10(np.concatenate([wave.reshape(-1, _FRAME).var(axis=1) for wave in blocks]) + 1e-10)
