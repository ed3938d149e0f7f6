"""One pass over a split, shared out among the ranks."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import torch
from speechbrain import Stage

from auricle.data.batching import Epochs
from auricle.data.loader import Batch, Dataset
from auricle.data.plan import Cursor, Update
from auricle.data.workers import workers_for_pass
from auricle.progress import progress_bar
from auricle.seeds import seed_globals
from auricle.training.feed import Feed
from auricle.training.method import Method, Metrics
from auricle.training.parts import Parts
from auricle.training.statistics import Loss, Totals

T = TypeVar("T")


def held_out_batches(parts: Parts, dataset: Dataset) -> Epochs:
    """In a fixed random order, so that the first max_eval_batches are a fair sample."""
    return dataset.epochs(replace(parts.micro_batching(), sorting="random"), 0)


def evaluate(brain: Method, dataset: Dataset, stage: Stage) -> Metrics:
    """The batches, crops and masks are the same every time, whatever the seed and the number of ranks."""
    options = brain.harness.options
    parts = brain.harness.parts
    ranks = brain.ranks
    totals = Totals()

    def score(batch: Batch) -> Iterable[object]:
        loss = brain.compute_loss(batch, stage)
        totals.add_loss(loss)
        return loss.records

    epoch = parts.step_counter.cursor.epoch + 1 if stage == Stage.VALID else None
    brain.modules.eval()
    brain.on_stage_start(stage, epoch)
    records = collect(brain, dataset, score, stage.name.lower(), options.max_eval_batches)
    means = totals.collect(ranks).means()
    metrics = ranks.on_main(lambda: brain.summarise(stage, means, records) if means else {})
    brain.on_stage_end(stage, metrics.get("loss"), epoch)
    return metrics


@torch.no_grad()
def collect(
    brain: Method, dataset: Dataset, work: Callable[[Batch], Iterable[T]], name: str, most_batches: int | None = None
) -> list[T]:
    """What `work` gives for each micro-batch, from all ranks and in a fixed order."""
    epochs = held_out_batches(brain.harness.parts, dataset)
    ranks = brain.ranks
    count = min(len(epochs), most_batches or len(epochs))
    update = Update(0, [epochs.micro_batch(0, position) for position in range(count)], Cursor(), trains=False)
    feed = Feed(dataset, brain, seed=0)
    parallel = brain.harness.parallel
    records = {}
    with (
        feed.prefetching(iter([update]), workers_for_pass(brain.num_workers, count)),
        progress_bar(name, -(-count // ranks.count), "batch", ranks.is_main, transient=True) as bar,
    ):
        for index, loaded, _ in feed.rounds(update):
            if index is not None and loaded.batch is not None:
                seed_globals("evaluation", index)
                records[index] = parallel.infer(partial(_listed, work, loaded.batch))
            else:
                parallel.infer(list)  # other ranks may need this one's share of the weights
            bar.update()
    records = {index: each for part in ranks.gather(records) for index, each in part.items()}
    return [record for index in sorted(records) for record in records[index]]


def _listed(work: Callable[[Batch], Iterable[T]], batch: Batch) -> list[T]:
    return list(work(batch))


def score_alike(brain: Method, batch: Batch) -> Loss | None:
    """The validation loss of a micro-batch that every rank has, or with None has failed to read."""

    def score() -> Loss | None:
        return None if batch is None else brain.compute_loss(batch.to(brain.ranks.device), Stage.VALID)

    with torch.no_grad():
        return brain.harness.parallel.infer(score)
