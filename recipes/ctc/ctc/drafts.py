"""The finished model's transcripts of the unlabelled audio, and which of those clips a person should take next."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

import auricle

from .language_model import Listen
from .teacher import guesses

_SUGGESTED = 30
_MOST_PER_RECORDING = 3
_SHORTEST_SECONDS = 1.0


class Draft(NamedTuple):
    """A row of `machine_transcripts.csv`. No recipe takes `machine_text` for a transcript unless told to."""

    wav: str
    start_time: float
    end_time: float
    machine_text: str
    confidence: float

    @property
    def doubt_per_second(self) -> float:
        """Low confidence alone would pick noise, in which there is nothing to transcribe."""
        return (1 - self.confidence) * len(self.machine_text) / max(_SHORTEST_SECONDS, self.end_time - self.start_time)


def write_drafts(
    brain: auricle.StepBrain, unlabelled: auricle.Dataset, listen: Listen, to_text: Callable[[np.ndarray], str]
) -> None:
    """Every rank must call it."""
    blank = brain.hparams.alphabet.vocabulary.blank

    def transcribe(batch: Any) -> Iterator[Draft]:
        for clip, frames in zip(batch.clip, listen(batch), strict=True):
            _, (confidence,) = guesses(torch.from_numpy(frames[None]), [len(frames)], blank)
            start = clip.start / clip.rate
            yield Draft(
                clip.path, round(start, 3), round(start + clip.duration, 3), to_text(frames), round(confidence, 4)
            )

    def write() -> None:
        brain.outputs.write_csv("machine_transcripts.csv", Draft._fields, sorted(drafts))
        brain.log_table("Most worth transcribing next", (draft._asdict() for draft in most_worth_transcribing(drafts)))
        auricle.log.info("The model's transcripts of %d unlabelled clips are in machine_transcripts.csv.", len(drafts))

    drafts = brain.collect_records(unlabelled, transcribe, "unlabelled")
    brain.ranks.on_main(write)


def most_worth_transcribing(drafts: list[Draft]) -> list[Draft]:
    """Only a few of each recording, as its clips would teach much the same."""
    chosen = list[Draft]()
    taken = Counter[str]()
    for draft in sorted(drafts, key=lambda draft: -draft.doubt_per_second):
        taken[draft.wav] += 1
        if draft.machine_text and taken[draft.wav] <= _MOST_PER_RECORDING:
            chosen.append(draft)
    return chosen[:_SUGGESTED]
