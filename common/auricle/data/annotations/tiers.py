"""What files of timed annotations have in common."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from auricle.errors import InputError
from auricle.files import to_cell

MAX_BYTES = 200_000_000
DRAFT = "draft"
CHECKED = "checked"  # the name, or its end, of a tier whose annotations say that a person has checked their stretch
MACHINE = "Auricle (machine)"  # as ELAN's annotator
_DETAIL_OF_DRAFT = re.compile(rf".*{DRAFT}(-\d+)?-(words|confidence|{CHECKED})|{CHECKED}")


class Annotation(NamedTuple):
    """A stretch of a recording and its text, in any format. Times are in seconds."""

    start: float  # seconds on the file's own time line; NaN where nothing gives one
    end: float
    text: str


@dataclass
class Tier:
    """One row of annotations in ELAN or Praat, such as a speaker's transcript."""

    name: str
    annotations: list[Annotation]
    speaker: str = ""
    parent: str = ""
    is_machines: bool = False

    def __str__(self) -> str:
        texts = [each.text for each in self.annotations if each.text]
        example = f", such as '{texts[0][:60]}'" if texts else ""
        return f"'{self.name}': {len(texts)} of {len(self.annotations)} annotations have text{example}"


class Media(NamedTuple):
    names: list[str]  # paths at which it may lie, the likeliest first
    origin: float = 0.0  # the recording's time at the time line's 0


@dataclass
class Document:
    path: Path
    tiers: list[Tier]
    media: list[Media] = field(default_factory=list)

    @property
    def is_elan(self) -> bool:
        return self.path.suffix.lower() == ".eaf"

    def choose(self, patterns: Sequence[str], with_text: bool = True) -> list[Tier]:
        """The tiers that the names or patterns mean. With none, the one that has text, or empty annotations."""
        usual = [tier for tier in self.tiers if not _DETAIL_OF_DRAFT.fullmatch(tier.name)]
        if patterns:
            wanted = [normalize("NFC", pattern) for pattern in patterns]
            return [tier for tier in self.tiers if _is_meant(normalize("NFC", tier.name), wanted, tier in usual)]
        candidates = [tier for tier in usual if any(bool(each.text) == with_text for each in tier.annotations)]
        if len(candidates) > 1:
            raise InputError(
                f"{self.path} has several tiers that could be meant:{describe(candidates)}\n"
                "Name them with --tier, as in --tier=NAME, --tier='tx@*' or --tier=[NAME,NAME]."
            )
        return candidates


def _is_meant(name: str, wanted: list[str], takes_patterns: bool) -> bool:
    return name in wanted or (takes_patterns and any(fnmatchcase(name, pattern) for pattern in wanted))


def describe(tiers: Sequence[Tier]) -> str:
    return "".join(f"\n  {tier}" for tier in tiers)


class Utterance(NamedTuple):
    """A stretch of a draft. Its words lie inside it, in order and without overlap."""

    start: float
    end: float
    text: str
    words: list[tuple[Annotation, float]]  # with their confidences
    mark: str = ""  # for the tier of checked stretches, if the text is a person's already


def draft_names(base: str, taken: Sequence[str]) -> tuple[str, str, str, str]:
    """For the tiers of utterances, words, confidences and checked stretches."""
    name = next(each for each in (base, *(f"{base}-{n}" for n in range(2, len(taken) + 3))) if each not in taken)
    return name, f"{name}-words", f"{name}-confidence", f"{name}-{CHECKED}"


def one_cell(text: str) -> str:
    """For the tab-separated formats, which have no quoting."""
    return to_cell(" ".join(text.replace("\t", " ").splitlines()))
