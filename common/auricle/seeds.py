"""Randomness is derived from where a run stands, so that no generator's state has to be saved."""

import hashlib
import random
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `auricle --help` imports this module, and must not wait for NumPy or torch
    import numpy as np

_seeds_mps = False


def derive_seed(*parts: int | str) -> int:
    """A 64-bit number that depends on the parts alone, on any machine."""
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest(), "little")


def derive_rng(*parts: int | str) -> "np.random.Generator":
    """A NumPy generator whose draws depend on the parts alone, such as the seed, the epoch and a clip's ID."""
    import numpy as np

    return np.random.default_rng(derive_seed(*parts))


def also_seed_mps() -> None:
    """For a process that computes on an Apple GPU. Seeding it starts it, which a loader process must not."""
    global _seeds_mps
    _seeds_mps = True


def seed_globals(*parts: int | str) -> None:
    """Seed the generators that other people's code draws from: dropout, augmentation, initialisation."""
    import numpy as np
    import torch

    seed = derive_seed(*parts)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    if _seeds_mps:
        torch.mps.manual_seed(seed)
    torch.default_generator.manual_seed(seed)
