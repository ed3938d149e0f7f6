"""What files of timed annotations have in common."""

import re
from collections.abc import Iterable, Sequence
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
TRANSLATION = "translation"
MACHINE = "Auricle (machine)"  # as ELAN's annotator
UNKNOWN = "unknown"  # with a number, a voice that has no name
DRAFT_NAME = re.compile(rf"(.+-)?{DRAFT}(-\d+)?(@.*)?")
_DETAIL_OF_DRAFT = re.compile(rf".*{DRAFT}(-\d+)?-(words|confidence|{TRANSLATION}|{CHECKED})(@.*)?|{CHECKED}(@.*)?")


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
    predicted: set[Annotation] = field(default_factory=set)  # those that the file shows to be a model's
    low_hertz: dict[Annotation, float] = field(default_factory=dict)  # where the file gives frequencies

    def place_of(self, number: int) -> str:
        """Of an annotation, for messages."""
        return f"tier '{self.name}', annotation {number}" if self.name else f"annotation {number}"

    def __str__(self) -> str:
        texts = [each.text for each in self.annotations if each.text]
        example = f", such as '{texts[0][:60]}'" if texts else ""
        return f"'{self.name}': {len(texts)} of {len(self.annotations)} annotations have text{example}"


class Media(NamedTuple):
    names: list[str]  # paths at which it may lie, the likeliest first
    origin: float = 0.0  # the recording's time at the time line's 0


@dataclass
class Document:
    """A file of timed annotations: its tiers, and the recordings that it links to."""

    path: Path
    tiers: list[Tier]
    media: list[Media] = field(default_factory=list)
    has_named_tiers: bool = True  # if not, it has one tier or one for each speaker, and all are meant

    @classmethod
    def by_speaker(cls, path: Path, annotations: Iterable[tuple[str, Annotation]]) -> "Document":
        """For a format without tiers. Each annotation comes with its speaker, if it has one."""
        tiers: dict[str, Tier] = {}
        for speaker, annotation in annotations:
            tiers.setdefault(speaker, Tier(speaker, [], speaker)).annotations.append(annotation)
        return cls(path, list(tiers.values()), has_named_tiers=False)

    @property
    def is_elan(self) -> bool:
        """Whether it is an `.eaf` file."""
        return self.path.suffix.lower() == ".eaf"

    def candidates(self, with_text: bool = True) -> list[Tier]:
        """The tiers that have text, or empty annotations."""
        usual = [tier for tier in self.tiers if not is_detail(tier.name)]
        return [tier for tier in usual if any(bool(each.text) == with_text for each in tier.annotations)]

    def choose(self, patterns: Sequence[str], with_text: bool = True) -> list[Tier]:
        """The tiers that the names or patterns mean. With none, a draft's transcripts, or the only candidate."""
        if not self.has_named_tiers:
            return self.tiers
        if patterns:
            return [tier for tier in self.tiers if is_meant(tier.name, patterns)]
        candidates = self.candidates(with_text)
        if with_text and (drafted := self.drafted()):
            return drafted
        if len(candidates) > 1:
            raise InputError(
                f"{self.path} has several tiers that could be meant:{describe(candidates)}\n"
                "Name them with --tier, as in --tier=NAME, --tier='tx@*' or --tier=[NAME,NAME]."
            )
        return candidates

    def drafted(self) -> list[Tier]:
        """The tiers with text that a recogniser has worked on."""
        return list(filter(self._is_drafted, self.candidates()))

    def _is_drafted(self, tier: Tier) -> bool:
        """Also a tier whose gaps were filled, and that of a speaker whom a person has added."""
        kinds = {_kind_of(each.name) for each in self.tiers}
        own = {_kind_of(detail_name(name, "words")) for name in (tier.name, f"{tier.name}-{DRAFT}")}
        return tier.is_machines or bool(own & kinds)


def _kind_of(name: str) -> str:
    """Without the speaker that a detail of a draft ends in."""
    return re.sub(r"(?<=-words)@.*", "", name)


def is_detail(name: str) -> bool:
    """Whether a tier has a draft's words, confidences, translations or checked stretches."""
    return _DETAIL_OF_DRAFT.fullmatch(name) is not None


def is_translation(name: str) -> bool:
    """Whether a tier has a machine's translations of a draft."""
    return (found := _DETAIL_OF_DRAFT.fullmatch(name)) is not None and found[2] == TRANSLATION


def is_meant(name: str, patterns: Sequence[str]) -> bool:
    """`tx` also means `tx@Anna`. No pattern means a draft's words or confidences."""
    name = normalize("NFC", name)
    wanted = [normalize("NFC", pattern) for pattern in patterns]
    if name in wanted or is_detail(name):
        return name in wanted
    return name.partition("@")[0] in wanted or any(fnmatchcase(name, pattern) for pattern in wanted)


def describe(tiers: Sequence[Tier]) -> str:
    return "".join(f"\n  {tier}" for tier in tiers)


class Utterance(NamedTuple):
    """A stretch of a draft. Its words lie inside it, in order and without overlap."""

    start: float
    end: float
    text: str
    words: list[tuple[Annotation, float]]  # with their confidences
    mark: str = ""  # for the tier of checked stretches, if the text is a person's already
    translation: str = ""  # a machine's


def draft_names(base: str, taken: Sequence[str]) -> tuple[str, ...]:
    """For the tiers of utterances, words, confidences, checked stretches and translations."""
    name = next(each for each in (base, *(f"{base}-{n}" for n in range(2, len(taken) + 3))) if each not in taken)
    return name, *(detail_name(name, detail) for detail in ("words", "confidence", CHECKED, TRANSLATION))


def detail_name(tier: str, detail: str) -> str:
    """`draft-words` for `draft`, `draft-words@Anna` for `draft@Anna`, and `tx-draft-words@Anna` for `tx@Anna`."""
    if re.fullmatch(rf"(.+-)?{DRAFT}(-\d+)?", tier):
        return f"{tier}-{detail}"
    kind, at, speaker = tier.partition("@")
    return f"{kind if DRAFT_NAME.fullmatch(kind) else f'{kind}-{DRAFT}'}-{detail}{at}{speaker}"


def one_cell(text: str) -> str:
    """For the tab-separated formats, which have no quoting."""
    return to_cell(" ".join(text.replace("\t", " ").splitlines()))
