"""How unlike ordinary examples one is. Bits per dimension alone mostly say how loud and how hissy it is."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

import auricle

from .process import Process, to_bits_per_dimension

NEIGHBOURS = 30
FEWEST_ORDINARY = 100  # or the nearest in loudness are not near
_FIRST_TIME = 2 / 3
_DRAWS = 8


def shape_bits(process: Process, x: Tensor, batch_size: int) -> Tensor:
    """The bits per dimension of the noisiest third of the diffusion, where fine detail is drowned and shape is left."""
    return to_bits_per_dimension(process.bound(x, _DRAWS, batch_size, _FIRST_TIME).diffusion, x)


class Ordinary:
    """What the shapes of ordinary examples cost, by loudness. That is an example's mean level."""

    def __init__(self, loudness: Sequence[float], bits: Sequence[float]) -> None:
        if len(bits) < FEWEST_ORDINARY:
            raise auricle.InputError(
                f"--ordinary has {len(bits)} patches or images, and needs at least {FEWEST_ORDINARY}. Give it more."
            )
        self.loudness = np.array(loudness)
        self.bits = np.array(bits)

    def oddness(self, loudness: float, bits: float) -> float:
        """The distance from what equally loud examples cost. Too simple is as odd as too hard."""
        nearest = np.argpartition(np.abs(self.loudness - loudness), NEIGHBOURS)[:NEIGHBOURS]
        return abs(bits - float(self.bits[nearest].mean()))
