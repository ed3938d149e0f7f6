"""Which frames of a clip are masked, and which of them serve as each other's distractors."""

from dataclasses import dataclass

import numpy as np

from auricle.nn import SpanMask

MIN_FRAMES = 4  # two masked frames, each the other's distractor, and two to predict them from


@dataclass(frozen=True)
class SpanMasking:
    """The paper's overlapping spans. Clips of one length get equally many masked frames."""

    probability: float
    span: int
    distractors: int

    def __call__(self, frames: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The masked frames in order, and for each the positions of its distractors among them."""
        masked = np.flatnonzero(SpanMask(self.probability, self.span, fixed_count=True)(frames, rng))
        count = len(masked)
        others = rng.integers(count - 1, size=(count, self.distractors))
        return masked, others + (others >= np.arange(count)[:, None])
