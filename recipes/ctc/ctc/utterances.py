"""A transcript's words, by speaker and turn."""

from collections.abc import Iterator
from itertools import groupby, pairwise

from auricle.inference import TimedWord, Transcript


def timelines(transcript: Transcript) -> list[tuple[list[TimedWord], list[tuple[str, range]]]]:
    """Words that follow each other, and each turn's speaker and words among them.

    There is one, unless people speak at once, as they can on microphones of their own. Then each has one.
    """
    speakers = transcript.speakers or [""] * len(transcript.words)
    said = [(word, name) for word, name in zip(transcript.words, speakers, strict=True) if word.end > word.start]
    lines = [said]
    if any(later.start < word.end for (word, _), (later, _) in pairwise(said)):
        lines = [[pair for pair in said if pair[1] == name] for name in dict.fromkeys(speakers)]
    return [([word for word, _ in line], list(_turns([name for _, name in line]))) for line in lines]


def _turns(speakers: list[str]) -> Iterator[tuple[str, range]]:
    start = 0
    for speaker, own in groupby(speakers):
        stop = start + len(list(own))
        yield speaker, range(start, stop)
        start = stop
