"""Trying the work before a run depends on it: the largest micro-batch for memory, and a few others for time."""

import itertools
import logging
import resource
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from speechbrain import Stage

from auricle.data.batching import Epochs
from auricle.data.loader import Dataset, Task
from auricle.data.plan import Cursor, plan_updates
from auricle.errors import InputError
from auricle.progress import progress_bar
from auricle.training.checkpoints import tensors_in
from auricle.training.gradients import Gradients

log = logging.getLogger(__name__)


class Rehearsal(NamedTuple):
    """Times are in seconds, on one rank."""

    steps: int
    epochs: float
    micro_batches: float  # in an update, over all ranks
    rounds: float  # the same on the busiest rank
    loading: float  # of a micro-batch
    computing: float
    optimizing: float  # once per update
    evaluating: float  # of a held-out micro-batch
    is_finite: bool
    peak_bytes: int
    weight_bytes: int
    checkpoint_bytes: int


def try_largest_micro_batch(brain: Any, epochs: Epochs, dataset: Dataset, gradients: Gradients) -> None:
    """So that memory runs out in the first minute, if it ever will."""
    log.info("Trying the largest micro-batch first. If the job is killed here, make micro-batches smaller.")
    step, brain.step = brain.step, 0
    brain.modules.train()
    gradients.start()
    brain.on_step_start(0)
    # Earlier micro-batches' gradients, Adam's moments and DDP's buckets.
    copies = 1 + 2 * (not brain.optimizer.state) + (brain.ranks.count > 1)
    trainable = [parameter for parameter in brain.modules.parameters() if parameter.requires_grad]
    memory_to_come = [torch.empty_like(parameter) for parameter in copies * trainable]
    for micro_batch in epochs.largest():
        batch = dataset[Task(micro_batch, ("trial",), training=True)].batch
        if batch is not None:
            brain.compute_loss(batch.to(brain.ranks.device), Stage.TRAIN).total.backward()
    del memory_to_come
    brain.step = step
    gradients.abandon()


def rehearse(loop: Any, held_out: Dataset | None) -> Rehearsal:
    """Makes one real update, so the weights are spoilt for training."""
    brain, hparams, epochs, gradients, dataset = (
        loop.brain,
        loop.hparams,
        loop.epochs,
        loop.gradients,
        loop.feed.dataset,
    )
    full_size = range(hparams.accumulation.ramp_steps + 1, hparams.accumulation.ramp_steps + 21)
    counts = [
        len(each.micro_batches) for each in plan_updates(epochs, hparams.accumulation.is_complete, full_size, Cursor())
    ]
    steps = min(hparams.max_steps, round((hparams.max_epochs or 1e18) * len(epochs) / statistics.mean(counts)))
    try_largest_micro_batch(brain, epochs, dataset, gradients)

    def timed(work: Callable[[], Any]) -> tuple[Any, float]:
        started, result = time.perf_counter(), work()
        if brain.ranks.device.type == "cuda":
            torch.cuda.synchronize()
        return result, time.perf_counter() - started

    brain.step = max(1, steps)  # late, when nothing is frozen any more
    brain.on_step_start(brain.step)
    gradients.start()
    loading, computing = list[float](), list[float]()
    places = itertools.islice(itertools.cycle(range(len(epochs))), hparams.check_micro_batches)
    for place in progress_bar("Timing", hparams.check_micro_batches, "batch", brain.ranks.is_main, iterable=places):
        loaded, seconds = timed(
            partial(dataset.__getitem__, Task(epochs.micro_batch(0, place), ("check", len(loading)), True))
        )
        loading.append(seconds)
        if loaded.batch is not None:
            compute = partial(brain.compute_loss, loaded.batch.to(brain.ranks.device), Stage.TRAIN)
            computing.append(timed(partial(gradients.accumulate, compute, last=True))[1])
    if not computing:
        raise InputError(f"No training clip could be read, such as {loaded.failures[0].path}. Try --verify_audio=True.")
    outcome, optimizing = timed(partial(gradients.apply, hparams.lr_schedule(1)))

    evaluating = 0.0
    if held_out is not None:
        first = Epochs(held_out.manifest.durations, epochs.batching, 0).micro_batch(0, 0)
        brain.modules.eval()
        if (batch := held_out[Task(first, (), training=False)].batch) is not None:
            with torch.no_grad():
                score = partial(brain.compute_loss, batch.to(brain.ranks.device), Stage.VALID)
                evaluating = [timed(score)[1] for _ in range(1 + hparams.compile)][-1]
    trainable = sum(parameter.nbytes for parameter in brain.modules.parameters() if parameter.requires_grad)
    moments_to_come = 0 if brain.optimizer.state else 2 * trainable  # after an update that was skipped
    on_gpu = brain.ranks.device.type == "cuda"
    return Rehearsal(
        steps=steps,
        epochs=steps * statistics.mean(counts) / len(epochs),
        micro_batches=statistics.mean(counts),
        rounds=statistics.mean(-(-count // brain.ranks.count) for count in counts),
        loading=statistics.mean(loading),
        computing=statistics.median(computing),
        optimizing=optimizing,
        evaluating=evaluating,
        is_finite=not outcome.diverged,
        peak_bytes=torch.cuda.max_memory_reserved()
        if on_gpu
        else 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        weight_bytes=sum(parameter.nbytes for parameter in brain.modules.parameters()),
        checkpoint_bytes=moments_to_come
        + sum(
            tensor.nbytes
            for part in brain.checkpointer.recoverables.values()
            if hasattr(part, "state_dict")
            for tensor in tensors_in(part.state_dict())
        ),
    )
