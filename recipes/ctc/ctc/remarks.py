"""Brackets in an aligned text. They may hold words that were read aloud, or a remark such as [cough] that was not."""

from dataclasses import replace

from auricle.inference import Alignment

_WITHOUT_BRACKETS = str.maketrans("", "", "()[]<>{}")


def as_spoken(alignment: Alignment) -> Alignment:
    """For training, which drops what brackets hold: heard words lose theirs, and the others are left out."""
    words = []
    fits = []
    follows_other_speech = False
    for word, fit in zip(alignment.words, alignment.fits, strict=True):
        follows_other_speech |= fit.follows_other_speech
        if fit.is_heard or not fit.is_optional:
            words.append(word._replace(text=word.text.translate(_WITHOUT_BRACKETS)) if fit.is_optional else word)
            fits.append(fit._replace(follows_other_speech=follows_other_speech))
            follows_other_speech = False
    return replace(alignment, words=words, fits=fits)
