"""Following a training job's checkpoints from another process, without touching them."""

import logging
import time
from collections.abc import Mapping
from typing import Any

from speechbrain.utils.checkpoints import Checkpoint

from auricle.errors import Interrupted
from auricle.training.checkpoints import MissingCheckpoint, checkpoint_steps
from auricle.training.run_folder import RunFolder
from auricle.training.signals import StopRequest

log = logging.getLogger(__name__)


def wait_for_checkpoint(run: RunFolder, after: int, values: Mapping[str, Any], stop: StopRequest) -> int | None:
    """The first step past `after` that has a checkpoint, or None once there will be no more."""
    minutes = values["watch_timeout_minutes"]
    deadline, announced = time.monotonic() + 60 * minutes, False
    while True:
        # Read before the listing, or the last checkpoint could come between the two.
        ended = run.status().get("status") == "finished" and run.record().get("finished")
        if newer := [step for step in checkpoint_steps(run.path / "save") if step > after]:
            return newer[0]
        if ended or after >= values["max_steps"]:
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
            time.sleep(max(0, min(values["watch_poll_seconds"], deadline - time.monotonic())))
        stop.check()


def load_checkpoint(brain: Any, which: str | int) -> Checkpoint:
    """Load the weights that `last`, `best` or a step means. A training job may prune them while they are read."""
    for _ in range(5):
        checkpoint = brain.ranks.on_main(lambda: brain.checkpointer.choose(which))
        pruned = False
        try:
            brain.load_weights(checkpoint)
        except FileNotFoundError:
            pruned = True
        if not brain.ranks.any(pruned)[0]:
            return checkpoint
    raise MissingCheckpoint("Checkpoints are pruned faster than they can be read. Raise keep_checkpoints.")
