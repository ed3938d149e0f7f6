"""BEST-RQ for the benchmark: an example's masks, and the method as transformers and SpeechBrain would run it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from speechbrain.dataio.batch import PaddedBatch

from auricle.config.settings import Settings
from auricle.encoders import encoder_of
from benchmarks.training_step.workload import Peer


def masks(masking: Callable, frames: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    return {"masked": np.flatnonzero(masking(frames, rng))}


def transformers(settings: Settings, batch: PaddedBatch, mask: torch.Tensor) -> Peer:
    """It has no BEST-RQ, and makes features in the loader. So it is given features and targets for free."""
    size: dict[str, Any] = settings.values()
    model = settings.build("model")["model"].to(mask.device)
    codes = size["codebook_size"]
    features = encoder_of(model).spectra(batch.sig.data)
    head = torch.nn.Linear(size["hidden_size"], size["codebooks"] * codes)
    targets = torch.randint(codes, (batch.masked.data.numel() * size["codebooks"],), device=mask.device)

    def loss() -> torch.Tensor:
        guesses = head(model(features, mask_time_indices=mask).last_hidden_state[mask])
        return F.cross_entropy(guesses.view(-1, codes), targets)

    return torch.nn.ModuleList([model, head]), loss


def speechbrain(settings: Settings, batch: PaddedBatch, mask: torch.Tensor) -> Peer:
    """Wired as in SpeechBrain's BEST-RQ recipe, which has two convolutions before the conformer, and one mask."""
    from speechbrain.lobes.features import Fbank
    from speechbrain.lobes.models.convolution import ConvolutionFrontEnd
    from speechbrain.lobes.models.transformer.TransformerASR import EncoderWrapper, TransformerASR
    from speechbrain.nnet.quantisers import RandomProjectionQuantizer
    from speechbrain.processing.features import InputNormalization

    size: dict[str, Any] = settings.values()
    width = size["hidden_size"]
    codes = size["codebook_size"]
    books = size["codebooks"]
    stack = size["frame_stack"]
    filter_bank = Fbank(n_mels=80)
    normalise = InputNormalization(norm_type="sentence")
    front_end = ConvolutionFrontEnd(
        (8, 10, 80),
        2,
        1,
        out_channels=(128, 32),
        kernel_sizes=(3, 3),
        strides=(2, stack // 2),
        residuals=(False, False),
    )
    conformer = TransformerASR(
        tgt_vocab=2,
        input_size=32 * 80 // stack,
        d_model=width,
        nhead=size["num_heads"],
        num_encoder_layers=size["num_layers"],
        num_decoder_layers=0,
        d_ffn=size["feed_forward_size"],
        dropout=size["dropout"],
        activation=torch.nn.GELU,
        kernel_size=size["conv_kernel"],
        encoder_module="conformer",
        attention_type="RelPosMHAXL",
        normalize_before=True,
        causal=False,
    )
    encoder = EncoderWrapper(conformer)
    head = torch.nn.Linear(width, books * codes)
    quantisers = [RandomProjectionQuantizer(80 * stack, size["code_width"], codes) for _ in range(books)]
    masked = batch.masked.data[0]
    hidden_spectra = mask[0].repeat_interleave(stack)[:, None]

    def loss() -> torch.Tensor:
        spectra = normalise(filter_bank(batch.sig.data), batch.sig.lengths)[:, : len(hidden_spectra)]
        stacks = spectra.reshape(len(spectra), -1, 80 * stack)[:, masked]
        targets = torch.stack([quantise(stacks) for quantise in quantisers], dim=-1)
        heard = torch.where(hidden_spectra, 0.1 * torch.randn_like(spectra), spectra)
        guesses = head(encoder(front_end(heard), batch.sig.lengths)[:, masked])
        return F.cross_entropy(guesses.view(-1, codes), targets.flatten())

    return torch.nn.ModuleList([filter_bank, normalise, front_end, encoder, head, *quantisers]), loss
