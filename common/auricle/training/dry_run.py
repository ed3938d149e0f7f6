"""Timing a few micro-batches, one update and one validation, to foresee what a run will cost."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import torch
from speechbrain import Stage

from auricle import devices
from auricle.data.batching import MicroBatch
from auricle.data.loader import Dataset, Task
from auricle.data.plan import Cursor, plan_updates
from auricle.errors import InputError
from auricle.progress import progress_bar
from auricle.training.checkpoint.states import tensors_in
from auricle.training.evaluation import held_out_batches, score_alike
from auricle.training.loop import TrainingLoop
from auricle.training.method import Method, Phase
from auricle.training.trial import check_best_metric, try_largest_micro_batch

T = TypeVar("T")


class DryRun(NamedTuple):
    """Times are in seconds, on one rank."""

    steps: int
    epochs: float
    micro_batches: float  # in an update, over all ranks
    rounds: float  # the same on the busiest rank
    loading: float  # of a micro-batch
    computing: float
    unlabelled: float  # what such micro-batches add to an update, on average over the run
    optimizing: float  # once per update
    evaluating: float  # of a held-out micro-batch
    is_finite: bool
    peak_bytes: int
    weight_bytes: int
    checkpoint_bytes: int


def dry_run(loop: TrainingLoop, held_out: Dataset | None, share: float = 1.0) -> DryRun:
    """Makes one real update, so the weights are spoilt for training. The loop has that `share` of the training data."""
    brain = loop.brain
    options = loop.options
    epochs = loop.epochs
    counts = _micro_batches_per_update(loop)
    updates_per_epoch = len(epochs) / share / statistics.mean(counts)
    steps = min(options.max_steps, round((options.max_epochs or 1e18) * updates_per_epoch))
    try_largest_micro_batch(brain, epochs, loop.feed.dataset, loop.gradients)

    brain.step = max(1, steps)  # late, when nothing is frozen any more
    brain.harness.phase = Phase.TRAIN
    brain.on_step_start(brain.step)
    passes = steps / updates_per_epoch
    cache = loop.feed.dataset.cache
    readers = brain.ranks.count * max(1, brain.num_workers)  # each must meet a clip once
    cached_share = cache.share * (1 - readers / max(readers, passes)) if cache else 0.0
    loading, computing = _time_micro_batches(loop, cached_share, lambda at: epochs.micro_batch(0, at % len(epochs)))
    unlabelled = _time_unlabelled(loop, steps) * statistics.mean(counts) / brain.ranks.count
    outcome, optimizing = _timed(brain, partial(loop.gradients.apply, brain.learning_rate_at(1)))
    evaluating = 0.0 if held_out is None else _time_and_validate(loop, held_out)
    return DryRun(
        steps=steps,
        epochs=passes,
        micro_batches=statistics.mean(counts),
        rounds=statistics.mean(-(-count // brain.ranks.count) for count in counts),
        loading=statistics.mean(loading),
        computing=statistics.median(computing),
        unlabelled=unlabelled,
        optimizing=optimizing,
        evaluating=evaluating,
        is_finite=not outcome.diverged,
        peak_bytes=devices.peak_memory(brain.ranks.device),
        weight_bytes=sum(parameter.nbytes for parameter in brain.modules.parameters()),
        checkpoint_bytes=_checkpoint_bytes(loop),
    )


def _micro_batches_per_update(loop: TrainingLoop) -> list[int]:
    accumulation = loop.parts.accumulation
    full_size = range(accumulation.ramp_steps + 1, accumulation.ramp_steps + 21)
    return [
        len(each.micro_batches) for each in plan_updates(loop.epochs, accumulation.is_complete, full_size, Cursor())
    ]


def _time_unlabelled(loop: TrainingLoop, steps: int) -> float:
    """The seconds that they add to each labelled micro-batch."""
    stream = loop.unlabelled
    if stream is None or stream.first_step > steps:
        return 0.0
    loading, computing = _time_micro_batches(loop, 0.0, stream.micro_batch)
    each = statistics.median(computing) + (0 if loop.brain.num_workers else statistics.mean(loading))
    return each * stream.per_labelled * (steps + 1 - stream.first_step) / steps


def _time_micro_batches(
    loop: TrainingLoop, cached_share: float, micro_batch: Callable[[int], MicroBatch]
) -> tuple[list[float], list[float]]:
    """The seconds that each takes to load, if that share of the run's reads come from the cache, and to compute."""
    brain = loop.brain
    count = loop.options.check_micro_batches
    loading = list[float]()
    computing = list[float]()
    loop.gradients.start()
    for place in progress_bar("Timing", count, "batch", brain.ranks.is_main, iterable=range(count)):
        task = Task(micro_batch(place), ("check", len(loading)), training=True)
        load = partial(loop.feed.dataset.__getitem__, task)
        loaded, first_time = _timed(brain, load)
        second_time = _timed(brain, load)[1] if cached_share else 0.0
        loading.append((1 - cached_share) * first_time + cached_share * second_time)
        if loaded.batch is not None:
            compute = partial(brain.compute_loss, loaded.batch.to(brain.ranks.device), Stage.TRAIN)
            computing.append(_timed(brain, partial(loop.gradients.accumulate, compute, last=True))[1])
    if not computing:
        raise InputError(f"No training clip could be read, such as {loaded.failures[0].path}. Try --verify_audio=True.")
    brain.ranks.meet()
    return loading, computing


@torch.no_grad()
def _time_and_validate(loop: TrainingLoop, held_out: Dataset) -> float:
    """The seconds of a held-out micro-batch. First it validates on one as a run's end would, `summarise` and all."""
    brain = loop.brain
    loop.counter.step = loop.counter.max_steps
    brain.harness.phase = Phase.SCORE
    with brain.rehearsing(batches=1):
        metrics = brain.evaluate(held_out, Stage.VALID)
    check_best_metric(brain, held_out, metrics)
    batches = held_out_batches(loop.parts, held_out)
    seconds = []
    for place in range(min(len(batches), loop.options.check_micro_batches)):
        task = Task(batches.micro_batch(0, place), (), training=False)
        loaded, loading = _timed(brain, partial(held_out.__getitem__, task))
        scoring = _timed(brain, partial(score_alike, brain, loaded.batch))[1]
        seconds.append(scoring if brain.num_workers else loading + scoring)
    return statistics.mean(seconds)


def _checkpoint_bytes(loop: TrainingLoop) -> int:
    parts = [part for part in loop.checkpointer.recoverables.values() if hasattr(part, "state_dict")]
    size = sum(tensor.nbytes for part in parts for _, tensor in tensors_in(part.state_dict()))
    if not loop.brain.optimizer.state:  # the update was skipped, so Adam's moments are still to come
        size += 2 * sum(each.nbytes for each in loop.brain.modules.parameters() if each.requires_grad)
    return size


def _timed(brain: Method, work: Callable[[], T]) -> tuple[T, float]:
    started = time.perf_counter()
    result = work()
    devices.wait_for(brain.ranks.device)
    return result, time.perf_counter() - started
