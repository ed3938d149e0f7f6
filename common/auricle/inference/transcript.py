"""What a recogniser gives back."""

from dataclasses import dataclass, field
from typing import NamedTuple

from auricle.data.annotations.tiers import Annotation


class TimedWord(NamedTuple):
    """A word with its times in seconds, and a confidence from 0 to 1."""

    text: str
    start: float  # seconds
    end: float
    confidence: float  # the model's probability of this spelling, between those times


@dataclass
class Transcript:
    """What was heard in one recording, whose length is `seconds`."""

    file: str
    words: list[TimedWord]
    separator: str = " "  # nothing, in a script without spaces
    seconds: float = 0.0  # of the recording
    speakers: list[str] = field(default_factory=list, kw_only=True)  # of each word, if they were told apart
    turns: list[Annotation] = field(default_factory=list, kw_only=True)  # each with its speaker as its text

    @property
    def text(self) -> str:
        """All the words, joined."""
        return self.separator.join(word.text for word in self.words)

    def __str__(self) -> str:
        return self.text


class Fit(NamedTuple):
    """How well a word of a known text agrees with the recording."""

    is_heard: bool
    characters: int
    shortfall: float  # its log probability, less that of the model's best guess
    follows_other_speech: bool  # which the text lacks
    has_digits_unspelt: bool  # or a symbol
    is_optional: bool = False  # it is in brackets or a symbol, and so may not have been read aloud


@dataclass
class Alignment(Transcript):
    """Words keep their spelling. One that was not heard has no length, and a confidence of 0."""

    fits: list[Fit] = field(default_factory=list)
