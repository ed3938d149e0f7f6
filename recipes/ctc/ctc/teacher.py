"""Self-training: a moving average of the model transcribes clean audio, and the model learns that from masked audio."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import exp
from typing import Any

import torch
from torch import Tensor

import auricle
from auricle.encoders import encoder_of
from auricle.text import frames_needed
from auricle.training import Guard, WeightAverage

from .objective import ctc_losses

_FEWEST_WRITTEN = 0.1  # of the unlabelled clips


def first_step(hparams: Mapping[str, Any]) -> int:
    return 1 + round(hparams["self_training_from"] * hparams["schedule_steps"])


def _losses(log_probabilities: Tensor, frames: Sequence[int], targets: Sequence[Sequence[int]], blank: int) -> Tensor:
    joined = torch.tensor([token for target in targets for token in target], dtype=torch.long)
    lengths = [len(target) for target in targets]
    return ctc_losses(log_probabilities, frames, joined.to(log_probabilities.device), lengths, blank)


def guesses(log_probabilities: Tensor, frames: Sequence[int], blank: int) -> tuple[list[list[int]], list[float]]:
    """Each clip's greedy tokens and their confidence: the probability of that text, per token.

    Doubt in the silences counts too, so a transcript that leaves much out has a low one. An empty one has 0.
    """
    paths = (path[:count] for path, count in zip(log_probabilities.argmax(-1).tolist(), frames, strict=True))
    targets = [[token for token, _ in groupby(path) if token != blank] for path in paths]
    losses = _losses(log_probabilities, frames, targets, blank).tolist()
    return targets, [exp(-loss / len(target)) if target else 0.0 for loss, target in zip(losses, targets, strict=True)]


class Teacher(WeightAverage):
    """Until self-training begins, it has the student's own weights."""

    def __init__(self, student: auricle.SpeechEncoder, hparams: Any) -> None:
        super().__init__(student.model, hparams.teacher_decay, warm_up=False)
        self.first_step = first_step(vars(hparams))
        self.min_confidence = hparams.min_confidence
        self.vocabulary = hparams.alphabet.vocabulary
        self.encoder = encoder_of(self.twin(student.model), student.normalises)

    def after_update(self, step: int) -> None:
        if step < self.first_step:
            self.restart()
        else:
            self.update()

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        super().load_state_dict(state)
        if not self.updates:  # stored runs may hold their first weights here
            self.restart()

    def loss(self, logits: Tensor, batch: Any) -> auricle.Loss:
        """The student's, on those of the teacher's transcripts that are confident enough."""
        targets, confidences = self._transcribe(batch)
        frames = [each.frames for each in batch.lengths]
        kept = [
            clip
            for clip, target in enumerate(targets)
            if self._says_something(target)
            and confidences[clip] >= self.min_confidence
            and frames_needed(target) <= frames[clip]  # the student may hear it faster
        ]
        total = 0 * logits.sum()
        if kept:
            own_frames = [frames[clip] for clip in kept]
            own_targets = [targets[clip] for clip in kept]
            total = _losses(logits[kept].log_softmax(-1), own_frames, own_targets, self.vocabulary.blank).sum()
        tokens = sum(len(targets[clip]) for clip in kept)
        clips = len(targets)
        seconds = sum(each.clean_samples for each in batch.lengths) / self.encoder.sample_rate
        stats = {
            "unlabelled_loss": (total, tokens),
            "teacher_confidence": (sum(confidences), clips),
            "teacher_kept_share": (len(kept), clips),
            "teacher_written_share": (sum(map(self._says_something, targets)), clips),
            "teacher_characters_per_second": (sum(map(len, targets)), seconds),
        }
        return auricle.Loss(total, tokens, stats)

    def _says_something(self, target: list[int]) -> bool:
        return any(token != self.vocabulary.space for token in target)

    @torch.no_grad()
    def _transcribe(self, batch: Any) -> tuple[list[list[int]], list[float]]:
        hidden = self.encoder(batch.clean.data, batch.clean_samples)
        log_probabilities = self.encoder.head(hidden, batch.clean_samples).float().log_softmax(-1)
        frames = [self.encoder.count_frames(each.clean_samples) for each in batch.lengths]
        return guesses(log_probabilities, frames, self.vocabulary.blank)


@dataclass
class SilentTeacherGuard(Guard):
    """Empty transcripts are never learnt from. If there are hardly any others, the hours go to nothing."""

    verdict = "collapsed"

    def looks_wrong(self, metrics: Mapping[str, float]) -> bool:
        return metrics.get("teacher_written_share", 1.0) < _FEWEST_WRITTEN

    def complaint(self) -> str:
        return f"The teacher has written nothing for nine unlabelled clips in ten since step {self.wrong_since}."

    def act(self, step: int, metrics: Mapping[str, float]) -> None:
        raise auricle.GuardError(
            f"{self.complaint()} Check that unlabelled_folder holds speech. If it does, start a new run with a "
            "higher self_training_from, labelled_share or teacher_decay."
        )
