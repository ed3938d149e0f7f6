"""Losses for the YAML's `loss` key. Each gives one value per clip and class, for `masked_mean`."""

import torch.nn.functional as F
from torch import Tensor

import auricle


def masked_mean(losses: Tensor, annotated: Tensor) -> Tensor:
    """Each clip's mean over the classes that its data set annotates."""
    if losses.shape != annotated.shape:
        raise auricle.InputError("loss must give a value per clip and class. Add `reduction: none` to it.")
    return (losses * annotated).sum(1) / annotated.sum(1).clamp(min=1)


def sigmoid_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none")


def focal(logits: Tensor, targets: Tensor, gamma: float = 2.0) -> Tensor:
    """Lin et al. (2017): the many easy negatives count for less."""
    return sigmoid_cross_entropy(logits, targets) * (logits.sigmoid() - targets).abs() ** gamma
