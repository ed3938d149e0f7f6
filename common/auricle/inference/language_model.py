"""An n-gram file, ARPA or KenLM's binary, as one CTC head sees it: which of its entries that head can spell."""

import re
import zlib
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from auricle.errors import InputError
from auricle.text.characters import BLANK_TOKEN, SPACE_TOKEN, Vocabulary, as_tokens
from auricle.text.ngram_tables import UNKNOWN, read_ngrams
from auricle.text.ngrams import MARKERS

_LEAST_SPELT = 0.05  # of a model's entries
_LETTER = re.compile(r"^<[^<>]+>$|^\[[A-Z]+\]$|.", re.DOTALL)  # a token such as <unk> counts as one
_WORD_START = "\u2581"  # SentencePiece's mark for the space


class LanguageModel:
    """A model of words or of characters. It scores what the head's tokens spell, so they may be subword units.

    `names` are the entries that the head can spell, and `unspelt` the others.
    """

    def __init__(self, path: str | Path, vocabulary: Vocabulary) -> None:
        self.path = Path(path)
        self.vocabulary = vocabulary
        if not self.path.is_file():
            raise InputError(f"--lm: there is no file {path}. Give an ARPA or KenLM binary model.")
        try:
            self.ngrams = read_ngrams(self.path)
        except (ValueError, OSError, EOFError, zlib.error) as error:
            raise InputError(f"--lm: {path} is not an n-gram model ({error}). Give an ARPA or KenLM file.") from None
        self.letters = [_LETTER.findall(token.replace(_WORD_START, SPACE_TOKEN)) for token in vocabulary.tokens]
        alphabet = Vocabulary([BLANK_TOKEN, *sorted({letter for letters in self.letters for letter in letters})])
        self.of_characters = alphabet.space is None or SPACE_TOKEN in self.ngrams.entries
        self._learn_spellings(alphabet)

    def _learn_spellings(self, alphabet: Vocabulary) -> None:
        """`numbers` gives the entry for a word or character as the head writes it. An exact match wins."""
        entries = self.ngrams.entries[len(MARKERS) :]
        self.numbers: dict[str, int] = {}
        self.names = []
        self.unspelt = []
        for number, entry in enumerate(entries, len(MARKERS)):
            if written := self._as_written(entry, alphabet):
                self.names.append(entry)
                if written == entry or written not in self.numbers:
                    self.numbers[written] = number
            else:
                self.unspelt.append(entry)
        spelt = len(self.numbers.keys() - {SPACE_TOKEN})
        if spelt <= _LEAST_SPELT * len(entries):
            unit = "characters" if self.of_characters else "words"
            raise InputError(
                f"--lm: {self.path} does not fit this recogniser, which needs a model of {unit} that it can write. "
                f"It can write {spelt:,} of {len(entries):,}, and not: {' '.join(self.unspelt[:10])}. "
                "Give another model, or have one made with train.py --lm=auto."
            )

    def _as_written(self, entry: str, alphabet: Vocabulary) -> str | None:
        if self.of_characters and (entry in alphabet.ids or entry in self.vocabulary.ids):
            return entry
        written = "".join(alphabet.tokens[letter] for letter in alphabet.spelling(entry) or ())
        is_one_unit = len(written) == 1 if self.of_characters else SPACE_TOKEN not in written
        return written if is_one_unit else None

    @cached_property
    def lexicon(self) -> tuple[list[str], list[float]]:
        """The words in sorted order, and each one's log10 probability with no context."""
        words = sorted(self.numbers)
        nothing = self.ngrams.start(in_sentence=False)
        return words, [self.ngrams.score(nothing, self.numbers[word])[0] for word in words]

    def coverage(self, sentences: Iterable[str]) -> float:
        """The share of the words, or of the characters, of a normalised text that it has."""
        units = [unit for text in sentences for unit in (text.replace(" ", "") if self.of_characters else text.split())]
        return sum(as_tokens(unit) in self.numbers for unit in units) / max(1, len(units))

    def unknown_word_score(self) -> float:
        """The log10 probability of a word that it lacks. Models differ widely in this."""
        return self.ngrams.score(self.ngrams.start(in_sentence=False), UNKNOWN)[0]
