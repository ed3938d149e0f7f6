"""The score that a user will get: held-out audio as whole recordings, through the path that `transcribe` takes."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

import auricle
from auricle.data import derive_rng
from auricle.inference import Faults, Recognition, TimedWord
from auricle.reporting import progress_bar
from auricle.text import ClipScores, TextRules, Word

_RATE = 16000
_PASSAGE_SECONDS = 120.0  # intervals come from drawing passages
_LONGEST_GAP = 10.0  # seconds between two clips of a passage
_NEAR_SECONDS = 0.25  # a word further from every clip may be speech that nobody transcribed
_PAUSE_SECONDS = 0.4
_FEWEST_FOR_AN_INTERVAL = 5  # passages
_CLIPS_TO_TIME = 10


@dataclass
class Excerpt:
    """The part of a real recording that holds these clips, as a source of audio."""

    clips: list[auricle.Clip]

    @property
    def name(self) -> str:
        return self.clips[0].id

    @cached_property
    def samples(self) -> range:
        rate, length = self.clips[0].audio.measure()
        last = max(clip.stop or 0 for clip in self.clips)
        return range(max(0, self.clips[0].start - rate), min(length, last + rate))

    def measure(self) -> tuple[int, int]:
        return self.clips[0].audio.measure()[0], len(self.samples)

    def read(self, sample_rate: int, start: int = 0, stop: int | None = None) -> np.ndarray:
        part = self.samples[start:stop]
        return self.clips[0].audio.read(sample_rate, part.start, part.stop)

    def is_scored(self, word: TimedWord) -> bool:
        rate = self.clips[0].rate
        middle = self.samples.start + rate * (word.start + word.end) / 2
        slack = rate * _NEAR_SECONDS
        return any(clip.start - slack <= middle <= (clip.stop or 0) + slack for clip in self.clips)


@dataclass
class Joined:
    """Clips that have files of their own, one after another with pauses, as a source of audio."""

    clips: list[auricle.Clip]

    @property
    def name(self) -> str:
        return self.clips[0].id

    @cached_property
    def wave(self) -> np.ndarray:
        pause = np.zeros(round(_PAUSE_SECONDS * _RATE), np.float32)
        return np.concatenate([part for clip in self.clips for part in (clip.read(_RATE), pause)])

    def measure(self) -> tuple[int, int]:
        return _RATE, len(self.wave)

    def read(self, sample_rate: int, start: int = 0, stop: int | None = None) -> np.ndarray:
        assert sample_rate == _RATE
        return self.wave[start:stop]

    def is_scored(self, word: TimedWord) -> bool:
        return True


Passage = Excerpt | Joined


def passages_of(dataset: auricle.Dataset, minutes: float) -> list[Passage]:
    """With up to so much audio in their clips. Where there is more, they are the same ones in every run."""
    by_recording = defaultdict(list)
    for clip in dataset.manifest:
        by_recording[clip.path, clip.channel].append(clip)
    passages = list[Passage]()
    alone = []
    for clips in by_recording.values():
        with suppress(auricle.AudioError):  # the clips' own test reports it
            if len(clips) == 1 and clips[0].duration > 0.9 * clips[0].audio.measure()[1] / clips[0].rate:
                alone += clips
            else:
                passages += map(Excerpt, _runs(sorted(clips, key=lambda clip: clip.start), in_one_file=True))
    alone.sort(key=lambda clip: (clip.labels.get("speaker", ""), os.path.dirname(clip.path)))
    passages += map(Joined, _runs(alone, in_one_file=False, longest=min(_PASSAGE_SECONDS, 60 * minutes)))
    shuffled = [passages[number] for number in derive_rng("passages").permutation(len(passages))]
    before = np.cumsum([0.0, *(seconds_of(passage) for passage in shuffled)])
    return [passage for passage, seconds in zip(shuffled, before, strict=False) if seconds < 60 * minutes]


def seconds_of(passage: Passage) -> float:
    return sum(clip.duration for clip in passage.clips)


def _runs(clips: list[auricle.Clip], in_one_file: bool, longest: float = _PASSAGE_SECONDS) -> Iterator[list]:
    run = list[auricle.Clip]()
    for clip in clips:
        is_far = in_one_file and run and (clip.start - (run[-1].stop or 0)) / clip.rate > _LONGEST_GAP
        if is_far or sum(each.duration for each in run) >= longest:
            yield run
            run = []
        run.append(clip)
    if run:
        yield run


class WholeScores(NamedTuple):
    split: str
    rates: dict[str, float]
    summary: str


class WholeTest:
    """Of the test split, or with none, of validation."""

    def __init__(
        self,
        datasets: Mapping[str, auricle.Dataset],
        minutes: float,
        recognition: Recognition,
        decode: Callable[[np.ndarray], list[Word]],
        rules: TextRules,
    ) -> None:
        self.split = "test" if "test" in datasets else "valid"
        self.passages = passages_of(datasets[self.split], minutes) if minutes and self.split in datasets else []
        self.seconds = sum(map(seconds_of, self.passages))
        self.recognition = recognition
        self.decode = decode
        self.rules = rules

    def take(self, brain: auricle.StepBrain) -> WholeScores | None:
        """It writes each passage's errors into the run folder."""
        if not self.passages:
            return None
        with self._inferring(), brain.stop.at_once():
            scores = self._scores(
                progress_bar("Whole recordings", len(self.passages), "passage", iterable=self.passages)
            )
        if not scores.references:
            return None
        columns = scores.columns()
        brain.outputs.write_csv(f"whole_{self.split}.csv", columns, zip(*columns.values(), strict=True))
        rates = scores.rates("_whole", intervals=len(scores.references) >= _FEWEST_FOR_AN_INTERVAL)
        is_real = all(isinstance(passage, Excerpt) for passage in self.passages)
        audio = "real recordings" if is_real else "clips, joined into recordings"
        summary = (
            f"As transcribe hears them ({self.seconds / 60:.1f} minutes of {audio}), {rates['cer_whole']:.1%} of the "
            f"characters and {rates['wer_whole']:.1%} of the words are wrong."
        )
        return WholeScores(self.split, rates, summary)

    def foreseen_seconds(self, also_heard: float = 0.0) -> float:
        """How long `take` will be, with so many seconds more to hear, going by a few clips."""
        if not self.passages:
            return 0.0
        sample = replace(self.passages[0], clips=self.passages[0].clips[:_CLIPS_TO_TIME])
        with self._inferring():
            started = time.monotonic()
            self._scores([sample])
            return (time.monotonic() - started) * (self.seconds + also_heard) / seconds_of(sample)

    def _inferring(self) -> AbstractContextManager[None]:
        return self.recognition.encoder.inferring(self.recognition.options.precision)

    def _scores(self, passages: Iterable[Passage]) -> ClipScores:
        """One text for each passage that can be read."""
        separator = self.recognition.vocabulary.separator
        references = []
        hypotheses = []
        for passage in passages:
            source = replace(passage)  # a copy, so that its audio is soon let go
            for transcript in self.recognition.transcripts([source], self.decode, Faults()):
                references.append(separator.join(self.rules(clip.labels.get("wrd", "")) for clip in source.clips))
                hypotheses.append(separator.join(word.text for word in transcript.words if source.is_scored(word)))
        return ClipScores(references, hypotheses, self.rules.word_spaces)
