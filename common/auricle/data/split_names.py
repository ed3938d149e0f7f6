"""The words by which folders, files and cells name a split."""

import re

_WORDS = {
    "train": "train training trainset traindata",
    "valid": "dev devel development devset devdata val valid validation valset validset",
    "test": "test testing testset testdata",
}
_SPLIT_OF = {word: split for split, words in _WORDS.items() for word in words.split()}
_ONLY_IN_CELLS = {"eval": "test", "evaluation": "test"}
_FIRST_WORD = re.compile(r"[^\W\d_]+")


def split_named_by(*names: str) -> str:
    """The split of the first name that starts with a word such as train, dev, valid or test, or "" if none does.

    `test-other` and `train100` name one, and `testimonies` and `Devon` do not.
    """
    return next(filter(None, (_SPLIT_OF.get(_first_word(name)) for name in names)), "")


def split_in_cell(cell: str) -> str:
    """The split that a table's cell names, or "" if it names none."""
    return split_named_by(cell) or _ONLY_IN_CELLS.get(_first_word(cell), "")


def _first_word(name: str) -> str:
    word = _FIRST_WORD.match(name)
    return word[0].lower() if word else ""
