"""Subword units by byte-pair encoding. They lie within words, so the space stays a token of its own."""

from collections.abc import Iterable, Mapping, Sequence
from json import loads
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tokenizers.models import BPE

Merge = tuple[str, str]
_LONGEST = 6  # characters; CTC places a token in one frame, and word times would suffer from longer ones


def learn_merges(words: Iterable[str], characters: int, count: int) -> list[Merge]:
    """At most `count` pairs of tokens that become one, in the order to apply them. Each occurs at least twice."""
    from tokenizers import Tokenizer, models, trainers

    tokenizer = Tokenizer(models.BPE())
    trainer = trainers.BpeTrainer(
        vocab_size=characters + count, min_frequency=2, max_token_length=_LONGEST, show_progress=False
    )
    tokenizer.train_from_iterator(words, trainer)
    return [(first, second) for first, second in loads(tokenizer.to_str())["model"]["merges"]]


def splitter(ids: Mapping[str, int], merges: Sequence[Merge], unknown: str | None) -> "BPE":
    from tokenizers.models import BPE

    return BPE(dict(ids), list(merges), unk_token=unknown)
