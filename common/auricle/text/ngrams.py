"""Estimating an n-gram model with modified Kneser-Ney smoothing, by KenLM's rules, and writing it as ARPA."""

import itertools
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from auricle.progress import progress_bar

MARKERS = ("<unk>", "<s>", "</s>")
_BEGIN, _END = 1, 2  # their places in MARKERS
_NONE = -1  # in place of an n-gram that would reach back over a sentence's beginning
_FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)
_TOKENS_AT_ONCE = 2**22
_LINES_AT_ONCE = 2**17


@dataclass
class _Order:
    """The distinct n-grams of one length. `context` and `shorter` are rows of the order below."""

    context: np.ndarray  # the n-gram without its last token
    shorter: np.ndarray  # and without its first
    token: np.ndarray
    count: np.ndarray
    probability: np.ndarray = field(init=False)
    backoff: np.ndarray | None = None
    kept: np.ndarray = field(init=False)


def write_ngram_model(sentences: Iterable[Sequence[str]], order: int, path: Path, prune: bool = False) -> None:
    """Each sentence is a list of words or characters. `prune` leaves out n-grams of 3 or more that occur only once."""
    with progress_bar("Estimating", order + 1, "order", transient=True) as bar:
        names, tokens = _numbered(sentences)
        orders = []
        for each in itertools.islice(_count(tokens, len(names)), order):
            orders.append(each)
            bar.update()
        del tokens
        _smooth(orders, prune)
    _write_arpa(orders, names, path)


def _numbered(sentences: Iterable[Sequence[str]]) -> tuple[list[str], np.ndarray]:
    numbers: dict[str, int] = defaultdict(itertools.count(len(MARKERS)).__next__)
    tokens = array("i")
    for sentence in sentences:
        tokens.append(_BEGIN)
        tokens.extend([numbers[token] for token in sentence if token not in MARKERS])
        tokens.append(_END)
    return [*MARKERS, *numbers], np.frombuffer(tokens, np.int32)


def _count(tokens: np.ndarray, size: int) -> Iterator[_Order]:
    """The unigrams, the bigrams and so on, for as long as any sentence is long enough."""
    nothing = np.zeros(size, np.int32)
    yield _Order(nothing, nothing, np.arange(size, dtype=np.int32), _tally(tokens, size))
    rows = tokens  # for each place in the text, the n-gram that ends there
    while True:
        keys, longer = _extend(rows, tokens, size)
        if not len(keys):
            return
        shorter = np.empty(len(keys) + 1, np.int32)  # _NONE lands in the spare last cell
        for piece in _pieces(len(tokens)):
            shorter[longer[piece]] = rows[piece]
        context = (keys // size).astype(np.int32)
        token = (keys % size).astype(np.int32)
        rows = longer
        del keys
        yield _Order(context, shorter[:-1], token, _tally(rows, len(token)))


def _extend(rows: np.ndarray, tokens: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys of the n-grams that are one token longer, and for each place in the text its row among them."""
    longer = np.full(len(tokens), _NONE, np.int32)
    distinct = []
    before = rows[:-1]
    last = tokens[1:]
    found = longer[1:]
    for piece in _pieces(len(last)):
        fits = (before[piece] != _NONE) & (last[piece] != _BEGIN)
        keys = before[piece][fits].astype(np.int64) * size + last[piece][fits]
        own, found[piece][fits] = np.unique(keys, return_inverse=True)
        distinct.append(own)
    keys = np.concatenate(distinct)
    keys.sort()
    keys = keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]]  # np.diff would copy them twice
    for piece, own in zip(_pieces(len(last)), distinct, strict=True):
        found[piece] = np.append(keys.searchsorted(own), _NONE)[found[piece]]
    return keys, longer


def _pieces(length: int, size: int = _TOKENS_AT_ONCE) -> Iterator[slice]:
    """NumPy's temporary arrays are several times their input, so a long text goes in pieces."""
    return (slice(start, start + size) for start in range(0, length, size))


def _tally(rows: np.ndarray, size: int) -> np.ndarray:
    counts = np.zeros(size + 1, np.int32)
    for piece in _pieces(len(rows)):
        np.add.at(counts, rows[piece], np.int32(1))
    return counts[:-1]


def _smooth(orders: list[_Order], prune: bool) -> None:
    """Give each n-gram its probability, and each context its backoff weight."""
    below: _Order | None = None
    for length, (order, above) in enumerate(itertools.zip_longest(orders, orders[1:]), 1):
        counts = _adjusted_counts(order, above)
        if below is None:
            counts[_BEGIN] = 0  # it is never predicted
        order.kept = order.count > 1 if prune and length >= 3 else np.ones(len(counts), bool)
        order.probability, backoff = _interpolate(order, counts, below)
        if below is None:
            order.probability[_BEGIN] = 1
        else:
            below.backoff = backoff
        below = order


def _interpolate(order: _Order, counts: np.ndarray, below: _Order | None) -> tuple[np.ndarray, np.ndarray]:
    """Each n-gram's probability, and the share that each context leaves to the order below."""
    discounts = _discounts(counts)
    contexts = 1 if below is None else len(below.count)

    def given_up(piece: slice) -> np.ndarray:
        return np.where(order.kept[piece], discounts[np.minimum(counts[piece], 3)], counts[piece])

    totals = np.zeros(contexts, np.int32)
    backoff = np.zeros(contexts)
    for piece in _pieces(len(counts)):
        np.add.at(totals, order.context[piece], counts[piece])
        np.add.at(backoff, order.context[piece], given_up(piece))
    np.divide(backoff, totals, out=backoff, where=totals > 0)
    backoff[totals == 0] = 1

    probability = np.empty(len(counts), np.float32)
    for piece in _pieces(len(counts)):
        context = order.context[piece]
        lower = 1 / (len(counts) - 1) if below is None else below.probability[order.shorter[piece]]
        probability[piece] = (counts[piece] - given_up(piece)) / totals[context] + backoff[context] * lower
    return probability, backoff.astype(np.float32)


def _adjusted_counts(order: _Order, above: _Order | None) -> np.ndarray:
    """How many different tokens come before each n-gram. Where none can, how often it occurs."""
    if above is None:
        return order.count.copy()
    preceded = _tally(above.shorter, len(order.count))
    return np.where(preceded > 0, preceded, order.count)


def _discounts(counts: np.ndarray) -> np.ndarray:
    """For counts of 0, 1, 2, and 3 or more. A small text may give no valid ones."""
    having = [np.count_nonzero(counts == count) for count in range(5)]
    if all(having[1:4]):
        scale = having[1] / (having[1] + 2 * having[2])
        discounts = [count - (count + 1) * scale * having[count + 1] / having[count] for count in (1, 2, 3)]
        if min(discounts) > 0:
            return np.array([0, *discounts])
    return np.array(_FALLBACK_DISCOUNTS)


def _write_arpa(orders: list[_Order], names: list[str], path: Path) -> None:
    kept = [np.flatnonzero(order.kept) for order in orders if order.kept.any()]
    spellings = np.array(names, object)
    with (
        open(path, "w", encoding="utf-8", newline="\n") as file,
        progress_bar("Writing", sum(map(len, kept)), " n-grams", transient=True) as bar,
    ):
        file.write("\\data\\\n")
        file.writelines(f"ngram {length}={len(rows)}\n" for length, rows in enumerate(kept, 1))
        for length, rows in enumerate(kept, 1):
            file.write(f"\n\\{length}-grams:\n")
            for piece in _pieces(len(rows), _LINES_AT_ONCE):
                file.write(_lines(orders[:length], rows[piece], spellings, is_top=length == len(kept)))
                bar.update(len(rows[piece]))
        file.write("\n\\end\\\n")


def _lines(orders: list[_Order], rows: np.ndarray, spellings: np.ndarray, is_top: bool) -> str:
    order = orders[-1]
    words = list[list[str]]()
    context = rows
    for each in reversed(orders):
        words.insert(0, spellings[each.token[context]].tolist())
        context = each.context[context]
    columns = [np.log10(order.probability[rows]).tolist(), *words]
    line = "%.6f\t" + " ".join(["%s"] * len(orders))
    if order.backoff is not None and not is_top:
        columns.append(np.log10(order.backoff[rows]).tolist())
        line += "\t%.6f"
    return "".join(map(f"{line}\n".__mod__, zip(*columns, strict=True)))
