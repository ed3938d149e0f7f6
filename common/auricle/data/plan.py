"""The global plan: which micro-batches make each update. It knows nothing of how many ranks there are."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from auricle.data.batching import Epochs, MicroBatch, Shards


class Cursor(NamedTuple):
    """All the state that the data has."""

    epoch: int = 0
    position: int = 0


class Update(NamedTuple):
    step: int  # counted from 1
    micro_batches: list[MicroBatch]
    after: Cursor
    trains: bool = True  # or it is a pass of evaluation


def plan_updates(
    epochs: Epochs,
    is_complete: Callable[[int, int, float], bool],
    steps: Iterable[int],
    cursor: Cursor,
    max_epochs: int | None = None,
) -> Iterator[Update]:
    """The updates from `cursor` on. Each takes micro-batches until `is_complete(step, count, seconds)`."""
    epoch, position = cursor
    for step in steps:
        micro_batches: list[MicroBatch] = []
        seconds = 0.0
        while (max_epochs is None or epoch < max_epochs) and not is_complete(step, len(micro_batches), seconds):
            micro_batches.append(epochs.micro_batch(epoch, position))
            seconds += micro_batches[-1].seconds
            epoch, position = (epoch, position + 1) if position + 1 < len(epochs) else (epoch + 1, 0)
        if not micro_batches:
            return
        yield Update(step, micro_batches, Cursor(epoch, position))


class UnlabelledStream:
    """Micro-batches that join each update from `first_step` on, so that `labelled_share` of its audio is labelled.

    Its place follows from that of the labelled data, so it adds nothing to the data's state.
    """

    def __init__(
        self,
        labelled: Epochs,
        durations: np.ndarray,
        labelled_share: float,
        first_step: int,
        shards: Shards | None = None,
    ) -> None:
        self.labelled = labelled
        self.first_step = first_step
        self.epochs = Epochs(durations, labelled.batching, labelled.seed, shards)
        own_size, labelled_size = (each.durations.sum() / len(each) for each in (self.epochs, labelled))
        self.per_labelled = (1 / labelled_share - 1) * labelled_size / own_size

    def joined(self, update: Update) -> Update:
        if update.step < self.first_step:
            return update
        done = update.after.epoch * len(self.labelled) + update.after.position
        first, stop = (int(self.per_labelled * count) for count in (done - len(update.micro_batches), done))
        return update._replace(micro_batches=[*update.micro_batches, *map(self.micro_batch, range(first, stop))])

    def micro_batch(self, number: int) -> MicroBatch:
        return self.epochs.micro_batch(*divmod(number, len(self.epochs)))._replace(is_unlabelled=True)

    def largest(self) -> list[MicroBatch]:
        return [each._replace(is_unlabelled=True) for each in self.epochs.largest()]


def deal(micro_batches: Sequence[MicroBatch], rank: int, ranks: int) -> list[int | None]:
    """One rank's micro-batch in each round, or None where it has none.

    Ranks wait for each other between rounds, so micro-batches of like size share a round. The direction
    alternates, so that no rank always gets the largest.
    """
    by_size = sorted(range(len(micro_batches)), key=lambda index: -micro_batches[index].seconds)
    starts = enumerate(range(0, len(by_size), ranks))
    places = [start + (ranks - 1 - rank if turn % 2 else rank) for turn, start in starts]
    return [by_size[place] if place < len(by_size) else None for place in places]


def busiest_load(micro_batches: Sequence[MicroBatch], ranks: int) -> float:
    """The audio of the busiest rank against the mean: an update takes this much longer than it might."""
    loads = [0.0] * ranks
    for place, seconds in enumerate(sorted((each.seconds for each in micro_batches), reverse=True)):
        turn, rank = divmod(place, ranks)
        loads[ranks - 1 - rank if turn % 2 else rank] += seconds
    return max(loads) * ranks / sum(loads)
