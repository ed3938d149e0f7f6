"""Transcripts as sequences of characters, in any script."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import groupby, pairwise, product
from typing import Literal, NamedTuple

from auricle.errors import InputError
from auricle.text.subwords import Merge, learn_merges, splitter

BLANK_TOKEN, UNKNOWN_TOKEN, SPACE_TOKEN = "<pad>", "<unk>", "|"  # as transformers names them
# Armenian writes its question and stress marks inside words.
_PLAINER = str.maketrans("\u2019\u2018", "''", "\u055b\u055c\u055e")
_INSIDE_WORDS = "'\u00b7\u05f3\u05f4"  # the apostrophe, Catalan's middle dot, and Hebrew's geresh and gershayim
_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling in Persian and Indic scripts
_DOTLESS_I_LANGUAGES = ("tr", "tur", "az", "aze", "azj", "crh", "gag", "tt", "tat")
_LONGEST_AFFIX = 4  # letters in brackets at the edge of a word; more are a remark that lacks a space
BAR_TOKEN = "\ue07c"  # in a vocabulary, for a | that is a letter: the token | is the space


def _is_letter(character: str) -> bool:
    return bool(character) and (unicodedata.category(character)[0] in "LM" or character == "'")


class _Replacements(dict[int, str]):
    """A table for `str.translate` that asks about each character once. A language model's text has millions."""

    def __init__(self, replace: Callable[[str], str]) -> None:
        self.replace = replace

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self.replace(chr(code)))


@dataclass(frozen=True)
class TextRules:
    """How transcripts are normalised, for training and scoring alike. Combining marks are always kept."""

    unicode_form: Literal["NFC", "NFD", "NFKC", "NFKD"] = "NFC"
    case: str = "lower"  # lower, upper or keep
    keep_punctuation: bool = False
    word_spaces: bool = True
    letters: str | None = None  # marks that spell words in this language, and so are never punctuation
    tag_brackets: str | None = None  # pairs, such as "[]<>": what they enclose is a remark, and was not said
    language: str | None = None  # a code; it matters for the letter case of Turkish and its relatives
    capitals: str | None = None  # those that are letters of their own, and so never change their case
    brackets_in_words: bool = False  # whether those are sounds or letters of the word, and no tags

    def __post_init__(self) -> None:
        if len(self._brackets) % 2:
            raise InputError(
                f"tag_brackets={self.tag_brackets} needs pairs of an opening and a closing one, as in '[]()'."
            )

    def __call__(self, text: str) -> str:
        text = self._in_case(unicodedata.normalize(self.unicode_form, self.without_tags(text)))
        text = text.translate(self._spelt)
        if self._edge_marks:
            text = self._edge_marks.sub("", text)
        return unicodedata.normalize(self.unicode_form, (" " if self.word_spaces else "").join(text.split()))

    def tags_in(self, text: str) -> list[str]:
        return [tag[0] for tag in self._tags.finditer(text) if self._as_spoken(tag) == " "] if self._tags else []

    def without_tags(self, text: str) -> str:
        return self._tags.sub(self._as_spoken, text) if self._tags else text

    def _as_spoken(self, tag: re.Match[str]) -> str:
        """Brackets in a word hold a sound of it, as in ka(n)da, or are letters, as in Buckwalter's <ilaY Al>arD."""
        if not self.brackets_in_words:
            return " "
        inside = tag[0][1:-1]
        beside = (tag.string[max(0, tag.start() - 1) : tag.start()], tag.string[tag.end() : tag.end() + 1])
        touching = sum(map(_is_letter, beside)) if self.word_spaces else 0
        is_angled = tag[0][0] == "<"
        if inside and all(map(_is_letter, inside)):
            is_short = len(inside) <= _LONGEST_AFFIX and not is_angled
            return inside if touching == 2 or (touching and is_short) else " "
        return tag[0] if touching and is_angled and " " in inside else " "

    def dropped_from(self, word: str) -> Counter[str]:
        """The punctuation and invisible characters that it loses."""
        marks = (mark for mark in word if unicodedata.category(mark)[0] in "PC" or mark == SPACE_TOKEN)
        return Counter(mark.translate(self._spelt).strip() or mark for mark in marks) - Counter(self(word))

    def _in_case(self, text: str) -> str:
        if not self.capitals or self.case != "lower":
            return self._all_in_case(text)
        parts = re.split(f"([{re.escape(self.capitals)}])", text)
        return "".join(part if number % 2 else self._all_in_case(part) for number, part in enumerate(parts))

    def _all_in_case(self, text: str) -> str:
        language = re.split("[-_]", self.language or "")[0].lower()
        if language in _DOTLESS_I_LANGUAGES and self.case != "keep":
            pairs = {"i": "\u0130"} if self.case == "upper" else {"I": "\u0131"}
            text = unicodedata.normalize("NFC", text).translate(str.maketrans(pairs))
        if self.case == "lower":
            return text.replace("\u0130", "i").lower()  # Python would keep Turkish's dot as a mark of its own
        return text.upper() if self.case == "upper" else text

    @property
    def _brackets(self) -> str:
        return "".join((self.tag_brackets or "").split())

    @cached_property
    def _tags(self) -> re.Pattern[str] | None:
        given = zip(self._brackets[::2], self._brackets[1::2], strict=True)
        letters = set(self.letters or "") if self.brackets_in_words else set()
        pairs = [map(re.escape, pair) for pair in given if letters.isdisjoint(pair)]
        patterns = [f"{opens}[^{opens}{closes}]*{closes}" for opens, closes in pairs]
        return re.compile("|".join(patterns)) if patterns else None

    @cached_property
    def _spelt(self) -> _Replacements:
        return _Replacements(self._replacement)

    def _replacement(self, character: str) -> str:
        if character in (self.letters or "") and not character.isspace():
            return character
        if character in (SPACE_TOKEN, "\u200b"):
            return " "
        if unicodedata.category(character) == "Cf" and character not in _JOINERS:
            return ""
        if self.keep_punctuation:
            return character
        plain = character.translate(_PLAINER)
        return " " if plain and plain not in _INSIDE_WORDS and unicodedata.category(plain)[0] == "P" else plain

    @cached_property
    def _edge_marks(self) -> re.Pattern[str] | None:
        """At a word's edge they are punctuation."""
        marks = "".join(mark for mark in "'\u00b7" if mark not in (self.letters or "") and not self.keep_punctuation)
        return re.compile(rf"(?<!\S)[{marks}]+|[{marks}]+(?!\S)") if marks else None

    def __getstate__(self) -> dict[str, object]:
        return asdict(self)  # without the tables


class Word(NamedTuple):
    """A decoded word, and the frames from `start` to `stop` that it spans."""

    text: str
    start: int  # frames
    stop: int


def as_tokens(text: str) -> str:
    """Normalised text, with each character as a vocabulary names it."""
    return text.replace("|", BAR_TOKEN).replace(" ", SPACE_TOKEN)


class Vocabulary:
    """The outputs of a CTC head. With no space among them, each character counts as a word.

    With `merges`, some are subwords: each merge names two tokens that are written as one.
    """

    def __init__(self, tokens: Sequence[str], blank: int = 0, merges: Iterable[Sequence[str]] = ()) -> None:
        self.tokens = list(tokens)
        self.blank = blank
        self.ids = {token: index for index, token in enumerate(tokens)}
        self.space = self.ids.get(SPACE_TOKEN)
        self.separator = "" if self.space is None else " "
        self.merges: list[Merge] = [(first, second) for first, second in merges]
        unknown = UNKNOWN_TOKEN if UNKNOWN_TOKEN in self.ids else None
        self._splitter = splitter(self.ids, self.merges, unknown) if self.merges else None

    @classmethod
    def of(cls, characters: Iterable[str], word_spaces: bool = True) -> "Vocabulary":
        letters = sorted(map(as_tokens, set(characters) - {" "}))
        return cls([BLANK_TOKEN, UNKNOWN_TOKEN, *([SPACE_TOKEN] if word_spaces else []), *letters])

    def with_subwords(self, texts: Iterable[str], count: int) -> "Vocabulary":
        """These characters, and at most so many subwords, which byte-pair encoding finds in normalised texts."""
        words = [as_tokens(word) for text in texts for word in text.split()]
        merges = learn_merges(words, len(set("".join(words))), count)
        return Vocabulary(list(dict.fromkeys([*self.tokens, *map("".join, merges)])), self.blank, merges)

    def __len__(self) -> int:
        return len(self.tokens)

    def unseen(self, characters: Iterable[str]) -> set[str]:
        return {character for character in characters if as_tokens(character) not in self.ids}

    def encode(self, text: str) -> list[int]:
        """Unseen characters become the unknown token, or are dropped if there is none."""
        tokens = as_tokens(text) if BAR_TOKEN in self.ids else text.replace(" ", SPACE_TOKEN)
        if self._splitter:
            return [token.id for token in self._splitter.tokenize(tokens)]
        ids = (self.ids.get(token, self.ids.get(UNKNOWN_TOKEN)) for token in tokens)
        return [index for index in ids if index is not None]

    def spelling(self, text: str) -> list[int] | None:
        """Its tokens, in the Unicode form and letter case that this head writes. None if it cannot be written."""
        written = next((each for each in self._readings(text) if each and not self.unseen(each)), None)
        return None if written is None else self.encode(written)

    def nearest_spelling(self, word: str) -> list[int | str]:
        """The same, with each character that it lacks left as text."""
        written = min(self._readings(word), key=lambda each: sum(bool(self.unseen(letter)) for letter in each))
        spelling: list[int | str] = []
        for is_lacking, run in groupby(written.replace(" ", ""), lambda letter: bool(self.unseen(letter))):
            letters = "".join(run)
            spelling += letters if is_lacking else self.encode(letters)
        return spelling

    def _readings(self, text: str) -> Iterator[str]:
        return (rules(text) for rules in self._possible_rules)

    @cached_property
    def _possible_rules(self) -> list[TextRules]:
        """Punctuation that it cannot write is dropped."""
        letters = "".join(token for token in self.tokens if len(token) == 1 and token != SPACE_TOKEN)
        shared: dict = {"word_spaces": self.space is not None, "letters": letters.replace(BAR_TOKEN, "|")}
        shared["capitals"] = "".join(filter(str.isupper, letters)) if letters != letters.upper() else None
        shared["language"] = "tr" if "\u0131" in letters else None
        variants = product(("keep", "lower", "upper"), ("NFC", "NFD"))
        return [TextRules(form, case, **shared) for case, form in variants]  # type: ignore[arg-type]

    def words(self, best_per_frame: Iterable[int]) -> list[Word]:
        """Greedy CTC decoding: merge repeats, then drop blanks."""
        words: list[Word] = []
        previous = self.blank
        inside_word = False
        for frame, index in enumerate(best_per_frame):
            if index == self.space:
                inside_word = False
            elif index == previous != self.blank:
                words[-1] = words[-1]._replace(stop=frame + 1)
            elif index != self.blank:
                text, start, _ = words.pop() if inside_word else ("", frame, 0)
                words.append(Word(text + self.tokens[index].replace(BAR_TOKEN, "|"), start, frame + 1))
                inside_word = self.space is not None
            previous = index
        return words

    def decode(self, best_per_frame: Iterable[int]) -> str:
        return self.separator.join(word.text for word in self.words(best_per_frame))


def frames_needed(target: Sequence[object]) -> int:
    """CTC needs a frame per character, and a blank between equal neighbours. With fewer, its loss is infinite."""
    return len(target) + sum(a == b for a, b in pairwise(target))
