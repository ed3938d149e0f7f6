"""`fit_schedule`: the number of updates with which a run finishes, scored and exported, within `max_minutes`."""

import logging
import math
import time

from speechbrain import Stage

from auricle.data.loader import Dataset
from auricle.errors import InputError
from auricle.reporting.summaries import describe_time
from auricle.runner.job import Job
from auricle.training.brain import StepBrain
from auricle.training.evaluation import held_out_batches
from auricle.training.loop import TrainingLoop
from auricle.training.method import Phase

log = logging.getLogger(__name__)

_AIM = 0.9  # of the time: the machine's speed may be off by a tenth either way
_REHEARSAL_SHARE = 0.02  # of the time
_LONGEST_REHEARSAL = 60.0  # seconds
_TIMED_BATCHES = 8
_SECONDS_PER_SAVE = 0.5  # with the report that follows it


def steps_that_fit(job: Job, brain: StepBrain, datasets: dict[str, Dataset], seconds_to_build: float) -> int:
    """By timing real updates, which spoil the Brain's weights. Every rank must call it, and gets the same."""
    options = job.options
    assert options.max_minutes is not None
    budget = 60 * options.max_minutes
    loop = TrainingLoop(brain, datasets["train"], datasets.get("valid"))
    log.info("Timing some updates, to fit the schedule into %g minutes.", options.max_minutes)
    at_first, an_update = loop.time_updates(min(_REHEARSAL_SHARE * budget, _LONGEST_REHEARSAL))
    a_validation, a_test = (_time_scoring(loop, datasets.get(split)) for split in ("valid", "test"))
    ending = 3 * a_validation + a_test + brain.seconds_to_finish(datasets)
    first_epoch_costs = at_first - an_update  # more, for each of its updates
    if options.valid_every:
        an_update += a_validation / options.valid_every
    if options.checkpoint_every:
        an_update += _SECONDS_PER_SAVE / options.checkpoint_every
    spent = time.monotonic() - job.started_at + seconds_to_build
    left = _AIM * budget - spent - ending
    within_first_epoch = left / (an_update + first_epoch_costs)
    beyond_it = (left - first_epoch_costs * loop.updates_in_an_epoch()) / an_update
    steps = min(job.ranks.gather(math.floor(max(within_first_epoch, beyond_it))))
    if steps < 1:
        raise InputError(
            f"max_minutes={options.max_minutes:g} leaves no time to train: starting takes {describe_time(spent)}, and "
            f"scoring about {describe_time(ending)}. Raise it."
        )
    log.info("fit_schedule: max_steps=%d, at %s an update.", steps, describe_time(an_update))
    return steps


def _time_scoring(loop: TrainingLoop, dataset: Dataset | None) -> float:
    """The seconds of one pass over a held-out split, from its first few micro-batches."""
    if dataset is None:
        return 0.0
    brain = loop.brain
    batches = len(held_out_batches(loop.parts, dataset))
    batches = min(batches, loop.options.max_eval_batches or batches)
    timed = min(batches, _TIMED_BATCHES * brain.ranks.count)
    brain.harness.phase = Phase.VALIDATE
    started = time.monotonic()
    with brain.rehearsing(timed):
        brain.evaluate(dataset, Stage.VALID)
    return (time.monotonic() - started) * batches / timed
