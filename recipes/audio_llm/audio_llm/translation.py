"""Translating by way of the transcript. The decoder reads it, and chooses among its own text and training ones.

A few thousand sentences are too few to learn a language from. But elicited ones often recur, nearly or exactly.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from rapidfuzz import distance, process

import auricle
from auricle.data import read_label
from auricle.export import read_model_file
from auricle.files import write_json
from auricle.run import RunContext
from auricle.text import TextRules, without_marks

from .network.model import AudioLLM
from .network.tokens import Tokens
from .tasks import TRANSCRIBING, TRANSLATING

_FILE = "translations.json"
_CANDIDATES = 16
_DECODERS_WEIGHT = 0.05  # of a translation's mean log probability, beside its sentence's similarity
_OWN_SIMILARITY = 0.2  # what the decoder's own text is credited with
_CLOSE_SIMILARITY = 0.7  # below it, the two sentences mostly differ in a word that matters


def is_read(task: str, translate_from: str) -> bool:
    """Whether it is answered from the clip's transcript."""
    return task == TRANSLATING and translate_from == "transcript"


def as_read(transcript: str) -> str:
    """Without capitals, punctuation or marks: recognisers get those wrong most, and words then recur more."""
    return without_marks(TextRules()(transcript))


def misheard(transcript: str, share: float, rng: np.random.Generator) -> str:
    """With so many characters left out, doubled or replaced by another of its own."""

    def mistake(character: str) -> str:
        return ("", 2 * character, transcript[rng.integers(len(transcript))])[rng.integers(3)]

    return "".join(mistake(each) if rng.random() < share else each for each in transcript)


def prompt(tokens: Tokens, question: str, transcript: str) -> list[int]:
    return tokens.encode(question) + tokens.encode(transcript)[1:-1]


@dataclass
class Memory:
    """What a model that translates keeps of its training data."""

    transcribing: str  # a question of each task
    translating: str
    pairs: list[Sequence[str]]  # a transcript `as_read`, and its translation
    validation: dict[str, float] = field(default_factory=dict)  # `chrf` and `nearest_chrf`

    @classmethod
    def of_manifest(cls, manifest: Path) -> "Memory":
        questions: dict[str, str] = {}
        pairs: dict[Sequence[str], None] = {}
        for _, task, asked, transcript, answers in read_label(manifest, "task", "questions", "transcript", "answers"):
            questions.setdefault(task, json.loads(asked)[0])
            if task == TRANSLATING:
                pairs[transcript, json.loads(answers)[0]] = None
        if not {TRANSCRIBING, TRANSLATING} <= questions.keys():
            raise auricle.InputError(
                f"translate_from=transcript needs training rows of the tasks {TRANSCRIBING} and {TRANSLATING}. "
                "See hparams/translation.yaml."
            )
        return cls(questions[TRANSCRIBING], questions[TRANSLATING], list(pairs))

    @classmethod
    def of_export(cls, source: str) -> "Memory | None":
        stored = read_model_file(source, _FILE)
        return cls(**stored) if stored else None

    @classmethod
    def of_run(cls, run: RunContext, init_from: str) -> "Memory":
        """A run that only scores `init_from` has that one's."""
        if run.trains or run.has_begun:
            return cls.of_manifest(run.manifests / "train.csv")
        if (memory := cls.of_export(init_from)) is None:
            raise auricle.InputError("init_from did not learn to translate transcripts. Set translate_from=audio.")
        return memory

    def save(self, folder: Path) -> None:
        write_json(folder / _FILE, asdict(self))


class Translation(NamedTuple):
    text: str
    written: str  # the decoder's own
    nearest: str  # with no model: that of the training sentence with the least edit distance
    is_close: bool  # to a training sentence


class Translator:
    def __init__(self, model: AudioLLM, tokens: Tokens, memory: Memory, most_tokens: int) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        self.model = model
        self.tokens = tokens
        self.memory = memory
        self.most_tokens = most_tokens
        self.sentences, self.translations = zip(*memory.pairs, strict=True)
        self.grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
        self.vectors = self.grams.fit_transform(self.sentences)

    @torch.no_grad()
    def __call__(self, transcript: str) -> Translation:
        if not (sentence := as_read(transcript)):
            return Translation("", "", "", False)
        asked = prompt(self.tokens, self.memory.translating, sentence)
        (ids,) = self.model.generate(self.model.no_frames(1), [asked], self.most_tokens)
        written = self.tokens.decode(ids)

        similarities, by_edits = self._similarities(sentence)
        closest = np.argsort(-similarities, kind="stable")[:_CANDIDATES]
        candidates = [written, *(self.translations[row] for row in closest)]
        credits = np.array([_OWN_SIMILARITY, *similarities[closest]])
        scores = credits + _DECODERS_WEIGHT * self._likelihoods(asked, candidates)
        best = scores.argmax()
        nearest = self.translations[by_edits.argmax()]
        return Translation(candidates[best], written, nearest, bool(credits[best] >= _CLOSE_SIMILARITY))

    def for_draft(self, transcript: str) -> str:
        """Nothing for an unfamiliar sentence: a fluent translation of another one would mislead."""
        similarities, _ = self._similarities(as_read(transcript))
        if similarities.max() < _CLOSE_SIMILARITY:  # most utterances, which then need no decoding
            return ""
        translation = self(transcript)
        return translation.text if translation.is_close else ""

    def for_scores(self, transcripts: Sequence[str]) -> dict[str, str]:
        """A record's answer and its two baselines, from the transcripts of a clip's windows."""
        chosen, written, nearest, _ = zip(*map(self, transcripts), strict=True)
        return {"answer": " ".join(chosen), "written": " ".join(written), "nearest": " ".join(nearest)}

    def _similarities(self, sentence: str) -> tuple[np.ndarray, np.ndarray]:
        """To each training sentence: by edits and shared runs of characters together, and by edits alone."""
        by_edits = process.cdist([sentence], self.sentences, scorer=distance.Levenshtein.normalized_similarity)[0]
        by_grams = (self.vectors @ self.grams.transform([sentence]).T).toarray()[:, 0]
        return (by_edits + by_grams) / 2, by_edits

    def _likelihoods(self, asked: list[int], texts: Sequence[str]) -> np.ndarray:
        """Each one's mean log probability a token."""
        answers = [self.tokens.encode(text) for text in texts]
        each_token = self.model.log_probabilities(self.model.no_frames(1)[0], asked, answers)
        return np.array([float(own.mean()) for own in each_token])
