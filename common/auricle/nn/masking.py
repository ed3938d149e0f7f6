"""The one span masker. Masks are drawn in the loader, so that the device is never asked to count anything."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class SpanMask:
    """Overlapping spans of `length`, which would cover a share `probability` if they did not overlap.

    With `fixed_count`, spans are drawn until they cover their expected share. The number of masked places then
    follows from the size alone, so a micro-batch has one shape. Otherwise the number of spans is what is fixed.
    """

    probability: float
    length: int
    fixed_count: bool = False

    def __call__(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """[size], True where masked."""
        length = max(1, min(self.length, size // 4))  # a span must not hide most of a short clip
        mask = np.zeros(size, dtype=bool)
        if self.fixed_count:
            mask[self._first_covered(size, length, rng)] = True
            return mask
        spans = int(self.probability * size / length + rng.random())
        for start in rng.integers(size - length + 1, size=spans):
            mask[start : start + length] = True
        return mask

    def _first_covered(self, size: int, length: int, rng: np.random.Generator) -> np.ndarray:
        """Every possible span gets a turn, and a place is masked at the earliest turn that covers it."""
        share = 1 - (1 - self.probability / self.length) ** self.length
        count = min(max(round(share * size), 2 * length), size - 1)
        turns = np.full(size + length - 1, size)
        turns[length - 1 : size] = rng.permutation(size - length + 1)
        covered_at = turns[np.arange(length)[:, None] + np.arange(size)].min(axis=0)
        return np.argsort(covered_at, kind="stable")[:count]
