"""From a manifest's row to what the model hears, is asked, and should answer."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

import auricle
from auricle.data import ListBatch, derive_rng

from .. import midi
from ..tasks import HEARD_WHOLE, TRANSCRIBING, TRANSLATING, kind_of
from ..translation import is_read, misheard, prompt

_ROUNDING_SECONDS = 0.01


class Examples:
    """Audio and token IDs stay lists: the model packs each example itself, so padding is never inside one."""

    def __init__(self, hparams: Mapping[str, Any]) -> None:
        self.hparams = hparams
        self.tokens = hparams["tokens"]
        self.cache = hparams["cache"]
        self.sample_rate = hparams["model"].encoder.sample_rate
        self.audio_of: dict[str, auricle.Clip] = {}  # for the control in which each example hears another's audio

    def __call__(self, clip: auricle.Clip, draw: auricle.Draw) -> dict[str, Any]:
        task = clip.labels["task"]
        whole = clip if draw.training else self.audio_of.get(clip.id, clip)
        answers = json.loads(clip.labels["answers"])
        question = str(draw.rng.choice(json.loads(clip.labels["questions"])))
        from_text = is_read(task, self.hparams["translate_from"])
        if from_text and draw.training:
            return self._text_alone(clip, question, answers[0], draw.rng)
        rng = draw.rng if draw.training else None
        if rng is not None and self.cache is not None:  # only what repeats can be cached
            rng = derive_rng(self.hparams["seed"], clip.id, int(rng.integers(self.hparams["cache_variants"])))
        answer: str | list[str]
        if task == "piano":
            heard, seconds, answer = self._piano_window(clip, midi.notes_from_text(answers[0]), rng)
            before = 0
            samples = round(seconds * self.sample_rate)
        else:
            heard = self._crop(clip, task, rng)
            answer = answers[0]
            room = max(0.0, min(self.hparams["max_shift_seconds"], self.hparams["clip_seconds"] - heard.duration))
            before = 0 if rng is None else int(rng.uniform(0, room) * self.sample_rate)
            samples = before + max(1, round(heard.duration * self.sample_rate))
        facts = {"set": clip.labels["set"], "task": task, "question": question, "references": answers}
        facts |= {"id": clip.id, "path": clip.path, "start": heard.start / heard.rate, "seconds": heard.duration}
        if not draw.training:
            if clip.id in self.audio_of:
                heard = self._crop(self.audio_of[clip.id], "captioning", None)
                samples = samples if task == "piano" else round(heard.duration * self.sample_rate)
            facts["heard"] = replace(heard, labels={}, cache=None)
        later_windows: list[np.ndarray] = []
        if task != "piano" and heard.duration > self.hparams["clip_seconds"] + _ROUNDING_SECONDS:
            heard, *later = _equal_windows(heard, self.hparams["clip_seconds"])
            later_windows = [each.read(self.sample_rate) for each in later]
            samples, answer = round(heard.duration * self.sample_rate), ""  # which words are this window's is unknown
        is_whole = not before and heard.stretch == whole.stretch and task != "piano"
        encode = self.tokens.encode_transcript if task == TRANSCRIBING else self.tokens.encode
        transcript = whole.labels["transcript"] if from_text else ""  # for the loss; it translates what it hears
        return {
            "later_windows": later_windows,
            **self._audio(heard, before, samples, is_whole),
            "question": prompt(self.tokens, question, transcript),
            "answer": encode(answer),
            "facts": facts,
        }

    def _text_alone(self, clip: auricle.Clip, question: str, answer: str, rng: np.random.Generator) -> dict[str, Any]:
        transcript = misheard(clip.labels["transcript"], self.hparams["misheard_share"], rng)
        return {
            "later_windows": [],
            "audio": None,
            "cache_key": None,
            "question": prompt(self.tokens, question, transcript),
            "answer": self.tokens.encode(answer),
            "facts": {"task": TRANSLATING},
        }

    def _crop(self, clip: auricle.Clip, task: str, rng: np.random.Generator | None) -> auricle.Clip:
        assert clip.stop is not None
        size = round(self.hparams["clip_seconds"] * clip.rate)
        if kind_of(task) in HEARD_WHOLE or clip.stop - clip.start <= size:
            return clip
        start = int(rng.integers(clip.start, clip.stop - size + 1)) if rng and task == "tagging" else clip.start
        return clip.part(start, start + size)

    def _piano_window(
        self, clip: auricle.Clip, notes: list[midi.Note], rng: np.random.Generator | None
    ) -> tuple[auricle.Clip, float, list[str]]:
        seconds = self.hparams["piano_seconds"]
        end = int(clip.labels["recording_stop"])
        latest = min(clip.start + round(seconds * clip.rate), end - round(0.1 * clip.rate))
        start = int(rng.integers(clip.start, latest + 1)) if rng else clip.start
        left = (end - start) / clip.rate  # the MIDI may go on after the audio
        answer = midi.to_tokens(notes, start / clip.rate, min(seconds, left))
        while rng and len(answer) + 2 > self.hparams["max_answer_tokens"]:
            seconds = 0.8 * seconds  # too many notes: the audio is shortened with its answer
            answer = midi.to_tokens(notes, start / clip.rate, min(seconds, left))
        return clip.part(start, min(end, start + max(1, round(seconds * clip.rate)))), seconds, answer

    def _audio(self, clip: auricle.Clip, before: int, samples: int, is_whole: bool) -> dict[str, Any]:
        """The wave, delayed by `before` and `samples` long, or its encoded frames if those are cached."""
        key, frames = (None, None) if self.cache is None else self.cache.find(clip, before, samples, is_whole)
        if frames is not None:
            return {"audio": frames, "cache_key": key}
        wave = np.pad(clip.read(self.sample_rate), (before, 0))[:samples]
        return {"audio": np.pad(wave, (0, samples - len(wave))), "cache_key": key}


def _equal_windows(clip: auricle.Clip, seconds: float) -> list[auricle.Clip]:
    """As `ask` cuts a long recording."""
    assert clip.stop is not None
    bounds = np.linspace(clip.start, clip.stop, 1 + math.ceil(clip.duration / seconds)).round().astype(int)
    return [clip.part(start, stop) for start, stop in pairwise(bounds.tolist())]


def with_shuffled_audio(dataset: auricle.Dataset, hparams: Mapping[str, Any]) -> auricle.Dataset:
    """Within each data set and task, so that only what a clip says is lost, and not what kind of sound it is."""
    examples = Examples(hparams)
    groups = defaultdict(list)
    for row in range(len(dataset.manifest)):
        clip = dataset.manifest[row]
        groups[clip.labels["set"], clip.labels["task"]].append(clip)
    for (name, _), members in groups.items():
        others = derive_rng("shuffle", name).permutation(len(members))
        examples.audio_of |= {clip.id: members[other] for clip, other in zip(members, others, strict=True)}
    return replace(dataset, example=examples)


def with_and_without_audio(batch: Any) -> list[ListBatch]:
    """Texts are short, so they would be mostly padding beside clips."""
    columns = vars(batch)
    examples = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    parts = ([each for each in examples if (each["audio"] is None) == is_text] for is_text in (False, True))
    return [ListBatch(part) for part in parts if part]
