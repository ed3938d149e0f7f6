#!/usr/bin/env python3
"""Fine-tune a speech encoder for speech recognition, with CTC over characters.

python recipes/ctc/train.py hparams/finetune.yaml --data_folder=/my/labelled --init_from=MODEL
"""

from collections.abc import Callable
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from speechbrain import Stage

import auricle
from auricle.encoders import Masks
from auricle.export import require_onnx
from auricle.inference import logits_in_windows, make_decoder
from auricle.nn import dropout
from auricle.reporting import Verdict
from auricle.text import Word
from auricle.training import TrainedOnly, set_lr_share
from ctc_drafts import write_drafts
from ctc_examples import Examples
from ctc_export import export_recogniser
from ctc_language_model import check_language_model, choose_search, stored_search
from ctc_objective import ctc_losses
from ctc_prepare import prepare
from ctc_scores import Heard, score_split
from ctc_teacher import Teacher, first_step
from ctc_tuning import choose_trained_weights
from ctc_vocabulary import report_unseen

UNUSABLE_CER = 0.7  # with so many errors, a falling rate is no good news yet
#: What comes after the training, and so can be given to a finished run. With the values that older runs get.
AFTERWARDS = (
    {"merge_lora": False, "export_onnx": False, "machine_transcripts": True}
    | {"lm": None, "lm_text": None, "lm_word_order": 4, "lm_character_order": 6, "lm_prune": "auto"}
    | {"lm_tuning_minutes": 15.0, "lm_weight": "auto", "word_bonus": "auto", "beam_size": "auto"}
)


class Recognise(auricle.StepBrain):
    free_keys = frozenset(AFTERWARDS)
    added_keys = MappingProxyType(
        {"train_only": "all", "encoder_layers": None, "target_lang": None}
        | {"lora_rank": 16, "lora_alpha": 32.0, "lora_dropout": 0.0}
        | {"head_convolutions": "auto", "head_width": 256, "head_blank_bias": 0.0}
        | {"encoder_lr_share": 1.0, "encoder_warmup_steps": 0}
        | {"architecture": "wav2vec2", "frame_stack": 4, "conv_kernel": 31, "position_reach": 32}
        | {"score_speakers": False, "unlabelled_folder": None, "unlabelled_seconds": 15.0, "labelled_share": 0.5}
        | {"self_training_from": 0.25, "teacher_decay": 0.99, "min_confidence": 0.6}
        | {"student_time_mask_prob": 0.65, "student_channel_mask_prob": 0.25}
        | {"letters": None, "tag_brackets": None}
        | AFTERWARDS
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
        self.teacher = Teacher(self.encoder, hparams) if hparams.unlabelled_folder and hparams.this_run.trains else None
        if self.teacher:
            self.checkpointer.add_recoverable("teacher", self.teacher.average, optional_load=True)
        self.search = stored_search(hparams)
        self.decode: Callable[[np.ndarray], list[Word]] | None = None

    def layers_to_shard(self) -> list[list[torch.nn.Module]]:
        if self.teacher:
            raise auricle.InputError("Self-training keeps a whole second model as its teacher. Use --parallel=ddp.")
        return [self.encoder.layers_to_shard()]

    def before_reading(self, datasets: dict[str, auricle.Dataset]) -> None:
        if self.search is None:
            self.ranks.on_main(lambda: check_language_model(self.hparams, can_tune="valid" in datasets))

    def on_step_start(self, step: int) -> None:
        if self.teacher:
            self.teacher.follow(step)

    def encoder_lr_share(self) -> float:
        warmed = (self.step - self.head_only_steps) / max(1, self.hparams.encoder_warmup_steps)
        return self.hparams.encoder_lr_share * min(max(warmed, 0.0), 1.0)

    def compute_forward(self, batch: Any, stage: Stage) -> torch.Tensor:
        training = stage == Stage.TRAIN
        longest = self.hparams.max_duration
        if not training and longest and max(clip.duration for clip in batch.clip) > longest:
            return logits_in_windows(self.encoder, batch.sig.data, batch.samples.tolist(), longest).float()
        masks = Masks(batch.time_mask.data, batch.channel_mask.data) if training else None
        head_only = self.phase is auricle.Phase.TRAIN and self.step <= self.head_only_steps
        with torch.set_grad_enabled(training and not head_only):
            hidden = self.encoder(batch.sig.data, batch.samples, masks=masks)
        hidden = dropout(hidden, self.hparams.head_dropout if training else 0.0)
        return self.encoder.head(hidden, batch.samples).float()

    def compute_objectives(self, logits: torch.Tensor, batch: Any, stage: Stage) -> auricle.Loss:
        if self.teacher and hasattr(batch, "clean"):
            return self.teacher.loss(logits, batch)
        frames, tokens = [each.frames for each in batch.lengths], [each.tokens for each in batch.lengths]
        blank = self.vocabulary.blank
        may_not_fit = stage != Stage.TRAIN  # only held-out clips may have more characters than frames
        total = ctc_losses(logits.log_softmax(-1), frames, batch.tokens.data, tokens, blank, may_not_fit).sum()
        blanks = (logits.argmax(-1) == blank) & self.encoder.valid_frames(logits, batch.samples)
        records = [] if stage == Stage.TRAIN else self.transcribe(logits, batch)
        return auricle.Loss(total, sum(tokens), {"blank_share": (blanks.sum(), sum(frames))}, records)

    def transcribe(self, logits: torch.Tensor, batch: Any) -> list[Heard]:
        heard = []
        for clip, text, frames in zip(batch.clip, batch.text, unpadded(logits, batch), strict=True):
            greedy = self.vocabulary.decode(frames.argmax(-1).tolist())
            with_model = self.best_text(frames) if self.decode else None
            heard.append(Heard(clip.id, clip.labels.get("speaker", ""), text, greedy, with_model))
        return heard

    def listen(self, batch: Any) -> list[np.ndarray]:
        return unpadded(self.compute_forward(batch, Stage.VALID).log_softmax(-1), batch)

    def best_text(self, frames: np.ndarray) -> str:
        words = self.decode(frames) if self.decode else self.vocabulary.words(frames.argmax(-1).tolist())
        return self.vocabulary.separator.join(word.text for word in words)

    def before_scoring(self, datasets: dict[str, auricle.Dataset]) -> bool:
        if self.search is None and self.hparams.lm not in (None, "off"):
            self.search = choose_search(self, datasets.get("valid"), self.listen)
        if self.search:
            self.decode = make_decoder(self.vocabulary, self.search)
        if self.teacher and self.hparams.machine_transcripts:
            write_drafts(self, datasets["unlabelled"], self.listen, self.best_text)
        return True  # the intervals and files must be those of the chosen weights

    def summarise(self, stage: Stage, metrics: dict[str, float], records: list[Any]) -> dict[str, float]:
        scores = score_split(self, self.split_of(stage), records)
        if stage == Stage.TEST and "cer" in scores:
            cer, wer = (scores.get(f"{name}_lm", scores[name]) for name in ("cer", "wer"))
            clips = self.describe_split(self.split_of(stage))
            auricle.log.info(f"On {clips}, {cer:.1%} of the characters and {wer:.1%} of the words are wrong.")
        return metrics | scores

    def judge(self, usual: Verdict, valid: list[dict[str, Any]]) -> Verdict:
        best = min((line["cer"] for line in valid if line.get("cer") is not None), default=0.0)
        if best < UNUSABLE_CER or usual.word not in ("learning", "unmeasured"):
            return usual
        is_whisper = self.model.config.model_type == "whisper"
        other_cure = "check the transcripts" if is_whisper else "start from a stronger model, as laptop.yaml does"
        advice = f"Train for longer, or {other_cure}."
        return Verdict("not usable", f"{usual.reason} At best, {best:.0%} of the characters are wrong. {advice}")

    def export(self, folder: Path) -> None:
        export_recogniser(self.encoder, self.hparams, self.step, folder, self.search)

    def card_entries(self) -> dict[str, object]:
        metrics = ["wer", "cer", "wer_lm", "cer_lm"] if self.search and self.search.lm else ["wer", "cer"]
        task = {"pipeline_tag": "automatic-speech-recognition", "metrics": metrics}
        library = {"library_name": "auricle"} if self.model.config.model_type == "whisper" else {}
        language = self.hparams.target_lang and self.hparams.target_lang.partition("-")[0]  # MMS may add a script
        return task | library | {"language": language}


def unpadded(scores: torch.Tensor, batch: Any) -> list[np.ndarray]:
    return [clip[: lengths.frames] for clip, lengths in zip(scores.cpu().numpy(), batch.lengths, strict=True)]


def dataio_prepare(hparams: dict[str, Any]) -> dict[str, auricle.Dataset]:
    alphabet, datasets = hparams["alphabet"], auricle.load_datasets(hparams, Examples(hparams))
    for split in ("train", "valid", "test") if alphabet.from_source else ("valid", "test"):
        if hparams["ranks"].is_main and split in datasets:
            report_unseen(alphabet, datasets[split].manifest.path)
    if "unlabelled" in datasets and "train" in datasets:
        share = hparams["labelled_share"]
        datasets["train"] = datasets["train"].joined_by(datasets["unlabelled"], share, first_step(hparams))
    return datasets


if __name__ == "__main__":
    auricle.main(Recognise, prepare, dataio_prepare)
