"""The BEST-RQ objective: guess the codes of the masked frames."""

from typing import NamedTuple

import torch
from torch import Tensor

from auricle.nn import highest, take_frames

from .model import Head


class Terms(NamedTuple):
    """Means over the masked frames."""

    loss: Tensor
    accuracy: Tensor
    perplexity: Tensor  # of the targets, summed over the codebooks


def score(head: Head, context: Tensor, spectra: Tensor, masked: Tensor, softness: float) -> Terms:
    """With `softness`, the codes near a frame's own share in its target, by a softmax of their cosines over that."""
    logits = head(take_frames(context, masked).flatten(0, 1))
    with torch.autocast(context.device.type, enabled=False):
        features = take_frames(head.quantiser.features(spectra), masked)
        cosines = head.quantiser(features.flatten(0, 1))
        codes = highest(cosines)
        log_chances = logits.float().log_softmax(-1).transpose(0, 1)
        of_code = log_chances.gather(-1, codes[..., None])[..., 0]
        losses = -((cosines / softness).softmax(-1) * log_chances).sum(-1) if softness else -of_code
        is_right = of_code >= log_chances.detach().amax(-1)
    return Terms(losses.mean(), is_right.float().mean(), _perplexity(codes, logits.shape[-1]))


def _perplexity(codes: Tensor, codebook_size: int) -> Tensor:
    ones = torch.ones_like(codes, dtype=torch.float32)
    shares = ones.new_zeros(len(codes), codebook_size).scatter_add(1, codes, ones) / codes.shape[1]
    return torch.special.entr(shares).sum(1).exp().sum()
