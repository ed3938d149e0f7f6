"""libsndfile and FFmpeg behind one interface. Both return a cut-off file short, without an error."""

import enum
from collections.abc import Iterator
from typing import Protocol

import numpy as np


class Repair(enum.IntFlag):
    """What was wrong with a file that can be read all the same."""

    CUT_OFF = enum.auto()
    LONGER = enum.auto()
    STRAY_BYTES = enum.auto()
    OPPOSITE_PHASE = enum.auto()

    @property
    def notes(self) -> list[str]:
        return [_NOTES[each] for each in self]


_NOTES = {
    Repair.CUT_OFF: "cut off: the header promises more audio than the file holds, and what is there is used",
    Repair.LONGER: "longer than its header says: all of it is used",
    Repair.STRAY_BYTES: "damaged inside: bytes that are no audio are skipped",
    Repair.OPPOSITE_PHASE: "opposite phase: its two channels would cancel out, so one is turned round",
}


class Decoder(Protocol):
    sample_rate: int
    channels: int

    def checked_length(self) -> tuple[int, Repair]:
        """The length in samples that the file really has, and how that disagrees with its header."""

    def blocks(self, start: int, stop: int, size: int) -> Iterator[np.ndarray]:
        """float32 arrays of [samples, channels], each of about `size` samples or fewer."""
