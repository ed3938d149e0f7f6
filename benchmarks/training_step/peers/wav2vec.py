"""wav2vec 2.0 for the benchmark: an example's masks, and the method as transformers and SpeechBrain have it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from speechbrain.dataio.batch import PaddedBatch

from auricle.config.settings import Settings
from benchmarks.training_step.workload import Peer


def masks(masking: Callable, frames: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    masked, distractors = masking(frames, rng)
    return {"masked": masked, "distractors": distractors}


def transformers(settings: Settings, batch: PaddedBatch, mask: torch.Tensor) -> Peer:
    model = settings.build("model")["model"]
    masked = batch.masked.data
    distractors = batch.distractors.data
    clips, frames = mask.shape
    rows = torch.arange(clips, device=mask.device)[:, None]
    negatives = torch.zeros(clips, frames, distractors.shape[2], dtype=torch.long, device=mask.device)
    negatives[rows, masked] = masked[rows[..., None], distractors] + frames * rows[..., None]
    return (model, lambda: model(batch.sig.data, mask_time_indices=mask, sampled_negative_indices=negatives).loss)


def speechbrain(settings: Settings, batch: PaddedBatch, mask: torch.Tensor) -> Peer:
    """Wired as in SpeechBrain's self-supervised recipe. Its convolutions always have layer norm."""
    from speechbrain.lobes.models import wav2vec
    from speechbrain.lobes.models.transformer.Transformer import TransformerEncoder
    from speechbrain.nnet.losses import ContrastiveLoss

    size: dict[str, Any] = settings.values()
    channels = size["conv_channels"]
    width = size["hidden_size"]
    target = size["target_size"]
    transformer = TransformerEncoder(
        size["num_layers"],
        size["num_heads"],
        size["feed_forward_size"],
        d_model=width,
        dropout=size["dropout"],
        activation=torch.nn.GELU,
        normalize_before=size["pre_norm"],
    )
    extractor = wav2vec.W2VLatentExtractor([channels] * 7, [10, 3, 3, 3, 3, 2, 2])
    encoder = wav2vec.EncoderWrapper(channels, width, transformer, dropout_encoder_input=size["dropout"])
    quantiser = wav2vec.W2VTargetQuantiser(channels, target, num_vars=size["codebook_size"])
    projection = torch.nn.Linear(width, target)
    contrast = ContrastiveLoss(size["logit_temperature"])

    def loss() -> torch.Tensor:
        latents = extractor(batch.sig.data, normalize_signal=False)
        guesses = projection(encoder(latents, mask=mask)["embeddings"][mask]).view(len(mask), -1, target)
        targets, meta = quantiser(latents[mask].view(len(mask), -1, channels))
        total, _ = contrast(guesses, targets, wav2vec.sample_negatives(targets, size["num_distractors"]))
        return total + size["diversity_weight"] * meta["diversity_loss"] * batch.masked.data.numel()

    return torch.nn.ModuleList([extractor, encoder, quantiser, projection]), loss
