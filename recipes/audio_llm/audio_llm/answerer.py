"""An export at work on recordings of any length, for `ask.py` and `auricle.load` alike."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

import auricle
from auricle.data import cut_windows
from auricle.data.annotations import Annotation
from auricle.inference import Faults, InferenceOptions, Strict, advance_progress, file_progress

from . import midi
from .judge import TranscriptJudge
from .network.build import load_export
from .network.encoders import Wav2Vec
from .network.tokens import Tokens
from .scoring.metrics import plain_label
from .tasks import TRANSCRIBING, TRANSLATING
from .translation import Memory, Translator

_SHORTEST = 0.1  # seconds; less at a recording's end gets no window of its own
_MOST_BEAMS = 64


@dataclass
class Answer:
    """A recording that is longer than the model hears has a part for each window."""

    file: str
    parts: list[Annotation]
    notes: list[midi.Note] | None = None  # for a question of the piano task

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Decoding:
    beam_size: int | None = None  # None is the export's own, or with a temperature 1
    temperature: float = 0.0  # above 0, answers are sampled
    top_k: int = 100
    seed: int = 1
    batch_size: int = 16  # windows answered at once

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < 100 or min(self.top_k, self.batch_size) < 1:
            raise auricle.InputError("temperature runs from 0 to 100, and top_k and batch_size from 1.")
        if self.beam_size is not None and not 1 <= self.beam_size <= _MOST_BEAMS:
            raise auricle.InputError(f"beam_size runs from 1 to {_MOST_BEAMS}, not {self.beam_size}.")
        if self.temperature and (self.beam_size or 1) > 1:
            raise auricle.InputError("Answers are either sampled or searched for. Leave out temperature or beam_size.")

    def arguments(self, usual_beam_size: int) -> dict[str, Any]:
        if self.temperature:
            return {"temperature": float(self.temperature), "top_k": self.top_k}
        return {"beam_size": self.beam_size or usual_beam_size}


class Question(NamedTuple):
    ids: list[int]
    is_piano: bool
    seconds: float  # of a window
    ctc_weight: float
    is_translated: bool = False  # the answer, which is then a transcript


class _Window(NamedTuple):
    recording: int  # its place in the list, which may name a file twice
    start: float
    end: float
    share: float  # of its recording
    wave: np.ndarray


class Answerer(auricle.Model):
    kind = "an audio LLM"
    abilities = ("ask",)

    def __init__(self, source: str, options: InferenceOptions) -> None:
        super().__init__(source, options)
        if options.precision not in ("fp32", "auto") or options.target_lang is not None:
            raise auricle.InputError(f"{source} is an audio LLM. Leave out precision and target_lang: it runs in fp32.")
        (self.model, self.config) = load_export(source)
        self.tokens = Tokens.of_model(source)
        self.device = options.activate()
        self.model.to(self.device).eval()
        self.translator: Translator | None = None
        if memory := Memory.of_export(source):
            self.translator = Translator(self.model, self.tokens, memory, self.config["max_answer_tokens"])

    @property
    def questions(self) -> dict[str, str]:
        """Questions that it was trained on, each with its task."""
        return self.config["questions"]

    def ask(
        self,
        audio: Any,
        question: str | None = None,
        sample_rate: int | None = None,
        *,
        beam_size: int | None = None,
        temperature: float = 0.0,
        top_k: int = 100,
        seed: int = 1,
    ) -> Answer | list[Answer]:
        """With no `question`, it is asked the first that it was trained on."""
        asked = self.question(question)
        decoding = Decoding(beam_size, temperature, top_k, seed)
        return self._apply(lambda sources: self.answers(sources, asked, decoding, Strict()), audio, sample_rate)

    def judge_for(self, encoder: auricle.SpeechEncoder) -> TranscriptJudge:
        asked = next((text for text, task in self.questions.items() if task == TRANSCRIBING), None)
        own = self.model.encoder
        if asked is None or self.model.listener is None or not (isinstance(own, Wav2Vec) and own.outputs):
            raise auricle.InputError(f"{self.source} cannot rescore. Train one with speech.yaml, on transcripts.")
        if own.outputs != list(getattr(encoder, "head_layers", ())) or own.speech.digest() != encoder.digest():
            raise auricle.InputError(
                f"{self.source} learnt from other frames than the recogniser's. That must be of best.yaml: train the "
                "audio LLM with it as --init_from, and with its head_layers as --encoder_outputs."
            )
        most_frames = round(self.config["clip_seconds"] * own.frames_per_second)
        return TranscriptJudge(self.model, self.tokens, self.tokens.encode(asked), most_frames)

    def text_translator(self) -> Callable[[str], str]:
        if (translator := self.translator) is None:
            raise auricle.InputError(f"{self.source} cannot translate transcripts. Train one with translation.yaml.")
        scores = translator.memory.validation
        if not scores:
            raise auricle.InputError(f"{self.source} was not validated on translations. Give its run some to score.")
        if scores["chrf"] <= scores["nearest_chrf"]:
            raise auricle.InputError(
                f"{self.source} translates no better than copying the nearest training sentence does: its chrF on "
                f"validation is {scores['chrf']:.3f}, against {scores['nearest_chrf']:.3f}. Train it on more sentences."
            )
        auricle.log.info("Only utterances that are close to a training sentence get a translation.")
        return translator.for_draft

    def question(self, text: str | None, wants_midi: bool = False) -> Question:
        if not isinstance(text, str | None):
            raise auricle.InputError(f"The question must be text, not {text!r}. Give an array's rate as sample_rate=.")
        usual = next((asked for asked, task in self.questions.items() if task == "piano" or not wants_midi), None)
        if usual is None:
            raise auricle.InputError(f"{self.source} was not trained on piano music. Leave out --midi.")
        text = " ".join((text or "").encode(errors="replace").decode().split()) or usual
        known = {plain_label(asked): task for asked, task in self.questions.items()}
        tasks = {known[plain_label(text)]} if plain_label(text) in known else set(known.values())
        is_piano = wants_midi or tasks == {"piano"}
        if self.translator and tasks == {TRANSLATING}:
            return self.question(self.translator.memory.transcribing)._replace(is_translated=True)
        ids = self.tokens.encode(text)
        seconds = self.config["piano_seconds" if is_piano else "clip_seconds"]
        taken = self.model.count_frames(seconds) + self.config["max_answer_tokens"]
        if len(ids) > (room := self.model.decoder.config.max_position_embeddings - taken):
            raise auricle.InputError(f"The question has {len(ids)} tokens, and there is room for {room}. Shorten it.")
        if self.tokens.unknown in ids:
            auricle.log.warning("The model cannot read all characters of '%s'. It was trained on '%s'.", text, usual)
        return Question(ids, is_piano, seconds, self.config.get("ctc_weight", 0.0) * (tasks == {TRANSCRIBING}))

    def answers(
        self, sources: Sequence[Any], question: Question, decoding: Decoding, faults: Faults
    ) -> Iterator[Answer]:
        """One for each source that can be read to its end."""
        self.options.activate()
        torch.manual_seed(decoding.seed)
        answered = self._answered_windows(sources, question, decoding, faults)
        for recording, pairs in itertools.groupby(answered, lambda pair: pair[0].recording):
            name = sources[recording].name
            said = [(window.start, window.end, ids) for window, ids in pairs]
            if name in faults.paths:
                continue
            if unfinished := sum(ids[-1] != self.tokens.end for *_, ids in said):
                limit = self.config["max_answer_tokens"]
                auricle.log.warning("%s: %d answers were stopped at the limit of %d tokens.", name, unfinished, limit)
            parts = [Annotation(start, end, self._text(ids, question)) for start, end, ids in said]
            events = ((start, self.tokens.pieces(ids)) for start, _, ids in said)
            yield Answer(name, parts, midi.from_tokens(events) if question.is_piano else None)

    def _text(self, ids: list[int], question: Question) -> str:
        text = self.tokens.decode(ids)
        if self.translator and question.is_translated:
            text = self.translator(text).text
        return " ".join(text.split())

    def _answered_windows(
        self, sources: Sequence[Any], question: Question, decoding: Decoding, faults: Faults
    ) -> Iterator[tuple[_Window, list[int]]]:
        windows = self._windows(sources, question, faults)
        limit = self.config["max_answer_tokens"]
        how = decoding.arguments(self.config.get("beam_size", 1))
        with file_progress(len(sources)) as bar:
            while batch := list(itertools.islice(windows, decoding.batch_size)):
                with torch.no_grad():
                    frames = self.model.encoder([torch.from_numpy(window.wave).to(self.device) for window in batch])
                    heard = self.model.listen(frames)
                joint = self.model.joint_scores(heard, [question.ctc_weight] * len(batch))
                answers = self.model.generate(heard.frames, [question.ids] * len(batch), limit, joint=joint, **how)
                yield from zip(batch, answers, strict=True)
                advance_progress(bar, sum(window.share for window in batch))

    def _windows(self, sources: Sequence[Any], question: Question, faults: Faults) -> Iterator[_Window]:
        sample_rate = self.model.encoder.sample_rate
        for recording, source in enumerate(sources):
            with faults.skipping(source.name):
                rate, length = source.measure()
                size = round(question.seconds * rate)
                if not question.is_piano:  # equal windows, or a sliver at the end would get an answer of its own
                    size = math.ceil(length / math.ceil(length / size))
                for span in cut_windows(length, size, sliver=round(_SHORTEST * rate) - 1):
                    wave = source.read(sample_rate, span.start, span.stop)
                    if question.is_piano:  # as in training
                        wave = np.pad(wave, (0, max(0, round(question.seconds * sample_rate) - len(wave))))
                    yield _Window(recording, span.start / rate, span.stop / rate, len(span) / length, wave)
