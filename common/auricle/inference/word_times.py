"""A text as people write it, on its way to the aligner, and back with a time for each word."""

import logging
import math
from collections import Counter
from functools import cache
from itertools import groupby, pairwise
from unicodedata import combining, normalize

from auricle.errors import InputError
from auricle.inference.alignment import ANY, align_words, describe_words
from auricle.inference.frames import CutFrames
from auricle.inference.transcript import Alignment, Fit, TimedWord
from auricle.text.characters import Vocabulary

log = logging.getLogger(__name__)

_SPOKEN_MARKS = "%\u2030&@#/\u00a7"  # Unicode counts them as punctuation
_MARGIN_SECONDS = 0.06  # a recogniser marks a moment inside each sound
_SHORTEST_PAUSE = 0.25  # between closer words, there is no silence


class KnownText:
    """Punctuation that stands alone joins the word before it. In a script without spaces, each character is a word."""

    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        spell = cache(self._spell)
        self.words: list[str] = []
        self.spellings: list[list[int | str]] = []
        opening: list[str] = []
        for word in text.split() if vocabulary.space is not None else "".join(text.split()):
            if spelling := spell(word):
                self.words.append(vocabulary.separator.join([*opening, word]))
                self.spellings.append(spelling)
                opening = []
            elif self.words:
                self.words[-1] += vocabulary.separator + word
            else:
                opening.append(word)
        self._check()

    def _spell(self, word: str) -> list[int | str]:
        """A letter that the model lacks is written without its accents, if that helps. A symbol may be read aloud."""
        spelling: list[int | str] = []
        for letter in self.vocabulary.nearest_spelling(word):
            bare = "".join(each for each in normalize("NFD", str(letter)) if not combining(each))
            if isinstance(letter, int) or bare == letter:
                spelling.append(letter)
            elif bare:
                spelling += self.vocabulary.nearest_spelling(bare)
        return spelling or [mark for mark in word if mark in _SPOKEN_MARKS][:1]  # type: ignore[return-value]

    def _check(self) -> None:
        letters = [letter for spelling in self.spellings for letter in spelling]
        lacking = Counter(letter for letter in letters if isinstance(letter, str))
        listed = ", ".join(f"{letter!r} x {count}" for letter, count in lacking.most_common(30))
        if not letters:
            raise InputError("The text has no words. Give what is said in the recording.")
        if 2 * lacking.total() > len(letters):
            raise InputError(
                f"The model cannot write most of the text, as it lacks {listed}. Give a model for its script."
            )
        if lacking:
            log.warning("The model cannot write these, so any sound will do for them: %s", listed)

    def aligned_with(self, frames: CutFrames, frame_seconds: float) -> Alignment:
        written = describe_words(self.words, list(map(_tokens, self.spellings)))
        aligned = align_words(frames.blocks, written, self.vocabulary)
        heard = [(each.start * frame_seconds, each.stop * frame_seconds) for each in aligned if each.stop > each.start]
        times = iter(_widened(heard, frames.seconds))
        words = list[TimedWord]()
        fits = []
        for text, spelling, word, each in zip(self.words, self.spellings, written, aligned, strict=True):
            is_heard = each.stop > each.start
            latest = words[-1].end if words else 0.0
            start, end = next(times) if is_heard else (latest, latest)
            words.append(TimedWord(text, start, end, round(min(1.0, math.exp(each.log_probability)), 4)))
            has_digits = any(isinstance(letter, str) and not letter.isalpha() for letter in spelling)
            fits.append(
                Fit(is_heard, len(spelling), each.shortfall, each.follows_other_speech, has_digits, word.is_optional)
            )
        if unheard := sum(not (fit.is_heard or fit.is_optional) for fit in fits):
            log.warning("%d of the %d words were not heard. They have no length.", unheard, len(words))
        return Alignment(frames.source.name, words, self.vocabulary.separator, frames.seconds, fits)


def _tokens(spelling: list[int | str]) -> list[int]:
    """Characters in a row that the model lacks are one unknown sound."""
    runs = groupby(spelling, key=lambda letter: isinstance(letter, str))
    return [int(token) for is_lacking, run in runs for token in ([ANY] if is_lacking else run)]


def _widened(spans: list[tuple[float, float]], seconds: float) -> list[tuple[float, float]]:
    starts = [max(0.0, start - _MARGIN_SECONDS) for start, _ in spans[:1]]
    ends = []
    for (_, end), (start, _) in pairwise(spans):
        margin = (start - end) / 2 if start - end < _SHORTEST_PAUSE else _MARGIN_SECONDS
        ends.append(end + margin)
        starts.append(start - margin)
    ends += [min(seconds, end + _MARGIN_SECONDS) for _, end in spans[-1:]]
    return [(round(start, 3), round(end, 3)) for start, end in zip(starts, ends, strict=True)]
