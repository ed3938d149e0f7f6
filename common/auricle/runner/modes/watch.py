"""`--mode=watch`: score a training job's checkpoints from another process. It writes only into `watch/`."""

import logging
import time
from functools import partial

from auricle.errors import Interrupted
from auricle.options import Options
from auricle.reporting.loggers.metrics_file import MetricsFile
from auricle.run.folder import RunFolder
from auricle.run.signals import StopRequest
from auricle.runner.job import Job
from auricle.runner.modes.steps.results import load_checkpoint, score, write_export
from auricle.training.checkpoint.checkpointer import MissingCheckpoint

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    if job.options.device == "auto":
        job.use_cpu()  # the training job may need all of a GPU's memory
    job.start()
    own = job.run.inside("watch")
    options = job.options
    watched = job.ranks.on_main(partial(_begin, job, own))
    job.reports_to = own

    def next_step(after: int) -> int | None:
        return job.ranks.on_main(partial(wait_for_checkpoint, job.run, after, options, job.stop))

    if (step := next_step(watched)) is not None:  # only now is it sure that there are manifests
        job.use_runs_model()
        brain, datasets = job.build_with_data(job.run.manifests, own)
    while step is not None:
        try:
            load_checkpoint(brain, step)
        except MissingCheckpoint:
            log.warning("Step %d is passed over: its checkpoint is damaged, or was pruned first.", step)
        else:
            for split in ("valid", "test") if options.watch_test else ("valid",):
                score(brain, datasets, split, job.logger)
            if options.watch_export:
                write_export(brain, own, f"export-{step:08d}")
            job.ranks.on_main(partial(own.update_record, watched_step=step))
        step = next_step(step)
    log.info("The run has ended. The scores of its checkpoints are in %s.", own.path / "metrics.jsonl")


def _begin(job: Job, own: RunFolder) -> int:
    """Returns the last step that an earlier watcher dealt with."""
    job.lock(own)
    job.begin_reporting(own)
    step = own.record().get("watched_step", -1)
    metrics = MetricsFile(own.path / "metrics.jsonl")
    metrics.keep_until({"valid": step, "test": step})
    job.logger = metrics
    return step


def wait_for_checkpoint(run: RunFolder, after: int, options: Options, stop: StopRequest) -> int | None:
    """The first step past `after` that has a checkpoint, or None once there will be no more."""
    minutes = options.watch_timeout_minutes
    deadline = time.monotonic() + 60 * minutes
    announced = False
    while True:
        # Read before the listing, or the last checkpoint could come between the two.
        ended = run.status().get("status") == "finished" and run.record().get("finished")
        if newer := [step for step in run.checkpoint_steps() if step > after]:
            return newer[0]
        if ended or after >= options.max_steps:
            return None
        if time.monotonic() >= deadline:
            raise Interrupted(
                f"No new checkpoint came in {run.path} for watch_timeout_minutes={minutes:g}. "
                "Run the same command to watch again."
            )
        if not announced:
            log.info("Waiting for a new checkpoint in %s.", run.path)
            announced = True
        with stop.at_once():
            time.sleep(max(0, min(options.watch_poll_seconds, deadline - time.monotonic())))
        stop.check()
