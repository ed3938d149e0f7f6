#!/usr/bin/env python3
"""Pre-train a speech encoder with BEST-RQ on a folder of audio.

python recipes/bestrq/train.py hparams/small.yaml --data_folder=/my/audio
"""

from typing import Any

import numpy as np
import torch
from speechbrain import Stage

import auricle
from auricle.data import augment, crop, scan_in_pieces
from auricle.encoders import Masks, encoder_of
from auricle.training import PretrainingBrain, set_lr_share
from bestrq.loss import score

MIN_FRAMES = 2  # one to mask, and one to guess it from


class Pretrain(PretrainingBrain):
    method = "BEST-RQ"

    def setup(self) -> None:
        self.encoder = self.speech_encoder(self.modules["model"], self.hparams.normalise)
        self.encoder.freeze_front_end(self.hparams.freeze_convolutions)
        if self.hparams.encoder_lr_share < 1:
            set_lr_share(self.encoder.model.parameters(), lambda: self.hparams.encoder_lr_share)
        self.score = self.compiled(score)

    def compute_forward(self, batch: Any, stage: Stage) -> tuple[torch.Tensor, torch.Tensor]:
        waves = batch.sig.data
        spectra = self.encoder.spectra(batch.sig.data)
        nothing = torch.zeros(spectra.shape[:2], dtype=torch.bool, device=waves.device)
        masks = Masks(nothing.scatter(1, batch.masked.data, True), nothing.new_zeros(len(waves), self.encoder.width))
        head_only = self.phase is auricle.Phase.TRAIN and self.step <= self.hparams.head_only_steps
        with torch.set_grad_enabled(stage == Stage.TRAIN and not head_only):
            if stage == Stage.TRAIN and self.hparams.mixing.is_on:
                return self.encoder(self.hparams.mixing(waves), masks=masks), spectra
            return self.encoder.given_spectra(waves, spectra, masks), spectra

    def compute_objectives(self, predictions: Any, batch: Any, stage: Stage) -> auricle.Loss:
        context, spectra = predictions
        terms = self.score(self.modules["head"], context, spectra, batch.masked.data, self.hparams.target_softness)
        masked = batch.masked.data.numel()
        stats: dict[str, Any] = {"accuracy": terms.accuracy * masked, "perplexity": terms.perplexity * masked}
        stats["masked_share"] = (masked, len(batch) * spectra.shape[1])
        return auricle.Loss(terms.loss * masked, masked, stats)


def dataio_prepare(hparams: dict[str, Any]) -> dict[str, auricle.Dataset]:
    encoder = encoder_of(hparams["model"], hparams["normalise"])
    rate = encoder.sample_rate
    if encoder.count_frames(round(hparams["min_duration"] * rate)) < MIN_FRAMES:
        raise auricle.InputError(f"A clip needs {MIN_FRAMES} frames to be masked. Raise min_duration.")

    def example(clip: auricle.Clip, draw: auricle.Draw) -> dict[str, Any]:
        wave = augment(clip.read(rate), hparams["augment"] if draw.training else None)
        wave = crop(wave, round(draw.seconds * rate), draw.rng)
        is_masked = hparams["masking"](encoder.count_frames(len(wave)), draw.rng)
        return {"sig": encoder.prepare(wave), "masked": np.flatnonzero(is_masked)}

    return auricle.load_datasets(hparams, example)


if __name__ == "__main__":
    auricle.main(Pretrain, scan_in_pieces, dataio_prepare)
