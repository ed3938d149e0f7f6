#!/usr/bin/env python3
"""Pre-train a speech encoder to predict a teacher's frames, or clusters as in HuBERT, on a folder of audio.

python recipes/hubert/train.py hparams/small.yaml --data_folder=/my/audio
"""

from typing import Any

import torch
from speechbrain import Stage

import auricle
from auricle.data import scan_in_pieces
from auricle.encoders import Masks
from hubert.brain import StudentBrain
from hubert.examples import Examples
from hubert.targets import divergences


class Pretrain(StudentBrain):
    """The student hears masked audio, and says for each frame what the teacher made of the same audio unmasked."""

    def compute_forward(self, batch: Any, stage: Stage) -> torch.Tensor:
        waves = self.encoder.prepare_batch(batch.sig.data)
        is_masked = batch.is_masked.data
        return self.encoder(waves, masks=Masks(is_masked, is_masked.new_zeros(len(waves), self.encoder.width)))

    def compute_objectives(self, frames: torch.Tensor, batch: Any, stage: Stage) -> auricle.Loss:
        targets, teachers_logits = self.targets_of(batch)
        losses, figures = self.modules["head"].score(frames, targets)
        if self.hparams.vocabulary:
            logits = self.encoder.head(frames)
            figures["output_loss"] = divergences(logits, teachers_logits)
            figures["agreement"] = logits.argmax(-1) == teachers_logits.argmax(-1)
            losses = losses + self.hparams.output_weight * figures["output_loss"]

        is_real = batch.is_real.data
        is_masked = batch.is_masked.data
        weights = is_real * torch.where(is_masked, 1.0, self.hparams.unmasked_weight)
        stats: dict[str, Any] = {name: (values * weights).sum() for name, values in figures.items()}
        stats["masked_share"] = ((is_masked & is_real).sum(), is_real.sum())
        return auricle.Loss((losses * weights).sum(), weights.sum(), stats)


def dataio_prepare(hparams: dict[str, Any]) -> dict[str, auricle.Dataset]:
    return auricle.load_datasets(hparams, Examples(hparams))


if __name__ == "__main__":
    auricle.main(Pretrain, scan_in_pieces, dataio_prepare)
