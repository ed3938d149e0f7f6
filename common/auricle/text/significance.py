"""How far an error rate, or the difference between two, depends on which clips happen to be scored."""

from typing import NamedTuple

import numpy as np

from auricle.seeds import derive_rng

_DRAWS = 2000
_CONFIDENCE = 0.95


class Difference(NamedTuple):
    value: float  # the second rate less the first
    low: float
    high: float
    p_value: float  # of a difference as large, if the two systems were equally good

    @property
    def is_beyond_chance(self) -> bool:
        return self.p_value < 1 - _CONFIDENCE


def rate_interval(errors: np.ndarray, lengths: np.ndarray) -> tuple[float, float]:
    """The 95% bootstrap interval of all errors over all lengths, from each clip's."""
    rng = derive_rng("bootstrap")
    samples = (rng.integers(len(errors), size=len(errors)) for _ in range(_DRAWS))
    rates = [errors[rows].sum() / max(1, lengths[rows].sum()) for rows in samples]
    low, high = np.quantile(rates, [(1 - _CONFIDENCE) / 2, (1 + _CONFIDENCE) / 2])
    return float(low), float(high)


def paired_difference(first: np.ndarray, second: np.ndarray, lengths: np.ndarray) -> Difference:
    """From two systems' errors on the same clips. The test swaps the systems at random, clip by clip."""
    gaps = second - first
    rng = derive_rng("swaps")
    swapped = np.array([gaps @ rng.choice((-1, 1), len(gaps)) for _ in range(_DRAWS)])
    as_large = np.count_nonzero(np.abs(swapped) >= abs(gaps.sum()))
    value = float(gaps.sum() / max(1, lengths.sum()))
    return Difference(value, *rate_interval(gaps, lengths), (as_large + 1) / (_DRAWS + 1))
