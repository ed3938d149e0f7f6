"""What the readers of audio may assume about a recording, wherever it lies."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np


class AudioSource(Protocol):
    """Both methods raise `AudioError` on any fault."""

    @property
    def name(self) -> str:
        """For messages and tables."""

    def measure(self) -> tuple[int, int]:
        """Its own sample rate, and its length in samples."""

    def read(self, sample_rate: int, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Samples `start` to `stop`, counted at its own rate, as mono float32 at `sample_rate`."""


@dataclass(frozen=True)
class Stretch:
    """A part of a source, in samples at its own `rate`, as a source."""

    whole: AudioSource
    rate: int
    start: int
    stop: int

    @property
    def name(self) -> str:
        return f"{self.whole.name} at {self.start / self.rate:.2f} s"

    def measure(self) -> tuple[int, int]:
        return self.rate, self.stop - self.start

    def read(self, sample_rate: int, start: int = 0, stop: int | None = None) -> np.ndarray:
        return self.whole.read(sample_rate, self.start + start, self.stop if stop is None else self.start + stop)
