"""Grouping an epoch's clips into micro-batches of clips that are nearly equally long."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from auricle.seeds import derive_rng

_CANDIDATE_LENGTHS = 512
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


class Epochs:
    """Every epoch's micro-batches, as a pure function of the durations, the settings and the seed."""

    def __init__(self, durations: np.ndarray, batching: Batching, seed: int) -> None:
        if batching.example_seconds is not None:
            durations = np.full(len(durations), batching.example_seconds)
        elif batching.longest_seconds is not None:
            durations = np.minimum(durations, batching.longest_seconds)
        self.durations, self.batching, self.seed = durations, batching, seed
        sign = 1 if batching.equalise == "crop" else -1  # padding is cropping with the axis turned round
        edges = _bucket_edges(sign * durations, batching.length_buckets)
        self._bucket = (np.searchsorted(edges, sign * durations, side="right") - 1).astype(np.int16)
        lengths, counts = sign * edges, np.bincount(self._bucket, minlength=len(edges))
        sizes = np.maximum(1, (batching.micro_batch_seconds + 1e-6) // lengths).astype(np.int64)

        # The micro-batches are the same slices, in every epoch, of the rows sorted by bucket.
        ends = np.cumsum(counts)
        starts = [np.arange(end - count, end, size) for end, count, size in zip(ends, counts, sizes, strict=True)]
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
        rows, length = (self._rows[self._bounds[index] : self._bounds[index + 1]], float(self._clip_seconds[index]))
        return MicroBatch(rows.copy(), length, float(np.minimum(self.durations[rows], length).sum()))

    def _arrange(self, epoch: int) -> None:
        rng = derive_rng(self.seed, "epoch", epoch)
        rows = rng.permutation(len(self.durations))
        if self.batching.sorting == "random":
            self._order = rng.permutation(len(self))
        else:
            direction = 1 if self.batching.sorting == "ascending" else -1
            rows = rows[np.argsort(direction * self.durations[rows], kind="stable")]
            self._order = np.argsort(direction * self._clip_seconds, kind="stable")
        self._rows, self._epoch = rows[np.argsort(self._bucket[rows], kind="stable")], epoch


def _bucket_edges(values: np.ndarray, most: int) -> np.ndarray:
    """The edges that waste least when each value is rounded down to one, by dynamic programming."""
    ordered = np.sort(values)
    by_rank = ordered[np.linspace(0, len(ordered) - 1, _CANDIDATE_LENGTHS // 2).astype(np.int64)]
    evenly = np.linspace(ordered[0], ordered[-1], _CANDIDATE_LENGTHS // 2)
    candidates = np.unique([*by_rank, *ordered[np.searchsorted(ordered, evenly)]])
    below = np.append(np.searchsorted(ordered, candidates), len(ordered))

    # kept[i, j]: the sum of the values from candidate i up to candidate j, once rounded down to i.
    kept = candidates[:, None] * (below[None, :] - below[:-1, None])
    kept[np.tril_indices(len(candidates), 0, len(below))] = -np.inf
    total = ordered.sum()
    best, previous = kept[0], list[np.ndarray]()
    while len(previous) + 1 < min(most, len(candidates)) and total - best[-1] > _WASTE_WORTH_A_BUCKET * abs(total):
        options = best[:-1, None] + kept
        previous.append(options.argmax(axis=0))
        best = options.max(axis=0)
    edges = [len(candidates)]
    for choices in reversed(previous):
        edges.append(int(choices[edges[-1]]))
    return candidates[sorted({0, *edges[1:]})]
