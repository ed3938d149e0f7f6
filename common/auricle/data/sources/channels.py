"""From several channels to one."""

from collections.abc import Iterable

import numpy as np

_CANCELLED = 0.05  # the energy of two channels' sum, against that of their difference


def to_mono(blocks: Iterable[np.ndarray], channel: int | None) -> tuple[np.ndarray, bool]:
    """That channel or the mean, of blocks of [samples, channels], and whether two channels were in opposite phase.

    Their mean would be silence, so then one is turned round.
    """
    means = []
    differences = []
    for block in blocks:
        is_mixed = channel is None and block.shape[1] > 1
        means.append(block.mean(axis=1) if is_mixed else block[:, channel or 0])
        if is_mixed and block.shape[1] == 2:
            differences.append((block[:, 0] - block[:, 1]) / 2)
    is_opposite = bool(differences) and _energy(means) < _CANCELLED * _energy(differences)
    return np.concatenate(differences if is_opposite else means), is_opposite


def _energy(blocks: list[np.ndarray]) -> float:
    with np.errstate(all="ignore"):
        return float(sum(np.square(block).sum() for block in blocks))
