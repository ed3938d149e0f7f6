"""The report's opening in plain words, clips to listen to, and the training transcripts that may be mistakes."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

import auricle
from auricle.reporting import save_sounds, sound_card
from auricle.text import ClipScores

from .objective import ctc_losses
from .scores import Hypothesis

_RATE = 16_000
_LONGEST_HEARD = 30.0  # seconds of a clip, in the page
_MOST_LISTED = 30
_UNDERTRAINED = 0.15, 0.75  # a training error rate above the first, and above that share of the held-out one
_FOR_WHOM = {
    "new speakers": "of people whom the model never heard in training, so expect much the same for a new speaker.",
    "known speakers": "of people who also speak in the training data. Expect more errors for a new speaker.",
    "unknown": "whose speakers the data does not name. If they also speak in training, expect more errors for others.",
}


class Checked(NamedTuple):
    """A row of `doubtful_train.csv`."""

    agreement: float  # per character, the transcript's probability against that of the model's best guess
    clip: str
    transcript: str
    heard: str


def check_training(
    brain: auricle.StepBrain, train: auricle.Dataset, listen: Callable[[Any], list[np.ndarray]], minutes: float
) -> list[Checked]:
    """So many minutes of the training clips, the least agreeing first. Every rank must call it."""
    vocabulary = brain.hparams.alphabet.vocabulary

    def check(batch: Any) -> Iterator[Checked]:
        for clip, text, frames in zip(batch.clip, batch.text, listen(batch), strict=True):
            tokens = vocabulary.encode(text)
            scores = torch.from_numpy(frames)[None]
            loss = ctc_losses(scores, [len(frames)], torch.tensor([tokens]), [len(tokens)], vocabulary.blank, False)
            shortfall = min(0.0, -float(loss) - float(frames.max(-1).sum()))
            heard = vocabulary.decode(frames.argmax(-1).tolist())
            yield Checked(round(math.exp(shortfall / max(1, len(tokens))), 3), clip.id, text, heard)

    count = round(60 * minutes / train.manifest.durations.mean())
    checked = brain.collect_records(train.sample(count), check, "checking transcripts") if count else []
    return sorted({each.clip: each for each in checked}.values())  # a small language's clips may come several times


def write_review(
    brain: auricle.StepBrain,
    split: str,
    datasets: Mapping[str, auricle.Dataset],
    hypotheses: Sequence[Hypothesis],
    metrics: Mapping[str, float],
    checked: Sequence[Checked],
) -> None:
    """For the held-out split whose score is the run's result."""
    count = brain.hparams.report_clips
    texts = [(each.clip, each.reference, each.with_model or each.greedy) for each in hypotheses]
    _, references, drafts = zip(*texts, strict=True)
    errors, lengths = ClipScores(references, drafts).counts("cer")
    ranked = [texts[at] for at in np.argsort(-errors / np.maximum(lengths, 1), kind="stable")]
    middle = max(count, (len(ranked) - count // 2) // 2)
    _save_clips(brain, "Clips with the most errors", datasets[split], ranked[:count])
    _save_clips(brain, "Typical clips", datasets[split], ranked[middle : middle + (count + 1) // 2])
    if checked:
        title = "Training transcripts that disagree most with their audio"
        brain.outputs.write_csv("doubtful_train.csv", Checked._fields, checked)
        brain.log_table(title, (each._asdict() for each in checked[:_MOST_LISTED]))
        _save_clips(brain, f"{title}, to hear", datasets["train"], [each[1:] for each in checked[:count]])

    minutes = {name: float(each.manifest.durations.sum()) / 60 for name, each in datasets.items()}
    sentences = plain_words(metrics, brain.speakers_of(split), minutes[split], minutes.get("train"), checked)
    brain.outputs.write_json("plain_words.json", {"step": brain.step, "sentences": sentences})


def plain_words(
    metrics: Mapping[str, float],
    speakers: str,
    minutes: float,
    trained_minutes: float | None,
    checked: Sequence[Checked],
) -> list[str]:
    """How many words need correcting, for whom that was measured, and what would help most."""
    suffix = next(each for each in ("_whole", "_lm", "") if f"wer{each}" in metrics)  # what `transcribe` would give
    amount = f"{minutes:.0f} minutes" if minutes >= 1.5 else f"only {60 * minutes:.0f} seconds"
    sentences = [
        f"In a draft, {_in_ten(metrics[f'wer{suffix}'])} words need correcting, "
        f"and {_in_ten(metrics[f'cer{suffix}'])} letters.",
        f"That was measured on {amount} of speech {_FOR_WHOM[speakers]}",
    ]
    if checked and trained_minutes:
        own = ClipScores([each.transcript for each in checked], [each.heard for each in checked]).rate("cer")
        if own > max(_UNDERTRAINED[0], _UNDERTRAINED[1] * metrics["cer"]):
            advice = "longer training, or a stronger model to start from: this one still misspells its training clips."
        else:
            advice = (
                f"more transcripts, above all of other speakers: it has learnt what its {trained_minutes:,.0f} minutes "
                "can teach. `auricle ctc next` chooses stretches to transcribe."
            )
        sentences.append(f"What is likely to help most is {advice}")
        sentences.append("Listen also to the training clips at the end of this page: some may be wrongly transcribed.")
    return sentences


def _in_ten(rate: float) -> str:
    if rate < 0.05:
        return "fewer than 1 in 20"
    return "nearly all" if rate >= 0.95 else f"about {math.floor(10 * rate + 0.5)} in 10"


def _save_clips(
    brain: auricle.StepBrain, title: str, dataset: auricle.Dataset, shown: Sequence[tuple[str, str, str]]
) -> None:
    """Each is a clip's name, its transcript and the model's."""
    names = {name for name, _, _ in shown}
    clips = {clip.id: clip for clip in dataset.manifest if clip.id in names} if names else {}
    cards = []
    for name, transcript, heard in shown:
        try:
            wave = clips[name].read(_RATE)[: round(_LONGEST_HEARD * _RATE)]
        except auricle.AudioError as error:
            auricle.log.warning("%s cannot be heard in the report (%s).", name, error)
            continue
        speaker = clips[name].labels.get("speaker", "")
        cards.append(sound_card(wave, _RATE, name, speaker, {"transcript": transcript, "model": heard}))
    save_sounds(brain.outputs, title, brain.step, cards)
