"""Telling a person's annotations from a machine's. Only what a person changed or checked is the truth.

People correct a draft's text, and leave its tier of words as the recogniser wrote it. So that tier, which ELAN and
Praat both save with the rest, says what each annotation was.
"""

import re
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

from auricle.data.annotations.tiers import CHECKED, DRAFT, Annotation, Document, Tier

UNCHECKED = "unchecked draft"
_DRAFT_NAME = re.compile(rf"(.+-)?{DRAFT}(-\d+)?")


class Draft:
    """A tier that a recogniser wrote."""

    def __init__(self, words: Sequence[Annotation] | None, marks: Sequence[Annotation]) -> None:
        self.has_words = words is not None
        timed = sorted(each for each in words or () if each.text)
        self.words = [normalize("NFC", each.text) for each in timed]
        self.middles = np.array([(each.start + each.end) / 2 for each in timed])
        self.marks = np.array([each[:2] for each in marks]).reshape(-1, 2)

    @classmethod
    def of(cls, tier: Tier, document: Document) -> "Draft | None":
        """None for a tier that a person wrote."""
        by_name = {each.name: each for each in document.tiers}
        of_words = [each for each in document.tiers if _is_detail(each.name, "-words")]
        orphans = [each for each in of_words if each.name.removesuffix("-words") not in by_name]
        own = [each for each in of_words if each.name == f"{tier.name}-words" or each.parent == tier.name]
        has_drafts_name = _DRAFT_NAME.fullmatch(tier.name) is not None and not document.is_elan
        if not (own or orphans or tier.is_machines or has_drafts_name):
            return None
        evidence = own or orphans or of_words  # the draft may have been renamed, or copied
        names = (CHECKED, f"{tier.name}-{CHECKED}", *(each.name.removesuffix("words") + CHECKED for each in evidence))
        # Praat fills every gap with an empty interval, and in ELAN only a person makes one.
        marks = [
            each
            for name in by_name
            if name in names
            for each in by_name[name].annotations
            if each.text or document.is_elan
        ]
        return cls([word for each in evidence for word in each.annotations] if evidence else None, marks)

    def why_left_out(self, annotation: Annotation) -> str:
        """Nothing, if a person has changed or checked it."""
        if self._is_marked(annotation):
            return ""
        if not self.has_words:
            return f"the draft's tier of words is gone, so changes cannot be seen; mark it in a tier called {CHECKED}"
        return (
            ""
            if self._is_changed(annotation)
            else "it is as the recogniser wrote it; correct it, or mark it as checked"
        )

    def _is_marked(self, annotation: Annotation) -> bool:
        starts, ends = self.marks.T
        shared = np.minimum(ends, annotation.end) - np.maximum(starts, annotation.start)
        return bool((2 * shared > np.minimum(ends - starts, annotation.end - annotation.start)).any())

    def _is_changed(self, annotation: Annotation) -> bool:
        """A boundary that was moved inwards leaves words of the text outside, and changes no spelling."""
        first, stop = self.middles.searchsorted([annotation.start, annotation.end]).tolist()
        text = normalize("NFC", annotation.text)
        for written in (text.split(), [*text]):  # a script without spaces has a word for each character
            starts = range(max(0, stop - len(written)), first + 1)
            if any(self.words[start : start + len(written)] == written for start in starts):
                return False
        return True


def _is_detail(name: str, suffix: str) -> bool:
    return name.endswith(suffix) and _DRAFT_NAME.fullmatch(name.removesuffix(suffix)) is not None
