"""Telling whether two sets of weights are the same."""

import hashlib
from collections.abc import Mapping

import torch
from torch import Tensor


def digest(weights: Mapping[str, Tensor]) -> Tensor:
    """One SHA-256 of all the weights, as a tensor that a checkpoint can hold."""
    found = hashlib.sha256()
    for name in sorted(weights):
        found.update(weights[name].detach().cpu().contiguous().numpy().data)
    return torch.tensor(list(found.digest()), dtype=torch.uint8)
