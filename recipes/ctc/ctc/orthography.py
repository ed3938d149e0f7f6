"""Before training: what normalisation does to the transcripts, so that no spelling is damaged unseen."""

from collections import Counter

import auricle
from auricle.text import Spelling, TextRules

from .vocabulary import AUTO

_MOST_LISTED = 30


class Orthography:
    def __init__(self, rules: TextRules) -> None:
        self.rules = rules
        self.tags = Counter[str]()
        self.spelling = Spelling()
        self.words = self.spelling.words

    def add(self, text: str) -> None:
        self.tags.update(self.rules.tags_in(text))
        self.spelling.add(self.rules.without_tags(text))

    def report(self) -> None:
        if self.rules.letters == AUTO:
            self.rules = self.spelling.apply(self.rules)
            if found := (self.rules.letters or "") + (self.rules.capitals or ""):
                auricle.log.info(
                    "These spell words, and are kept: %s. To choose others, give --letters.", " ".join(found)
                )
        if self.tags:
            listed = ", ".join(f"{tag} x {count}" for tag, count in self.tags.most_common(_MOST_LISTED))
            auricle.log.info("%d tags are not spelt or scored: %s. See tag_brackets.", self.tags.total(), listed)
        if rows := self._dropped():
            auricle.log.info(
                "These characters are dropped. Name any that spell words in --letters.\n%s", "\n".join(rows)
            )
        if self.rules.language is None and any("\u0131" in word for word in self.words):
            auricle.log.warning(
                "The text has a dotless \u0131. For its letter case, name the language: --target_lang=tr."
            )

    def _dropped(self) -> list[str]:
        counts = Counter[str]()
        examples = dict[str, str]()
        for word, count in self.words.items():
            for character, lost in self.rules.dropped_from(word).items():
                counts[character] += lost * count
                if character not in examples or _is_inside(character, word):
                    examples[character] = word[:40]
        return [
            f"  {mark}  U+{ord(mark):04X} x {count}: {examples[mark]} becomes {self.rules(examples[mark])}"
            for mark, count in counts.most_common()
        ]


def _is_inside(character: str, word: str) -> bool:
    """There it is likelier a letter than punctuation, so it makes the better example."""
    return character in word[1:-1]
