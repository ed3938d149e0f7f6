"""Drafts for ELAN and Praat: a new file for a recording, or a copy of an annotation file with its gaps filled."""

from collections.abc import Callable, Sequence
from pathlib import Path

import auricle
from auricle.data.annotations import (
    DRAFT,
    Annotation,
    Recordings,
    Template,
    Tier,
    Utterance,
    elan_text,
    praat_text,
    read_document,
)
from auricle.inference import (
    Alignment,
    Search,
    Strict,
    TimedWord,
    Transcriber,
    Transcript,
    group_at_pauses,
    with_margins,
)

from .remarks import as_spoken
from .utterances import timelines

Translate = Callable[[str], str] | None
PAUSE_IN_DRAFTS = 0.7  # seconds; longer than any sound inside a word
_LONGEST_SECONDS = 15.0
_SHORTEST_SECONDS = 0.1


def draft_text(
    kind: str, transcript: Transcript, folder: Path, template: Template | None = None, translate: Translate = None
) -> str:
    """`folder` is where the file is to lie."""
    utterances = [(speaker, _translated(each, translate)) for speaker, each in utterances_of(transcript)]
    return drafts_text(kind, utterances, transcript.file, transcript.seconds, folder, template)


def utterances_of(transcript: Transcript) -> list[tuple[str, Utterance]]:
    """Each with its speaker, who is "" if they were not told apart."""
    mark = ""
    if isinstance(transcript, Alignment):  # only its times are the machine's
        mark = "aligned"
        transcript = as_spoken(transcript)
    found = []
    for words, turns in timelines(transcript):
        for speaker, turn in turns:
            for group in group_at_pauses(words, turn, _LONGEST_SECONDS):
                times = with_margins(words, group, transcript.seconds)
                utterance = _utterance(*times, words[group.start : group.stop], transcript.separator)
                found.append((speaker, utterance._replace(mark=mark)))
    return sorted(found, key=lambda pair: pair[1].start)


def drafts_text(
    kind: str,
    utterances: Sequence[tuple[str, Utterance]],
    recording: str,
    seconds: float,
    folder: Path,
    template: Template | None,
) -> str:
    """With tiers for each speaker."""
    by_speaker: dict[str, list[Utterance]] = {} if utterances else {"": []}
    for speaker, utterance in sorted(utterances):
        by_speaker.setdefault(speaker, []).append(utterance)
    drafts = [(Tier(f"{DRAFT}@{name}" if name else DRAFT, [], name), own) for name, own in by_speaker.items()]
    if template:
        return template.text(drafts, recording, folder)
    return elan_text(drafts, recording, folder) if kind == "eaf" else praat_text(drafts, seconds)


def filled_text(
    path: Path, tiers: Sequence[str], model: Transcriber, search: Search, folder: Path, translate: Translate = None
) -> str:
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
        utterances = [_translated(each, translate) for each in utterances]
        drafts.append((Tier(f"{tier.name}-{DRAFT}", [], tier.speaker), utterances))
    return elan_text(drafts, recording, folder, path) if path.suffix.lower() == ".eaf" else praat_text(drafts, 0, path)


def _translated(utterance: Utterance, translate: Translate) -> Utterance:
    return utterance._replace(translation=translate(utterance.text)) if translate else utterance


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
