"""Grouping timed words into utterances, at pauses."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from auricle.inference.transcript import TimedWord

PAUSE_SECONDS = 0.5
_MARGIN_SECONDS = 0.2  # a recogniser marks a moment inside each sound, so the speech begins earlier and ends later


def group_at_pauses(words: Sequence[TimedWord], span: range, longest: float) -> Iterator[range]:
    """Of the words in `span`. A group that would last longer is cut at its longest pause."""
    cuts = [at for at in span[1:] if words[at].start - words[at - 1].end >= PAUSE_SECONDS]
    waiting = [range(start, stop) for start, stop in pairwise([span.start, *cuts, span.stop])][::-1] if span else []
    while waiting:
        group = waiting.pop()
        if len(group) == 1 or words[group[-1]].end - words[group[0]].start <= longest - 2 * _MARGIN_SECONDS:
            yield group
            continue
        middle = group[len(group) // 2]
        cut = max(group[1:], key=lambda at: (round(words[at].start - words[at - 1].end, 2), -abs(at - middle)))
        waiting += [range(cut, group.stop), range(group.start, cut)]


def with_margins(words: Sequence[TimedWord], group: range, seconds: float) -> tuple[float, float]:
    """Its start and end in a recording of that length. It takes at most half of the pause on each side."""
    first = words[group[0]]
    last = words[group[-1]]
    earliest = (words[group.start - 1].end + first.start) / 2 if group.start else 0.0
    latest = (last.end + words[group.stop].start) / 2 if group.stop < len(words) else seconds
    start = round(max(earliest, first.start - _MARGIN_SECONDS), 3)
    end = round(min(latest, last.end + _MARGIN_SECONDS), 3)
    return start, min(end, math.floor(1000 * seconds) / 1000)  # rounding must not pass the recording's end
