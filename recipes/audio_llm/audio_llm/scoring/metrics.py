"""Task metrics, from generated answers."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import auricle
from auricle.text import TextRules, error_rates

from .. import midi
from ..tasks import kind_of

Record = dict[str, Any]


@dataclass(frozen=True)
class Spell:
    """How a text is written before it is compared."""

    first: Callable[[str], str] = str
    rules: TextRules = field(default_factory=TextRules)

    def as_words(self, text: str) -> str:
        return self.rules(self.first(text)) or self.first(text).strip()  # a reference may be all punctuation

    def as_label(self, text: str) -> str:
        return plain_label(unicodedata.normalize("NFC", self.first(text)))


def score_answers(records: Sequence[Record], spell: Spell) -> dict[str, float]:
    """Each task's metrics over its own records."""

    def texts(*kinds: str, plain: Callable[[str], str] = spell.as_words) -> tuple[list[list[str]], list[str]]:
        chosen = [each for each in records if kind_of(each["task"]) in kinds]
        references = [list(map(plain, each["references"])) for each in chosen]
        return references, [plain(each["answer"]) for each in chosen]

    metrics = {}
    if (exact := texts("tagging", "answering", plain=spell.as_label))[0]:
        metrics["accuracy"] = float(np.mean([guess in right for right, guess in zip(*exact, strict=True)]))
    if (free := texts("answering"))[0]:
        metrics["chrf"] = chrf(*free)
    if (spoken := texts("recognition"))[0]:
        rates = error_rates([right[0] for right in spoken[0]], spoken[1])
        metrics |= {"wer": rates["wer"], "cer": rates["cer"]}
    if (captions := texts("captioning"))[0]:
        metrics |= {"bleu": bleu(*captions), "cider": cider(*captions)}
    if windows := [each for each in records if each["task"] == "piano"]:
        metrics |= note_scores(list(_recordings(windows)))
    return metrics


def closeness(record: Record, spell: Spell) -> float:
    """One answer against its references, from 0 to 1: the onset F1 of notes, and the chrF of any text."""
    if record["task"] == "piano":
        return note_scores(list(_recordings([record])))["onset_f1"]
    references = [spell.as_label(text) for text in record["references"]]
    return chrf([references], [spell.as_label(record["answer"])])


def plain_label(text: str) -> str:
    """Marks count, as in C# or -5, but not the spaces around them or a closing one."""
    return re.sub(r" ?([\W_]) ?", r"\1", " ".join(text.casefold().split())).rstrip(".!?")


def bleu(references: list[list[str]], guesses: list[str]) -> float:
    """Corpus BLEU-4 without smoothing, as a fraction."""
    metric = auricle.import_extra("sacrebleu", "llm").BLEU(tokenize="none", smooth_method="none")
    return metric.corpus_score(guesses, _columns(references)).score / 100


def chrf(references: list[list[str]], guesses: list[str]) -> float:
    """Corpus chrF (Popović, 2015) with sacrebleu's usual settings, as a fraction."""
    return auricle.import_extra("sacrebleu", "llm").CHRF().corpus_score(guesses, _columns(references)).score / 100


def _columns(references: list[list[str]]) -> list[list[str | None]]:
    """As sacrebleu takes them: all first references, then all second ones."""
    return [[each[n] if n < len(each) else None for each in references] for n in range(max(map(len, references)))]


def cider(references: list[list[str]], guesses: list[str]) -> float:
    """CIDEr-D (Vedantam et al., 2015), on its usual scale of 0 to 10."""
    clips_with = Counter(
        gram for each in references for gram in {g for text in each for n in range(4) for g in _grams(text, n + 1)}
    )

    def similarity(guess: str, reference: str, n: int) -> float:
        ours, theirs = (
            {
                gram: count * math.log(len(references) / max(1, clips_with[gram]))
                for gram, count in _grams(text, n).items()
            }
            for text in (guess, reference)
        )
        shared = sum(min(ours[gram], theirs[gram]) * theirs[gram] for gram in ours if gram in theirs)
        penalty = math.exp(-((len(guess.split()) - len(reference.split())) ** 2) / 72)
        return penalty * shared / (math.hypot(*ours.values()) * math.hypot(*theirs.values()) or 1)

    pairs = zip(guesses, references, strict=True)
    return 10 * float(
        np.mean([np.mean([similarity(guess, text, n + 1) for text in each for n in range(4)]) for guess, each in pairs])
    )


def _grams(text: str, n: int) -> Counter[tuple[str, ...]]:
    words = text.split()
    return Counter(tuple(words[start : start + n]) for start in range(len(words) - n + 1))


def _recordings(windows: list[Record]) -> Iterator[tuple[list[midi.Note], list[midi.Note]]]:
    """Per recording, the notes that begin in its scored windows, and those that the answers give when joined."""
    by_path = defaultdict(list)
    for each in windows:
        by_path[each["path"]].append(each)
    for own in by_path.values():
        starts, ticks = np.array([(each["start"], round(each["seconds"] * midi.TICKS)) for each in own]).T
        right = []
        for note in {note for each in own for note in midi.notes_from_text(each["references"][0])}:
            at = np.round((np.array(note[:2])[:, None] - starts) * midi.TICKS)
            begins, ends = ((at >= 0) & (at < ticks)).any(1)
            if begins:  # if its end lies in no scored window, the best answer leaves it open
                right.append(note if ends else note._replace(offset=note.onset + midi.UNCLOSED_SECONDS))
        yield sorted(right), midi.from_tokens((each["start"], each["answer"].split()) for each in own)


def note_scores(recordings: Sequence[tuple[Sequence[midi.Note], Sequence[midi.Note]]]) -> dict[str, float]:
    """F1 over all notes. Onsets must lie within 50 ms; for `note_f1`, offsets too, or within a fifth of the note."""
    match = auricle.import_extra("mir_eval.transcription", "llm").match_notes
    hits = {"onset_f1": 0, "note_f1": 0}
    notes = sum(len(right) + len(said) for right, said in recordings)
    for right, said in recordings:
        for pitch in {note.pitch for note in right} & {note.pitch for note in said}:  # its memory is quadratic
            ours, theirs = (np.array([note[:2] for note in each if note.pitch == pitch]) for each in (right, said))
            for name, ratio in (("onset_f1", None), ("note_f1", 0.2)):
                hits[name] += len(match(ours, np.ones(len(ours)), theirs, np.ones(len(theirs)), offset_ratio=ratio))
    return {name: 2 * count / notes if notes else 1.0 for name, count in hits.items()}
