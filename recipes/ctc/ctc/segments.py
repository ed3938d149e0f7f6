"""From an aligned text to training clips, each with a score, and with the reason if it is doubtful."""

import math
from itertools import pairwise
from typing import NamedTuple

from auricle.data.annotations import Annotation
from auricle.inference import PAUSE_SECONDS, Alignment, group_at_pauses, with_margins

from .remarks import as_spoken


class Segment(NamedTuple):
    clip: Annotation
    score: float  # 1 if the model would write the same; per character, the text's probability against its best guess
    doubt: str


def cut_segments(alignment: Alignment, longest: float, min_score: float) -> list[Segment]:
    """None reaches over speech that the text lacks, or over text that was not heard."""
    alignment = as_spoken(alignment)
    words = alignment.words
    fits = alignment.fits
    breaks = [
        at for at in range(1, len(words)) if fits[at].follows_other_speech or fits[at].is_heard != fits[at - 1].is_heard
    ]
    heard = [word for word, fit in zip(words, fits, strict=True) if fit.is_heard]
    segments = []
    heard_before = 0
    for start, stop in pairwise([0, *breaks, len(words)] if words else []):
        if not fits[start].is_heard:
            text = alignment.separator.join(word.text for word in words[start:stop])
            segments.append(Segment(Annotation(words[start].start, words[stop - 1].end, text), 0.0, "not heard"))
            continue
        for group in group_at_pauses(words, range(start, stop), longest):
            times = with_margins(heard, range(heard_before, heard_before + len(group)), alignment.seconds)
            heard_before += len(group)
            own = fits[group.start : group.stop]
            score = math.exp(sum(fit.shortfall for fit in own) / sum(fit.characters for fit in own))
            text = alignment.separator.join(words[at].text for at in group)
            doubt = _doubt(alignment, group, score < min_score)
            segments.append(Segment(Annotation(*times, text), round(score, 3), doubt))
    return segments


def _doubt(alignment: Alignment, group: range, has_low_score: bool) -> str:
    words = alignment.words
    fits = alignment.fits
    if has_low_score:
        return "low score"
    if any(fits[at].has_digits_unspelt for at in group):
        return "a number is not spelt out"
    edges = [edge for edge in (group.start, group.stop) if 0 < edge < len(words)]
    beside_unheard = [edge for edge in edges if fits[edge].is_heard != fits[edge - 1].is_heard]
    if any(_pause_beside(alignment, edge) < PAUSE_SECONDS for edge in beside_unheard):
        return "beside words that were not heard, with no pause"
    return ""


def _pause_beside(alignment: Alignment, edge: int) -> float:
    """Between the nearest heard words on each side. Without one, the others may have been said after all."""
    words = alignment.words
    fits = alignment.fits
    before = next((words[at].end for at in range(edge - 1, -1, -1) if fits[at].is_heard), -math.inf)
    after = next((words[at].start for at in range(edge, len(words)) if fits[at].is_heard), math.inf)
    return after - before
