"""Choosing stretches to transcribe, so that every speaker and every recording gets a fair share."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Candidate(NamedTuple):
    recording: str
    speaker: str  # the same in all recordings, if they are known by name
    seconds: float


def spread(candidates: Sequence[Candidate], seconds: float) -> list[int]:
    """The numbers of those to take. The speaker who has least goes next, from their recording that has least."""
    places: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, each in enumerate(candidates):
        places[each.speaker][each.recording].append(number)
    turns = {speaker: _by_turns(own, candidates) for speaker, own in places.items()}
    waiting = [(0.0, rank, speaker) for rank, speaker in enumerate(_far_apart(list(turns)))]
    chosen = []
    while waiting and seconds > 0:
        taken, rank, speaker = heapq.heappop(waiting)
        if (taking := next(turns[speaker], None)) is not None:
            chosen.append(taking)
            seconds -= candidates[taking].seconds
            heapq.heappush(waiting, (taken + candidates[taking].seconds, rank, speaker))
    return sorted(chosen)


def _by_turns(recordings: dict[str, list[int]], candidates: Sequence[Candidate]) -> Iterator[int]:
    """One speaker's."""
    taken_before = {}
    for numbers in _far_apart(list(recordings.values())):
        total = 0.0
        for number in _far_apart(numbers):
            taken_before[number] = total
            total += candidates[number].seconds
    return iter(sorted(taken_before, key=taken_before.__getitem__))


def _far_apart(items: list[T]) -> list[T]:
    """In an order of which every beginning is spread evenly over the list."""
    return [items[at] for at in sorted(range(len(items)), key=lambda at: (at + 1) * _GOLDEN_RATIO % 1)]
