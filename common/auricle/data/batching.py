"""Grouping an epoch's clips into micro-batches of clips that are nearly equally long."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from auricle.seeds import derive_rng

_CANDIDATE_LENGTHS = 512
_ROWS_AT_A_TIME = 2**20  # so that a hundred million need no temporary arrays of their size
_WASTE_WORTH_A_BUCKET = 0.01  # below this share, fuller micro-batches are worth more than another bucket


@dataclass(frozen=True)
class Batching:
    """How clips become micro-batches. Each length bucket gives at most two shapes: full, and its remainder.

    `equalise="crop"` cuts a bucket's clips to its shortest length, so no compute goes to padding. `"pad"`
    keeps them whole, for audio that must stay with its transcript. With `example_seconds`, every clip
    counts as that long, for recipes that make examples of one size, and the loop reports examples, not seconds.
    With `longest_seconds`, no clip counts as longer, for recipes that hear only so much of it.
    """

    micro_batch_seconds: float
    length_buckets: int = 32
    sorting: str = "random"
    equalise: str = "pad"
    example_seconds: float | None = None
    longest_seconds: float | None = None


class MicroBatch(NamedTuple):
    rows: np.ndarray  # of the manifest
    clip_seconds: float  # the length that the clips are cropped to, or the most they are padded to
    seconds: float  # of real audio
    is_unlabelled: bool = False  # so that its rows are those of another manifest


class Shards(NamedTuple):
    """Where clips lie in shards, an epoch goes through those in a random order, and mixes the clips of a few."""

    starts: np.ndarray  # the first row of each
    at_once: int

    def shuffle(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        shards = np.split(rows, self.starts[1:])
        order = rng.permutation(len(shards))
        mixed = np.empty_like(rows)
        done = 0
        for few in np.array_split(order, -(-len(order) // self.at_once)):
            own = rng.permutation(np.concatenate([shards[number] for number in few]))
            mixed[done : done + len(own)] = own
            done = done + len(own)
        return mixed


class Epochs:
    """Every epoch's micro-batches, as a pure function of the durations, the settings and the seed."""

    def __init__(self, durations: np.ndarray, batching: Batching, seed: int, shards: Shards | None = None) -> None:
        if batching.example_seconds is not None:
            durations = np.full(len(durations), batching.example_seconds)
        elif batching.longest_seconds is not None:
            durations = np.minimum(durations, batching.longest_seconds)
        self.durations = durations
        self.batching = batching
        self.seed = seed
        self.shards = shards
        sign = 1 if batching.equalise == "crop" else -1  # padding is cropping with the axis turned round
        edges = _bucket_edges(sign * durations, batching.length_buckets)
        self._bucket = np.empty(len(durations), np.int16)
        counts = np.zeros(len(edges), np.int64)
        for part in _in_parts(len(durations)):
            self._bucket[part] = np.searchsorted(edges, sign * durations[part], side="right") - 1
            counts += np.bincount(self._bucket[part], minlength=len(edges))
        lengths = sign * edges
        sizes = np.maximum(1, (batching.micro_batch_seconds + 1e-6) // lengths).astype(np.int64)

        # The micro-batches are the same slices, in every epoch, of the rows sorted by bucket.
        ends = np.cumsum(counts)
        starts = [np.arange(end - count, end, size) for end, count, size in zip(ends, counts, sizes, strict=True)]
        self._bucket_starts = ends - counts
        self._bounds = np.concatenate([*starts, ends[-1:]])
        self._clip_seconds = np.repeat(lengths, [len(bucket) for bucket in starts])
        self._epoch = -1

    def __len__(self) -> int:
        """Micro-batches per epoch."""
        return len(self._clip_seconds)

    def micro_batch(self, epoch: int, position: int) -> MicroBatch:
        if epoch != self._epoch:
            self._arrange(epoch)
        return self._slice(self._order[position])

    def largest(self) -> list[MicroBatch]:
        """The micro-batch with the most audio and, as attention is quadratic, the one with the longest clips."""
        if self._epoch < 0:
            self._arrange(0)
        padded = np.diff(self._bounds) * self._clip_seconds
        picks = {int(np.lexsort((self._clip_seconds, padded))[-1]), int(np.argmax(padded * self._clip_seconds))}
        return [self._slice(pick) for pick in sorted(picks)]

    def _slice(self, index: int) -> MicroBatch:
        rows = self._rows[self._places[self._bounds[index] : self._bounds[index + 1]]].astype(np.int64)
        length = float(self._clip_seconds[index])
        return MicroBatch(rows, length, float(np.minimum(self.durations[rows], length).sum()))

    def _arrange(self, epoch: int) -> None:
        rng = derive_rng(self.seed, "epoch", epoch)
        sorting = self.batching.sorting
        rows = np.arange(len(self.durations), dtype=np.min_scalar_type(len(self.durations)))
        if self.shards and sorting == "random":
            self._take(self.shards.shuffle(rows, rng))
            self._order = np.argsort(self._places[self._bounds[1:] - 1])  # each comes once its last clip has
        elif sorting == "random":
            self._take(rng.permutation(rows))
            self._order = rng.permutation(len(self))
        else:
            direction = 1 if sorting == "ascending" else -1
            rows = rng.permutation(rows)
            self._take(rows[np.argsort(direction * self.durations[rows], kind="stable")])
            self._order = np.argsort(direction * self._clip_seconds, kind="stable")
        self._epoch = epoch

    def _take(self, rows: np.ndarray) -> None:
        """Note an epoch's order of rows, and the places in it that a stable sort by bucket gives."""
        self._rows = rows
        self._places = np.empty_like(rows)
        filled = self._bucket_starts.copy()
        for part in _in_parts(len(rows)):
            buckets = self._bucket[rows[part]]
            counts = np.bincount(buckets, minlength=len(filled))
            targets = np.repeat(filled - (np.cumsum(counts) - counts), counts) + np.arange(len(buckets))
            self._places[targets] = part.start + np.argsort(buckets, kind="stable")
            filled += counts


def _in_parts(count: int) -> Iterator[slice]:
    return (slice(first, first + _ROWS_AT_A_TIME) for first in range(0, count, _ROWS_AT_A_TIME))


def _bucket_edges(ordered: np.ndarray, most: int) -> np.ndarray:
    """The edges that waste least when each value is rounded down to one, by dynamic programming. It sorts them."""
    ordered.sort()
    by_rank = ordered[np.linspace(0, len(ordered) - 1, _CANDIDATE_LENGTHS // 2).astype(np.int64)]
    evenly = np.linspace(ordered[0], ordered[-1], _CANDIDATE_LENGTHS // 2)
    candidates = np.unique([*by_rank, *ordered[np.searchsorted(ordered, evenly)]])
    below = np.append(np.searchsorted(ordered, candidates), len(ordered))

    # kept[i, j]: the sum of the values from candidate i up to candidate j, once rounded down to i.
    kept = candidates[:, None] * (below[None, :] - below[:-1, None])
    kept[np.tril_indices(len(candidates), 0, len(below))] = -np.inf
    total = ordered.sum()
    best = kept[0]
    previous = list[np.ndarray]()
    while len(previous) + 1 < min(most, len(candidates)) and total - best[-1] > _WASTE_WORTH_A_BUCKET * abs(total):
        options = best[:-1, None] + kept
        previous.append(options.argmax(axis=0))
        best = options.max(axis=0)
    edges = [len(candidates)]
    for choices in reversed(previous):
        edges.append(int(choices[edges[-1]]))
    return candidates[sorted({0, *edges[1:]})]
