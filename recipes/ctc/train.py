#!/usr/bin/env python3
"""Fine-tune a speech encoder for speech recognition, with CTC over characters.

python recipes/ctc/train.py hparams/finetune.yaml --data_folder=/my/labelled --init_from=MODEL
"""

from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from speechbrain import Stage

import auricle
from auricle.data import augment
from auricle.encoders import Masks, encoder_of
from auricle.export import require_onnx
from auricle.nn import dropout
from auricle.reporting import Verdict
from auricle.text import error_rates, frames_needed, worst_first
from auricle.training import TrainedOnly, set_lr_share
from ctc_export import export_recogniser
from ctc_prepare import prepare
from ctc_tuning import choose_trained_weights
from ctc_vocabulary import report_unseen

UNUSABLE_CER = 0.7  # with so many errors, a falling rate is no good news yet


@dataclass(frozen=True)
class Lengths:
    """A batch moves plain numbers to the device, and leaves these on the host, where the CTC loss reads them."""

    frames: int
    tokens: int


class Recognise(auricle.StepBrain):
    free_keys = frozenset({"merge_lora", "export_onnx"})
    added_keys = MappingProxyType(
        {"train_only": "all", "encoder_layers": None, "target_lang": None}
        | {"lora_rank": 16, "lora_alpha": 32.0, "lora_dropout": 0.0}
        | {"head_convolutions": "auto", "head_width": 256, "head_blank_bias": 0.0}
        | {"encoder_lr_share": 1.0, "encoder_warmup_steps": 0}
        | {"architecture": "wav2vec2", "frame_stack": 4, "conv_kernel": 31, "position_reach": 32}
        | {"merge_lora": False, "export_onnx": False}
    )

    def setup(self) -> None:
        hparams = self.hparams
        self.model, self.vocabulary = self.modules["model"], hparams.alphabet.vocabulary
        self.encoder = self.speech_encoder(self.model, hparams.normalise)
        if left_out := choose_trained_weights(self.encoder, hparams):
            self.checkpointer.add_recoverable("model", TrainedOnly(self.model, left_out, [hparams.init_from]))
        if hparams.export_onnx:
            require_onnx(self.model)
        # A new head's first gradients are noise, which a trained encoder is shielded from.
        shields = hparams.init_from is not None and not hparams.alphabet.from_source
        auto_steps = round(0.1 * hparams.schedule_steps) if shields else 0
        self.head_only_steps = auto_steps if hparams.head_only_steps == "auto" else hparams.head_only_steps
        if hparams.encoder_lr_share < 1 or hparams.encoder_warmup_steps:
            weights = [weight for name, weight in self.model.named_parameters() if not name.startswith("lm_head.")]
            set_lr_share(weights, self.encoder_lr_share)

    def encoder_lr_share(self) -> float:
        warmed = (self.step - self.head_only_steps) / max(1, self.hparams.encoder_warmup_steps)
        return self.hparams.encoder_lr_share * min(max(warmed, 0.0), 1.0)

    def compute_forward(self, batch: Any, stage: Stage) -> torch.Tensor:
        training = stage == Stage.TRAIN
        masks = Masks(batch.time_mask.data, batch.channel_mask.data) if training else None
        head_only = self.phase is auricle.Phase.TRAIN and self.step <= self.head_only_steps
        with torch.set_grad_enabled(training and not head_only):
            hidden = self.encoder(batch.sig.data, batch.samples, masks=masks)
        hidden = dropout(hidden, self.hparams.head_dropout if training else 0.0)
        return self.encoder.head(hidden, batch.samples).float()

    def compute_objectives(self, logits: torch.Tensor, batch: Any, stage: Stage) -> auricle.Loss:
        frames, tokens = [each.frames for each in batch.lengths], [each.tokens for each in batch.lengths]
        blank = self.vocabulary.blank
        total = F.ctc_loss(
            logits.log_softmax(-1).transpose(0, 1),
            batch.tokens.data,
            frames,  # type: ignore[arg-type]
            tokens,  # type: ignore[arg-type]
            blank,
            reduction="sum",
            zero_infinity=stage != Stage.TRAIN,  # only held-out clips may have targets that cannot fit
        )
        best = logits.argmax(-1)
        real = self.encoder.valid_frames(logits, batch.samples)
        stats = {"blank_share": (((best == blank) & real).sum(), sum(frames))}
        records = []
        if stage != Stage.TRAIN:
            guesses = [self.vocabulary.decode(row[:count]) for row, count in zip(best.tolist(), frames, strict=True)]
            records = list(zip(batch.id, batch.text, guesses, strict=True))
        return auricle.Loss(total, sum(tokens), stats, records)

    def summarise(self, stage: Stage, metrics: dict[str, float], records: list[Any]) -> dict[str, float]:
        names, references, guesses = zip(*records, strict=True)
        split = stage.name.lower()
        rows = worst_first(names, references, guesses, by_words=self.hparams.word_spaces)
        alignments = [f"{row['clip']}: {row['errors']} errors\n{row.pop('alignment')}\n" for row in rows]
        self.outputs.write_text(f"alignment_{split}.txt", "\n".join(alignments))
        self.log_table(f"Worst transcripts ({split})", rows[:20])
        if self.hparams.word_spaces:
            return metrics | error_rates(references, guesses)
        rates = error_rates(*([" ".join(text) for text in texts] for texts in (references, guesses)))
        return metrics | rates | {"cer": rates["wer"]}  # each character counts as a word

    def judge(self, usual: Verdict, valid: list[dict[str, Any]]) -> Verdict:
        best = min((line["cer"] for line in valid if line.get("cer") is not None), default=0.0)
        if best < UNUSABLE_CER or usual.word not in ("learning", "unmeasured"):
            return usual
        advice = "Train for longer, or start from a stronger model, as laptop.yaml does."
        return Verdict("not usable", f"{usual.reason} At best, {best:.0%} of the characters are wrong. {advice}")

    def export(self, folder: Path) -> None:
        export_recogniser(self.encoder, self.hparams, self.step, folder)

    def card_entries(self) -> dict[str, object]:
        task = {"pipeline_tag": "automatic-speech-recognition", "metrics": ["wer", "cer"]}
        library = {"library_name": "auricle"} if self.model.config.model_type == "whisper" else {}
        language = self.hparams.target_lang and self.hparams.target_lang.partition("-")[0]  # MMS may add a script
        return task | library | {"language": language}


def dataio_prepare(hparams: dict[str, Any]) -> dict[str, auricle.Dataset]:
    encoder = encoder_of(hparams["model"], hparams["normalise"])
    alphabet, rate, speeds = hparams["alphabet"], encoder.sample_rate, hparams["speeds"]
    if not speeds or not all(isinstance(speed, int | float) and 0.5 <= speed <= 2 for speed in speeds):
        raise auricle.InputError("speeds must list factors from 0.5 to 2, such as [0.9, 1.0, 1.1].")

    def example(clip: auricle.Clip, draw: auricle.Draw) -> dict[str, Any]:
        text = alphabet.rules(clip.labels["wrd"])
        tokens = alphabet.vocabulary.encode(text)
        # Audio that is resampled to a lower rate, and heard at the usual one, is faster.
        speed = draw.rng.choice(speeds) if draw.training else 1
        wave = clip.read(round(rate / speed))
        wave = augment(wave, hparams["augment"] if draw.training else None)
        if draw.training and encoder.count_frames(len(wave)) < frames_needed(tokens):
            wave = clip.read(rate)
        # Pad to the bucket's length: each new shape costs the kernels more set-up than the padding does work.
        bucket_size = round(draw.seconds * rate / min(speeds)) + 1
        size = max(len(wave), bucket_size) if draw.training else len(wave)
        time_mask = hparams["time_masking"](encoder.count_frames(len(wave)), draw.rng)
        return {
            "sig": np.pad(encoder.prepare(wave), (0, size - len(wave))),
            "samples": len(wave),
            "text": text,
            "tokens": torch.tensor(tokens, dtype=torch.long),
            "lengths": Lengths(encoder.count_frames(len(wave)), len(tokens)),
            "time_mask": np.pad(time_mask, (0, encoder.count_frames(size) - len(time_mask))),
            "channel_mask": hparams["channel_masking"](encoder.width, draw.rng),
        }

    datasets = auricle.load_datasets(hparams, example)
    for split, dataset in datasets.items():
        if hparams["ranks"].is_main and (split != "train" or alphabet.from_source):
            report_unseen(alphabet, dataset.manifest.path)
    return datasets


if __name__ == "__main__":
    auricle.main(Recognise, prepare, dataio_prepare)
