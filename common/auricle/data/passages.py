"""Fingerprints of clips. Those that lie close together in a recording are heard as one passage, and so only once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from auricle.data.audio_index import times_of
from auricle.data.cleaning.fingerprints import FINGERPRINTS
from auricle.data.cleaning.listening import FRAME_SECONDS, Listen
from auricle.data.clip import Clip
from auricle.data.spool import in_chunks
from auricle.errors import AudioError

_WIDEST_GAP_SECONDS = 10.0


@dataclass
class Passage:
    """Clips that follow each other in a scan. `whole` spans them all, and is None if they are not to be heard."""

    clips: list[Clip]
    whole: Clip | None
    fingerprints: np.ndarray | None = None  # none for audio that cannot be read: the loader will report that

    @property
    def start(self) -> float:
        return times_of(self.whole)[0] if self.whole else 0.0

    def fingerprints_of(self, clip: Clip) -> np.ndarray | None:
        if self.fingerprints is None:
            return None
        first, stop = (round((time - self.start) / FRAME_SECONDS) for time in times_of(clip))
        return self.fingerprints[first:stop]

    def takes(self, clip: Clip) -> bool:
        """Whether the clip has joined it."""
        whole = self.whole
        if whole is None or (clip.path, clip.channel) != (whole.path, whole.channel):
            return False
        assert whole.stop is not None and clip.stop is not None
        if max(clip.start - whole.stop, whole.start - clip.stop) > _WIDEST_GAP_SECONDS * whole.rate:
            return False
        start = min(whole.start, _from_a_frames_start(clip).start)
        stop = max(whole.stop, clip.stop)
        self.whole = replace(whole, start=start, stop=stop, duration=(stop - start) / whole.rate)
        self.clips.append(clip)
        return True


def _from_a_frames_start(clip: Clip) -> Clip:
    """Frames count from the recording's start, so a stretch of a copy has the very fingerprints of the original."""
    early = round(clip.start % (FRAME_SECONDS * clip.rate))
    return replace(clip, start=clip.start - early, duration=clip.duration + early / clip.rate)


def is_audio(clip: Clip) -> bool:
    """Whether it is a usable, measured stretch of a recording. Pictures and rows of arrays have no duration."""
    return not clip.reason and clip.duration > 0 and clip.stop is not None and clip.rate > 0


def passages(clips: Iterable[Clip], listen: Listen | None) -> Iterator[Passage]:
    """All the clips, in their order. With no `listen`, there are no fingerprints."""
    for chunk in in_chunks(clips):
        found: list[Passage] = []
        for clip in chunk:
            if not is_audio(clip):
                found.append(Passage([clip], None))
            elif not found or not found[-1].takes(clip):
                found.append(Passage([clip], _from_a_frames_start(clip)))
        heard = listen([each.whole for each in found if each.whole]) if listen else None
        for passage in found:
            senses = next(heard) if heard and passage.whole else None
            fingerprints = None if senses is None or isinstance(senses, AudioError) else senses[FINGERPRINTS.name]
            yield replace(passage, fingerprints=fingerprints)
