"""Who speaks when. A turn is an `Annotation` whose text is its speaker."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from auricle.data.annotations.tiers import UNKNOWN, Annotation
from auricle.data.sources.audio_file import AudioFile
from auricle.data.sources.source import AudioSource
from auricle.speakers.clustering import find_voices, voice_print
from auricle.speakers.listening import listen
from auricle.speakers.microphones import Microphones
from auricle.speakers.model import SpeakerModel
from auricle.speakers.voices import Voices

_PAUSE_IN_TURN = 1.0  # seconds


@dataclass
class Diariser:
    """Tells voices apart with a `model`, and names those among `voices`. With no `count`, it finds their number."""

    model: SpeakerModel
    voices: Voices
    count: int | None = None

    def turns(self, source: AudioSource) -> list[Annotation]:
        """In order, and without overlap."""
        windows = listen(source, self.model)
        labels = find_voices(windows, self.count)
        names = self.voices.names_for([voice_print(windows.where(labels == label)) for label in np.unique(labels)])
        spans = zip(windows.starts.tolist(), windows.ends.tolist(), labels, strict=True)
        return join_turns(Annotation(round(start, 3), round(end, 3), names[label]) for start, end, label in spans)

    def names_on(self, path: str, microphones: Microphones) -> list[str]:
        """The speaker of each of its channels."""
        prints = [np.zeros(self.model.width) for _ in microphones.channels]
        for at, channel in enumerate(microphones.channels if self.voices.prints else ()):
            windows = listen(AudioFile(path, channel), self.model)
            is_own = [microphones.is_own(channel, *span) for span in zip(windows.starts, windows.ends, strict=True)]
            if any(is_own):
                prints[at] = voice_print(windows.where(np.array(is_own)))
        return self.voices.names_for(prints)


def join_turns(parts: Iterable[Annotation]) -> list[Annotation]:
    """Parts that follow each other closely in one voice become one turn."""
    turns: list[Annotation] = []
    for part in parts:
        goes_on = turns and turns[-1].text == part.text and part.start - turns[-1].end < _PAUSE_IN_TURN
        turns.append(part._replace(start=turns.pop().start) if goes_on else part)
    return turns


def speakers_at(spans: Iterable[tuple[float, float]], turns: Sequence[Annotation]) -> list[str]:
    """For each start and end, the speaker whose turn has most of it, or is nearest. Of equals, the shorter turn's."""
    if not turns:
        return [f"{UNKNOWN}-1" for _ in spans]
    turns = sorted(turns, key=lambda turn: turn.end - turn.start)
    starts, ends = np.array([turn[:2] for turn in turns]).T
    return [turns[(np.minimum(ends, end) - np.maximum(starts, start)).argmax()].text for start, end in spans]
