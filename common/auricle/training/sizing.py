"""`micro_batch_seconds: auto`: the largest micro-batch that fits in memory and keeps all ranks equally busy."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from auricle import devices
from auricle.data.batching import Batching, Epochs
from auricle.data.loader import Dataset
from auricle.data.plan import Cursor, busiest_load, plan_updates
from auricle.seeds import derive_rng
from auricle.training.accumulation import Accumulation
from auricle.training.method import Method
from auricle.training.parallel.gradients import Gradients
from auricle.training.trial import try_largest_micro_batch

_FIRST_TRY = 8.0  # seconds
WORTHWHILE_SECONDS = {"cpu": 64.0, "cuda": 512.0, "mps": 128.0}  # larger micro-batches are no faster
_USABLE_MEMORY = 0.8
_EVEN_LOAD, _BEARABLE_LOAD = 1.2, 1.29  # the second is taken where the first would change the size of an update
_SIMULATED_CLIPS = 200_000
_SIMULATED_UPDATES = 20


class Fit(NamedTuple):
    micro_batch_seconds: float
    fixed_accumulation: int | None
    update_seconds: float  # as they will come out
    load: float  # of the busiest rank, against the mean


def largest_that_fits(brain: Method, dataset: Dataset, at_most: float = math.inf) -> float:
    """In seconds of audio, on every rank. Each size is really tried, and the next is foreseen from the last two."""
    device = brain.ranks.device
    batching = brain.harness.parts.batching
    at_most = min(at_most, WORTHWHILE_SECONDS[device.type])
    usable = _USABLE_MEMORY * devices.memory_of(device, brain.ranks.count_on_node)
    parallel = brain.harness.parallel
    gradients = Gradients(parallel, torch.optim.SGD(brain.modules.parameters()))
    fitting = 0.0
    peak_before = 0
    seconds = min(_FIRST_TRY, at_most)
    devices.forget_peak_memory(device)
    while seconds > fitting:
        epochs = Epochs(dataset.manifest.durations, replace(batching, micro_batch_seconds=seconds), 0)
        try:
            try_largest_micro_batch(brain, epochs, dataset, gradients)
        except RuntimeError as error:
            if parallel.is_sharded or not (fitting and devices.is_out_of_memory(error)):  # its ranks are out of step
                raise
            break
        peak = devices.peak_memory(device)
        if parallel.is_sharded:  # all must try the same sizes
            peak = max(brain.ranks.gather(peak))
            usable = min(brain.ranks.gather(usable))
        if fitting and peak > usable:
            break
        per_second = (peak - peak_before) / (seconds - fitting)
        room = max(0.0, usable - peak) // per_second if per_second else math.inf
        fitting = seconds
        peak_before = peak
        seconds = min(2 * seconds, seconds + room, at_most)
    if device.type == "cuda":
        torch.cuda.empty_cache()  # NCCL allocates outside torch's pool
    return min(brain.ranks.gather(fitting))


def fit_to_ranks(
    durations: np.ndarray, batching: Batching, accumulation: Accumulation, ranks: int, largest: float
) -> Fit:
    """The largest size with an even load. If there is none, updates become whole rounds of a micro-batch per rank."""
    durations = derive_rng("sizing").permutation(durations)[:_SIMULATED_CLIPS]
    steady = replace(accumulation, ramp_steps=0)
    fits = []
    one_clip = min(largest, round(float(durations.max()), 2))  # the evenest of the small sizes
    for seconds in sorted({*_sizes(largest, shortest=float(durations.min())), one_clip}, reverse=True):
        epochs = Epochs(durations, replace(batching, micro_batch_seconds=seconds), 0)
        as_asked = _simulate(epochs, steady, ranks)
        if as_asked.load <= _EVEN_LOAD or accumulation.fixed:
            return as_asked
        per_batch = statistics.mean(epochs.micro_batch(0, n).seconds for n in range(min(len(epochs), 500)))
        rounds = max(1, round(accumulation.update_seconds / per_batch / ranks))
        fits += [as_asked, _simulate(epochs, replace(steady, fixed=rounds * ranks), ranks)]
    if accumulation.ramp_steps:  # a fixed count would undo the ramp
        fits = [fit for fit in fits if not fit.fixed_accumulation]
    even = [fit for fit in fits if fit.load <= _BEARABLE_LOAD]
    if not even:
        return min(fits, key=lambda fit: fit.load)
    return min(even, key=lambda fit: round(abs(math.log(fit.update_seconds / accumulation.update_seconds)), 1))


def _sizes(largest: float, shortest: float) -> Iterator[float]:
    """From the largest down, until one clip fills a micro-batch."""
    seconds = largest
    while True:
        yield seconds
        seconds = round(0.9 * seconds, 2)
        if seconds < max(shortest, 1.0):
            return


def _simulate(epochs: Epochs, accumulation: Accumulation, ranks: int) -> Fit:
    steps = range(1, _SIMULATED_UPDATES + 1)
    updates = [update.micro_batches for update in plan_updates(epochs, accumulation.is_complete, steps, Cursor())]
    seconds = statistics.mean(sum(each.seconds for each in update) for update in updates)
    load = statistics.mean(busiest_load(update, ranks) for update in updates)
    return Fit(epochs.batching.micro_batch_seconds, accumulation.fixed, seconds, load)
