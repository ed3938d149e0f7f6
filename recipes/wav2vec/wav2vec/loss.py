"""The wav2vec 2.0 objective, computed on the masked frames only."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from auricle.encoders import FastEncoder
from auricle.nn import dropout, scale_gradient, take_frames


class Predictions(NamedTuple):
    context: Tensor  # [clips, masked, width]: the Transformer's guess at each masked frame
    features: Tensor  # [clips, masked, channels]: what was there before masking
    feature_penalty: Tensor
    frames: int  # per clip, masked or not


class Terms(NamedTuple):
    """Means over the masked frames."""

    contrastive_loss: Tensor
    diversity_loss: Tensor
    accuracy: Tensor
    perplexity: Tensor


def predict(encoder: FastEncoder, waves: Tensor, masked: Tensor, feature_grad_scale: float) -> Predictions:
    features = scale_gradient(encoder.convolve(waves), feature_grad_scale)
    hidden, normalised = encoder.project(features)
    is_masked = torch.zeros(hidden.shape[:2], dtype=torch.bool, device=hidden.device).scatter(1, masked, True)
    hidden = torch.where(is_masked[..., None], encoder.model.masked_spec_embed.to(hidden.dtype), hidden)
    context = encoder.transform(hidden, only=masked)
    return Predictions(context, take_frames(normalised, masked), features.float().square().mean(), hidden.shape[1])


def quantise(model: Any, features: Tensor, temperature: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each frame's target vector, its code in every group, and the perplexity of the codes in use."""
    quantiser = model.quantizer
    features = dropout(features, model.config.feat_quantizer_dropout if model.training else 0.0)
    logits = quantiser.weight_proj(features).float().unflatten(-1, (quantiser.num_groups, -1))
    if model.training:
        soft = ((logits + gumbel_noise(logits)) / temperature).softmax(-1)
        codes = soft.argmax(-1, keepdim=True)
        choice = torch.zeros_like(soft).scatter(-1, codes, 1.0) + (soft - soft.detach())
        usage = logits.softmax(-1).mean((0, 1))
    else:
        codes = logits.argmax(-1, keepdim=True)
        choice = torch.zeros_like(logits).scatter(-1, codes, 1.0)
        usage = choice.mean((0, 1))
    codebook = quantiser.codevectors.view(quantiser.num_groups, quantiser.num_vars, -1)
    vectors = torch.einsum("cfgv,gvd->cfgd", choice, codebook).flatten(2)
    # Without the 1e-7, one unused code makes every gradient NaN.
    perplexity = torch.exp(-(usage * torch.log(usage + 1e-7)).sum(-1)).sum()
    return model.project_q(vectors), codes.squeeze(-1), perplexity


def gumbel_noise(like: Tensor) -> Tensor:
    return -torch.log(-torch.log(torch.rand_like(like).clamp(1e-10, 1 - 1e-7)))


def score(model: Any, context: Tensor, features: Tensor, distractors: Tensor, temperature: Tensor) -> Terms:
    """Have each masked frame pick its target among `distractors`, [clips, masked, count]."""
    config = model.config
    targets, codes, perplexity = quantise(model, features, temperature)
    guesses = model.project_hid(context)
    with torch.autocast("cuda" if context.is_cuda else "cpu", enabled=False):
        cosines = F.normalize(guesses.float(), dim=-1, eps=1e-8) @ F.normalize(targets.float(), dim=-1, eps=1e-8).mT
    logits = cosines / config.contrastive_logits_temperature

    same_code = torch.stack([group[:, :, None] == group[:, None, :] for group in codes.unbind(-1)]).all(0)
    is_twin = same_code.gather(2, distractors)
    right = logits.diagonal(dim1=1, dim2=2)
    wrong = logits.gather(2, distractors).masked_fill(is_twin, -torch.inf)
    contrastive = torch.cat([right[..., None], wrong], dim=2).logsumexp(2) - right

    # A frame whose distractors are mostly its twins counts as wrong, or collapse would look like success.
    correct = (right > wrong.amax(2)) & (2 * is_twin.sum(2) <= distractors.shape[2])
    codebook_size = config.num_codevector_groups * config.num_codevectors_per_group
    return Terms(contrastive.mean(), 1 - perplexity / codebook_size, correct.float().mean(), perplexity)
