"""Drafts for ELAN and Praat: a new file for a recording, or a copy of an annotation file with its gaps filled."""

from collections.abc import Sequence
from pathlib import Path

import auricle
from auricle.data.annotations import (
    DRAFT,
    Annotation,
    Recordings,
    Tier,
    Utterance,
    elan_text,
    praat_text,
    read_document,
)
from auricle.inference import Alignment, Search, Strict, TimedWord, Transcriber, Transcript

from .utterances import group_at_pauses, with_margins

_LONGEST_SECONDS = 15.0
_SHORTEST_SECONDS = 0.1


def draft_text(kind: str, transcript: Transcript, folder: Path) -> str:
    """`folder` is where the file is to lie."""
    words = [word for word in transcript.words if word.end > word.start]
    utterances = [
        _utterance(*with_margins(words, group, transcript.seconds), [words[at] for at in group], transcript.separator)
        for group in group_at_pauses(words, range(len(words)), _LONGEST_SECONDS)
    ]
    if isinstance(transcript, Alignment):  # only its times are the machine's
        utterances = [each._replace(mark="aligned") for each in utterances]
    drafts = [(Tier(DRAFT, []), utterances)]
    return elan_text(drafts, transcript.file, folder) if kind == "eaf" else praat_text(drafts, transcript.seconds)


def filled_text(path: Path, tiers: Sequence[str], model: Transcriber, search: Search, folder: Path) -> str:
    """Each chosen tier gets a new one, with a transcript for each of its empty annotations."""
    document = read_document(path)
    chosen = document.choose(tiers, with_text=False)
    if not any(not each.text for tier in chosen for each in tier.annotations):
        listed = "".join(f"\n  {tier}" for tier in document.tiers)
        raise auricle.InputError(f"{path} has no empty annotations to fill. Choose a --tier with some. It has:{listed}")
    recording, origin = Recordings(str(path.parent)).of(document)
    (source,) = model.sources(recording)
    drafts = []
    for tier in chosen:
        empty = [each for each in tier.annotations if not each.text and each.end - each.start >= _SHORTEST_SECONDS]
        stretches = model.stretches(source, [(each.start + origin, each.end + origin) for each in empty])
        transcripts = model.transcripts(stretches, search, Strict())
        utterances = [_filled(each, transcript) for each, transcript in zip(empty, transcripts, strict=True)]
        drafts.append((Tier(f"{tier.name}-{DRAFT}", [], tier.speaker), utterances))
    return elan_text(drafts, recording, folder, path) if path.suffix.lower() == ".eaf" else praat_text(drafts, 0, path)


def _filled(annotation: Annotation, transcript: Transcript) -> Utterance:
    start, end, _ = annotation
    words = [word._replace(start=start + word.start, end=start + word.end) for word in transcript.words]
    return _utterance(start, end, words, transcript.separator)


def _utterance(start: float, end: float, words: list[TimedWord], separator: str) -> Utterance:
    timed = [
        (Annotation(max(start, round(word.start, 3)), min(end, round(word.end, 3)), word.text), word.confidence)
        for word in words
    ]
    timed = [(word, confidence) for word, confidence in timed if word.end > word.start]
    return Utterance(start, end, separator.join(word.text for word, _ in timed), timed)
