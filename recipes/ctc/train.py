#!/usr/bin/env python3
"""Fine-tune a speech encoder for speech recognition, with CTC over characters or subwords.

python recipes/ctc/train.py hparams/finetune.yaml --data_folder=/my/labelled --init_from=MODEL
"""

from typing import Any

import torch
from speechbrain import Stage

import auricle
from auricle.encoders import Masks
from auricle.inference import logits_in_windows
from auricle.nn import dropout
from auricle.training import set_lr_share
from ctc.brain import RecognitionBrain
from ctc.examples import Examples
from ctc.languages import balanced
from ctc.objective import ctc_losses, inconsistency
from ctc.prepare import prepare
from ctc.stages import rate_in_stages
from ctc.teacher import first_step
from ctc.vocabulary import report_unseen

CONSISTENCY_WARMUP_STEPS = 200  # two views that know nothing would only agree on the blank
TRAINED_ENCODER_LR_SHARE = 0.25


class Recognise(RecognitionBrain):
    """An encoder and a head give a token's probability for each frame. CTC sums over all ways to spell the text."""

    def setup(self) -> None:
        super().setup()
        hparams = self.hparams
        self.head_only_steps = hparams.head_only_steps
        if hparams.head_blocks:
            self.head_only_steps = round((1 - self.top_share) * hparams.schedule_steps)
        elif self.head_only_steps == "auto":
            # A new head's first gradients are noise, which a trained encoder is shielded from.
            has_new_head = hparams.init_from is not None and not hparams.alphabet.from_source
            self.head_only_steps = round(0.1 * hparams.schedule_steps) if has_new_head else 0
        self.encoder_share = hparams.encoder_lr_share
        if self.encoder_share == "auto":
            self.encoder_share = TRAINED_ENCODER_LR_SHARE if hparams.init_from else 1.0
        if self.encoder_share < 1 or hparams.encoder_warmup_steps:
            weights = [weight for name, weight in self.model.named_parameters() if not name.startswith("lm_head.")]
            set_lr_share(weights, self.encoder_lr_share)

    def encoder_lr_share(self) -> float:
        warmed = (self.step - self.head_only_steps) / max(1, self.hparams.encoder_warmup_steps)
        return self.encoder_share * min(max(warmed, 0.0), 1.0)

    def learning_rate_at(self, step: int) -> float:
        if self.top_share:
            return rate_in_stages(self.hparams.lr_schedule, self.head_only_steps, step)
        return super().learning_rate_at(step)

    def validates_at(self, step: int) -> bool:
        return super().validates_at(step) or (self.top_share > 0 and step == self.head_only_steps)

    def compute_forward(self, batch: Any, stage: Stage) -> torch.Tensor:
        training = stage == Stage.TRAIN
        masks = Masks(batch.time_mask.data, batch.channel_mask.data) if training else None
        if self.store is not None:
            is_due = self.step > self.head_only_steps or self.phase is auricle.Phase.TRIAL
            return self.store.logits(batch, masks, through_top=self.top_share > 0 and is_due)
        longest = self.hparams.max_duration
        if not training and longest and max(clip.duration for clip in batch.clip) > longest:
            return logits_in_windows(self.encoder, batch.sig.data, batch.samples.tolist(), longest).float()
        head_only = self.phase is auricle.Phase.TRAIN and self.step <= self.head_only_steps
        with torch.set_grad_enabled(training and not head_only):
            hidden = self.encoder(batch.sig.data, batch.samples, masks=masks)
        hidden = dropout(hidden, self.hparams.head_dropout if training else 0.0)
        return self.encoder.head(hidden, batch.samples).float()

    def compute_objectives(self, logits: torch.Tensor, batch: Any, stage: Stage) -> auricle.Loss:
        frames = [each.frames for each in batch.lengths]
        tokens = [each.tokens for each in batch.lengths]
        blank = self.vocabulary.blank
        is_held_out = stage != Stage.TRAIN  # only such clips may have more characters than frames
        log_probabilities = logits.log_softmax(-1)
        valid = self.encoder.valid_frames(logits, batch.samples)
        total = ctc_losses(log_probabilities, frames, batch.tokens.data, tokens, blank, zero_infinity=is_held_out).sum()
        if self.hparams.consistency_weight and not is_held_out:
            weight = self.hparams.consistency_weight * min(1.0, self.step / CONSISTENCY_WARMUP_STEPS)
            total = total + weight * inconsistency(log_probabilities, valid)

        blanks = (logits.argmax(-1) == blank) & valid
        records = self.transcribe(logits, batch) if is_held_out else []
        return auricle.Loss(total, sum(tokens), {"blank_share": (blanks.sum(), sum(frames))}, records)


def dataio_prepare(hparams: dict[str, Any]) -> dict[str, auricle.Dataset]:
    alphabet = hparams["alphabet"]
    examples = Examples(hparams)
    datasets = auricle.load_datasets(hparams, examples, examples.collate)
    for split in ("train", "valid", "test") if alphabet.from_source else ("valid", "test"):
        if hparams["ranks"].is_main and split in datasets:
            report_unseen(alphabet, datasets[split].manifest.path)
    if hparams["language_column"] and hparams["this_run"].trains and "train" in datasets:
        datasets = balanced(datasets, hparams["sampling_temperature"], tells=hparams["ranks"].is_main)
    if "unlabelled" in datasets and "train" in datasets:
        share = hparams["labelled_share"]
        datasets["train"] = datasets["train"].joined_by(datasets["unlabelled"], share, first_step(hparams))
    return datasets


if __name__ == "__main__":
    auricle.main(Recognise, prepare, dataio_prepare)
