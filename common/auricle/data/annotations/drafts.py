"""Telling a person's annotations from a machine's. Only what a person changed or checked is the truth.

People correct a draft's text, and leave its tier of words as the recogniser wrote it. So that tier, which ELAN and
Praat both save with the rest, says what each annotation was.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np

from auricle.data.annotations.record import noted_cues
from auricle.data.annotations.tiers import (
    CHECKED,
    DRAFT,
    DRAFT_NAME,
    Annotation,
    Document,
    Tier,
    detail_name,
    is_translation,
)
from auricle.data.sources.audio_file import has_audio_suffix

UNCHECKED = "unchecked draft"
_OF_WORDS = re.compile(rf"((?:.+-)?{DRAFT}(?:-\d+)?)-words(@.*)?")


def unchecked_in(tier: Tier, document: Document) -> dict[Annotation, str] | None:
    """Why each annotation that is still a machine's is no label. None for a tier that a person wrote."""
    written = [each for each in tier.annotations if each.text]
    if not document.has_named_tiers:
        return _unchecked_cues(written, tier, document) or None
    if is_translation(tier.name):
        return dict.fromkeys(written, "it is a machine's translation; copy it to a tier of your own once it is right")
    if (draft := Draft.of(tier, document)) is None:
        return None
    return {each: why for each in written if (why := draft.why_left_out(each))}


def _unchecked_cues(written: list[Annotation], tier: Tier, document: Document) -> dict[Annotation, str]:
    if tier.predicted:
        return dict.fromkeys(tier.predicted, "it is a prediction; check the track in Audacity, and export it again")
    path = document.path
    noted = noted_cues(written)
    is_named_as_ours = has_audio_suffix(path.stem) and path.suffix.lower() not in (".txt", ".lab")
    if is_named_as_ours and not (noted or noted_cues(each for other in document.tiers for each in other.annotations)):
        cure = (
            "save it as ELAN or subtitles"
            if path.suffix == ".jsonl"
            else f"call it {Path(path.stem).stem}{path.suffix}"
        )
        return dict.fromkeys(written, f"{path.name} is named like a draft; once all of it is checked, {cure}")
    return {each: "it is as the recogniser wrote it; correct it" for each in written if noted.get(each)}


class _Words:
    """What a recogniser wrote for one speaker."""

    def __init__(self, tier: Tier) -> None:
        timed = sorted(each for each in tier.annotations if each.text)
        self.words = [normalize("NFC", each.text) for each in timed]
        self.middles = np.array([(each.start + each.end) / 2 for each in timed])

    def spell(self, annotation: Annotation) -> bool:
        """A boundary that was moved inwards leaves words of the text outside, and changes no spelling."""
        first, stop = self.middles.searchsorted([annotation.start, annotation.end]).tolist()
        text = normalize("NFC", annotation.text)
        for written in (text.split(), [*text]):  # a script without spaces has a word for each character
            starts = range(max(0, stop - len(written)), first + 1)
            if any(self.words[start : start + len(written)] == written for start in starts):
                return True
        return False


class Draft:
    """A tier that a recogniser wrote. It is compared with all speakers' words, as a person may have moved a turn."""

    def __init__(self, of_words: Sequence[Tier], marks: Sequence[Annotation]) -> None:
        self.words = list(map(_Words, of_words))
        self.marks = np.array([each[:2] for each in marks]).reshape(-1, 2)

    @classmethod
    def of(cls, tier: Tier, document: Document) -> "Draft | None":
        """None for a tier that a person wrote."""
        names = {each.name for each in document.tiers}
        of_words = [each for each in document.tiers if _OF_WORDS.fullmatch(each.name)]
        expected = {detail_name(name, "words") for name in names}
        orphans = [each for each in of_words if each.name not in expected]
        own = [each for each in of_words if each.name == detail_name(tier.name, "words") or each.parent == tier.name]
        own = [] if f"{tier.name}-{DRAFT}" in names else own  # they are the words of the tier that fills its gaps
        has_drafts_name = DRAFT_NAME.fullmatch(tier.name) is not None and not document.is_elan
        kind = detail_name(tier.name, "words").partition("@")[0]
        is_added_speaker = "@" in tier.name and any(each.name.startswith(f"{kind}@") for each in of_words)
        if not (own or orphans or tier.is_machines or has_drafts_name or is_added_speaker):
            return None
        evidence = own or orphans or of_words  # the draft may have been renamed, or copied
        marking = {CHECKED, f"{tier.name}-{CHECKED}", detail_name(tier.name, CHECKED)}
        marking |= {_OF_WORDS.sub(rf"\1-{CHECKED}\2", each.name) for each in evidence}
        # Praat fills every gap with an empty interval, and in ELAN only a person makes one.
        marks = [
            each
            for other in document.tiers
            if other.name in marking
            for each in other.annotations
            if each.text or document.is_elan
        ]
        # Other speakers' words say nothing of a tier whose own were deleted.
        had_words = tier.is_machines or detail_name(tier.name, "confidence") in names
        is_lost = had_words and "@" in tier.name and not (own or orphans)
        return cls([] if is_lost else of_words, marks)

    def why_left_out(self, annotation: Annotation) -> str:
        """Nothing, if a person has changed or checked it."""
        if self._is_marked(annotation):
            return ""
        if not self.words:
            return f"the draft's tier of words is gone, so changes cannot be seen; mark it in a tier called {CHECKED}"
        if any(words.spell(annotation) for words in self.words):
            return "it is as the recogniser wrote it; correct it, or mark it as checked"
        return ""

    def _is_marked(self, annotation: Annotation) -> bool:
        starts, ends = self.marks.T
        shared = np.minimum(ends, annotation.end) - np.maximum(starts, annotation.start)
        return bool((2 * shared > np.minimum(ends - starts, annotation.end - annotation.start)).any())
