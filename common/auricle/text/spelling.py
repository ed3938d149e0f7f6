"""Which marks and capitals spell words in a corpus, as in `ka:ta`, `?a?a`, `!Xóõ` and `qaQ`.

Punctuation stands after a word and before a space. A mark that often stands before a letter is a letter itself.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from auricle.text.characters import TextRules

_ENDS_CLAUSES = ":;?!|\u2016"  # in prose, never before a letter but by a slip
_JOINS_WORDS = "/\\&@#*_%"  # now and then before one, as in and/or
_ENCLOSES = '"{}'  # before a letter at every opening, so only those inside a word count
_LEAST_OF_ITS_USES = 0.2
_LEAST_OF_WORDS = 0.02
_HYPHENS_OF_WORDS, _FEWEST_HYPHENATED = 0.15, 20  # English has a hundredth, and French a fortieth
_QUOTATION = re.compile(r"(?<!\S)'(\S(?:[^']|\b'\b)*)'(?!\w)")
_ELISION = re.compile(r"(s|in)'\W*$|^'(t[iw]\w+|em|cause|til+|bout|round|n'?|d)\W*$", re.IGNORECASE)  # English's
_NO_SPACES = ("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "CJK", "HIRAGANA", "KATAKANA")


class Spelling:
    """Add transcripts without their tags, and then `apply` it to rules."""

    #: Those that can turn out to be letters.
    MARKS = _ENDS_CLAUSES + _JOINS_WORDS + _ENCLOSES + "'-"

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.words = Counter[str]()
        self._with_edge_apostrophe = Counter[str]()
        for text in texts:
            self.add(text)

    def add(self, text: str) -> None:
        text = unicodedata.normalize("NFC", text).replace("\u2019", "'").replace("\u2018", "'")
        self.words.update(text.split())
        if "'" in text:
            unquoted = (word.strip(',.?!;:"') for word in _QUOTATION.sub(r"\1", text).split())
            at_edges = (word for word in unquoted if word.strip("'") not in (word, ""))
            self._with_edge_apostrophe.update(word for word in at_edges if not _ELISION.search(word))

    def apply(self, rules: TextRules) -> TextRules:
        marks = self._marks() if rules.word_spaces else ""
        return replace(rules, letters=marks or None, capitals=self._capitals(marks) or None)

    def _marks(self) -> str:
        uses = Counter[str]()
        spelt = defaultdict[str, Counter[str]](Counter)
        for word, count in self.words.items():
            for mark in set(word) & set(self.MARKS):
                uses[mark] += count
                if _spells(mark, word):
                    spelt[mark][word] = count
        spelt["'"] = self._with_edge_apostrophe  # inside a word it is always kept
        return "".join(mark for mark in self.MARKS if spelt[mark] and self._is_letter(mark, spelt[mark], uses[mark]))

    def _is_letter(self, mark: str, words: Counter[str], uses: int) -> bool:
        share = words.total() / self.words.total()
        if mark in _ENDS_CLAUSES:
            return words.total() >= _LEAST_OF_ITS_USES * uses or (share >= _LEAST_OF_WORDS and len(words) > 2)
        if mark == "-":
            return share >= _HYPHENS_OF_WORDS and len(words) >= _FEWEST_HYPHENATED
        return share >= _LEAST_OF_WORDS and len(words) > 1

    def _capitals(self, marks: str) -> str:
        """Those inside words, unless that is as rare as McDonald and iPhone are."""
        inside = Counter[str]()
        certain = 0
        after_marks = set[tuple[str, str]]()
        for word, count in self.words.items():
            inner = [at for at in range(1, len(word)) if word[at].isupper() and _follows_small_letter(word, at)]
            for at in inner:
                inside[word[at]] += count
            certain += count * any(not re.match(r".[a-z]{3}|D\b", word[at:]) for at in inner)
            after_marks |= {pair for pair in pairwise(word) if pair[0] in marks and not word.isupper()}
        total = self.words.total()
        are_letters = certain >= _LEAST_OF_WORDS / 2 * total or inside.total() >= 10 * _LEAST_OF_WORDS * total
        # After a click it may only begin a name, and then the small letter is found there too.
        always = {
            letter for mark, letter in after_marks if letter.isupper() and (mark, letter.lower()) not in after_marks
        }
        # With several such letters and no full stops, as in Buckwalter's Arabic, no capital only opens a sentence.
        if are_letters and len(inside) > 1 and not any(word.endswith(".") for word in self.words):
            always |= {letter for word in self.words for letter in word if letter.isupper()}
        return "".join(sorted(always | (set(inside) if are_letters else set())))


def _follows_small_letter(word: str, at: int) -> bool:
    before = "".join(letter for letter in word[:at] if not unicodedata.combining(letter))
    return before[-1:].islower()


def _spells(mark: str, word: str) -> bool:
    for at in (at for at in range(len(word) - 1) if word[at] == mark):
        following = word[at + 1 :].lstrip(mark)[:1]
        is_inside = at > 0 and unicodedata.category(word[at - 1])[0] in "LM"
        if not following.isalpha() or unicodedata.name(following, "").startswith(_NO_SPACES):
            continue
        lacks_a_space = is_inside and following.isupper() and not word.isupper()  # as in "what?No"
        if not lacks_a_space and (is_inside or mark not in _ENCLOSES + "-"):
            return True
    return False
