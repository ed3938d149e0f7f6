"""Keeping the validation and test sentences out of a language model's text."""

from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

_SHORTEST_WORDS = 5
_RUN_WORDS = 8
_CHARACTERS_PER_WORD = 2  # in a script without spaces


class HeldOutText:
    """A line is `in` it if it equals one of the sentences, holds one of 5 words or more, or shares 8 words in a row.

    `removed_from` also finds shorter ones, and those that are wrapped over lines. All are normalised.
    """

    def __init__(self, sentences: Iterable[str], word_spaces: bool) -> None:
        self.word_spaces = word_spaces
        self.sentences = set(sentences)
        scale = 1 if word_spaces else _CHARACTERS_PER_WORD
        self.shortest = _SHORTEST_WORDS * scale
        longest = _RUN_WORDS * scale
        self.runs: dict[tuple[str, ...], set[tuple[str, ...]]] = defaultdict(set)  # by how they begin
        for tokens in map(self._tokens, self.sentences):
            for run in _windows(tokens, max(self.shortest, min(longest, len(tokens)))):
                self.runs[run[: self.shortest]].add(run)

    def __contains__(self, line: str) -> bool:
        if line in self.sentences:
            return True
        tokens = self._tokens(line)
        if self.runs.keys().isdisjoint(_windows(tokens, self.shortest)):
            return False
        return any(
            run == tokens[start : start + len(run)]
            for start, beginning in enumerate(_windows(tokens, self.shortest))
            for run in self.runs.get(beginning, ())
        )

    def removed_from(self, lines: Iterable[str], known_words: Container[str] = ()) -> Iterator[list[str]]:
        """For each line of a text, the parts of it that may be used. Sentences are found across line ends too.

        A line with a long one goes whole. A short one is cut out, as it may well be a common phrase. One of a
        single word stays inside other lines if it is among the `known_words`.
        """
        short = {tokens for tokens in map(self._tokens, self.sentences) if 0 < len(tokens) < self.shortest}
        short = {tokens for tokens in short if len(tokens) > 1 or (self.word_spaces and tokens[0] not in known_words)}
        lengths_by_end: dict[str, set[int]] = defaultdict(set)
        sought = short.union(*self.runs.values())
        for run in sought:
            lengths_by_end[run[-1]].add(len(run))
        longest = max(map(len, sought), default=0)

        waiting: deque[_Line] = deque()  # a sentence that begins in these may yet end in the next
        tail: tuple[str, ...] = ()
        count = 0  # of the tokens so far
        for text in lines:
            own = self._tokens(text)
            waiting.append(_Line(text, own, count, goes_whole=text in self.sentences))
            tokens = tail + own
            offset = count - len(tail)
            for stop, token in enumerate(own, len(tail) + 1):
                for length in lengths_by_end.get(token, ()):
                    if length <= stop and (run := tokens[stop - length : stop]) in sought:
                        _strike(waiting, range(offset + stop - length, offset + stop), run not in short)
            count = count + len(own)
            tail = tokens[-longest:] if longest else ()
            while waiting and waiting[0].first + len(waiting[0].tokens) <= count - longest:
                yield waiting.popleft().parts(" " if self.word_spaces else "")
        yield from (line.parts(" " if self.word_spaces else "") for line in waiting)

    def _tokens(self, text: str) -> tuple[str, ...]:
        return tuple(text.split() if self.word_spaces else text)


@dataclass
class _Line:
    text: str
    tokens: tuple[str, ...]
    first: int  # its first token's place in the whole text
    goes_whole: bool
    struck: set[int] = field(default_factory=set)

    def parts(self, separator: str) -> list[str]:
        if self.goes_whole or not self.struck:
            return [] if self.goes_whole else [self.text]
        runs = groupby(enumerate(self.tokens, self.first), lambda pair: pair[0] in self.struck)
        return [separator.join(token for _, token in run) for is_struck, run in runs if not is_struck]


def _strike(lines: Iterable[_Line], places: range, is_long: bool) -> None:
    for line in lines:
        if line.first < places.stop and places.start < line.first + len(line.tokens):
            line.struck.update(places)
            line.goes_whole |= is_long


def _windows(tokens: Sequence[str], size: int) -> Iterable[tuple[str, ...]]:
    return zip(*(tokens[start:] for start in range(size)), strict=False)
