"""The kinds of task, and how a table's task and question cells are read."""

import difflib
import unicodedata
from collections import Counter

import auricle

KINDS = ("recognition", "tagging", "captioning", "piano", "answering")
HEARD_WHOLE = ("recognition", "answering")  # any part of the audio may be in the answer
TRANSCRIBING = "recognition"  # its answers follow the audio token by token, so CTC can score them
TRANSLATING = "translation"  # which `translate_from` is about
_MOST_NAMED = 20


def kind_of(task: str) -> str:
    """A task with a name of the user's own is question answering."""
    return task if task in KINDS else "answering"


class Reading:
    """Reads one data set's cells, and then tells of the readings that its owner may not expect."""

    def __init__(self, separator: str | None) -> None:
        self.separator = separator
        self.own_tasks: Counter[str] = Counter()
        self.split_rows = 0
        self.first_split = ""

    def task(self, cell: str) -> str:
        name = " ".join(unicodedata.normalize("NFKC", cell).lower().split())
        if name not in KINDS:
            self.own_tasks[name] += 1
        return name

    def paraphrases(self, cell: str, source: str) -> list[str]:
        parts = cell.split(self.separator) if self.separator else [cell]
        wordings = [" ".join(part.split()) for part in parts if part.strip()]
        if len(parts) > 1:
            self.split_rows += 1
            self.first_split = self.first_split or f"{source} gives {' and '.join(map(repr, wordings))}"
        return wordings

    def tell(self) -> None:
        if self.split_rows:
            auricle.log.warning(
                "%d questions are split at %s into paraphrases, and each example is asked one of them: %s. To keep "
                "them whole, add --paraphrase_separator=null, or name another separator.",
                self.split_rows,
                self.separator,
                self.first_split,
            )
        if self.own_tasks:
            named = ", ".join(f"{name} ({rows:,} rows)" for name, rows in self.own_tasks.most_common(_MOST_NAMED))
            auricle.log.info("Taken as question answering, and scored apart: %s.", named)
        for name in self.own_tasks:
            for kind in difflib.get_close_matches(name, KINDS, n=1, cutoff=0.85):
                auricle.log.warning("The task '%s' is taken as question answering. Did you mean %s?", name, kind)
