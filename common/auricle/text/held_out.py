"""Keeping the validation and test sentences out of a language model's text."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

_SHORTEST_WORDS, _RUN_WORDS = 5, 8
_CHARACTERS_PER_WORD = 2  # in a script without spaces


class HeldOutText:
    """A line is `in` it if it equals one of the sentences, holds one of 5 words or more, or shares 8 words in a row.

    So a sentence is also found inside a paragraph, and across the lines of a wrapped text. All are normalised.
    """

    def __init__(self, sentences: Iterable[str], word_spaces: bool) -> None:
        self.word_spaces, self.sentences = word_spaces, set(sentences)
        scale = 1 if word_spaces else _CHARACTERS_PER_WORD
        self.shortest, longest = _SHORTEST_WORDS * scale, _RUN_WORDS * scale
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

    def _tokens(self, text: str) -> tuple[str, ...]:
        return tuple(text.split() if self.word_spaces else text)


def _windows(tokens: Sequence[str], size: int) -> Iterable[tuple[str, ...]]:
    return zip(*(tokens[start:] for start in range(size)), strict=False)
