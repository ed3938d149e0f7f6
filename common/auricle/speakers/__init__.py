"""Telling speakers apart: by their voices, or by their microphones."""

from auricle.speakers.microphones import Microphones
from auricle.speakers.model import Resemblyzer, SpeakerModel
from auricle.speakers.turns import Diariser, join_turns, speakers_at
from auricle.speakers.voices import Voices

__all__ = ["Diariser", "Microphones", "Resemblyzer", "SpeakerModel", "Voices", "join_turns", "speakers_at"]
