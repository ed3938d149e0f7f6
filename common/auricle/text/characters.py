"""Transcripts as sequences of characters, in any script."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Literal, NamedTuple

BLANK_TOKEN, UNKNOWN_TOKEN, SPACE_TOKEN = "<pad>", "<unk>", "|"  # as transformers names them
# Armenian writes its question and stress marks inside words.
_PLAINER = str.maketrans("\u2019\u2018", "''", "\u055b\u055c\u055e")
_INSIDE_WORDS = "'\u00b7\u05f3\u05f4"  # the apostrophe, Catalan's middle dot, and Hebrew's geresh and gershayim
_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling in Persian and Indic scripts


class _Replacements(dict[int, str]):
    """A table for `str.translate` that asks about each character once. A language model's text has millions."""

    def __init__(self, replace: Callable[[str], str]) -> None:
        self.replace = replace

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self.replace(chr(code)))


_VISIBLE = _Replacements(lambda c: c if c in _JOINERS or unicodedata.category(c) != "Cf" else "")
_UNPUNCTUATED = _Replacements(lambda c: c if c in _INSIDE_WORDS or unicodedata.category(c)[0] != "P" else " ")


@dataclass(frozen=True)
class TextRules:
    """How transcripts are normalised, for training and scoring alike. Combining marks are always kept."""

    unicode_form: Literal["NFC", "NFD", "NFKC", "NFKD"] = "NFC"
    case: str = "lower"  # lower, upper or keep
    keep_punctuation: bool = False
    word_spaces: bool = True

    def __call__(self, text: str) -> str:
        text = unicodedata.normalize(self.unicode_form, text).replace(SPACE_TOKEN, " ")
        text = text.replace("\u200b", " ").translate(_VISIBLE)
        if self.case == "lower":
            text = text.replace("\u0130", "i").lower()  # Python would keep Turkish's dot as a mark of its own
        elif self.case == "upper":
            text = text.upper()
        if not self.keep_punctuation:
            text = text.translate(_PLAINER).translate(_UNPUNCTUATED)
            text = re.sub(r"(?<!\S)['\u00b7]+|['\u00b7]+(?!\S)", "", text)  # at a word's edge they are punctuation
        return unicodedata.normalize(self.unicode_form, (" " if self.word_spaces else "").join(text.split()))


class Word(NamedTuple):
    text: str
    start: int  # frames
    stop: int


class Vocabulary:
    """The outputs of a CTC head. With no space among them, each character counts as a word."""

    def __init__(self, tokens: Sequence[str], blank: int = 0) -> None:
        self.tokens, self.blank = list(tokens), blank
        self.ids = {token: index for index, token in enumerate(tokens)}
        self.space = self.ids.get(SPACE_TOKEN)
        self.separator = "" if self.space is None else " "

    @classmethod
    def of(cls, characters: Iterable[str], word_spaces: bool = True) -> "Vocabulary":
        return cls(
            [BLANK_TOKEN, UNKNOWN_TOKEN, *([SPACE_TOKEN] if word_spaces else []), *sorted(set(characters) - {" "})]
        )

    def __len__(self) -> int:
        return len(self.tokens)

    def unseen(self, characters: Iterable[str]) -> set[str]:
        return {character for character in characters if character.replace(" ", SPACE_TOKEN) not in self.ids}

    def encode(self, text: str) -> list[int]:
        """Unseen characters become the unknown token, or are dropped if there is none."""
        ids = (self.ids.get(character, self.ids.get(UNKNOWN_TOKEN)) for character in text.replace(" ", SPACE_TOKEN))
        return [index for index in ids if index is not None]

    def spelling(self, text: str) -> list[int] | None:
        """Its tokens, in the Unicode form and letter case that this head writes. None if it cannot be written."""
        for keep_punctuation, case, form in product((True, False), ("keep", "lower", "upper"), ("NFC", "NFD")):
            written = TextRules(form, case, keep_punctuation, self.space is not None)(text)  # type: ignore[arg-type]
            if written and not self.unseen(written):
                return self.encode(written)
        return None

    def words(self, best_per_frame: Iterable[int]) -> list[Word]:
        """Greedy CTC decoding: merge repeats, then drop blanks."""
        words: list[Word] = []
        previous, inside_word = self.blank, False
        for frame, index in enumerate(best_per_frame):
            if index == self.space:
                inside_word = False
            elif index == previous != self.blank:
                words[-1] = words[-1]._replace(stop=frame + 1)
            elif index != self.blank:
                text, start, _ = words.pop() if inside_word else ("", frame, 0)
                words.append(Word(text + self.tokens[index], start, frame + 1))
                inside_word = self.space is not None
            previous = index
        return words

    def decode(self, best_per_frame: Iterable[int]) -> str:
        return self.separator.join(word.text for word in self.words(best_per_frame))


def frames_needed(target: Sequence[object]) -> int:
    """CTC needs a frame per character, and a blank between equal neighbours. With fewer, its loss is infinite."""
    return len(target) + sum(a == b for a, b in pairwise(target))
