"""From a command line, or a call, to a job."""

import importlib
import sys
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from pathlib import Path
from typing import NoReturn

from auricle.config.command_line import parse_command_line
from auricle.config.settings import Settings
from auricle.errors import RunEnded
from auricle.run.preparation import Prepare
from auricle.runner.exits import as_command, explained
from auricle.runner.job import ChooseBrain, Job, MakeDatasets, Recipe
from auricle.training.brain import StepBrain

#: `auricle.train` sets this, and a recipe's `main` then hands its parts over, in place of reading the command line.
instead_of_main: ContextVar[Callable[[Recipe], NoReturn] | None] = ContextVar("instead_of_main", default=None)


def main(brain: type[StepBrain] | ChooseBrain, prepare: Prepare, dataio_prepare: MakeDatasets) -> NoReturn:
    """Run a recipe as its command line asks, and exit.

    `brain` is its Brain's class, or a function that chooses one by the plain settings.
    `prepare(hparams)` yields the clips for the manifests. It gets the plain settings, before any object is
    built. `dataio_prepare(hparams)` returns a `Dataset` for each split.
    """
    recipe = Recipe(brain, prepare, dataio_prepare)
    if take_over := instead_of_main.get():
        take_over(recipe)
    with as_command():
        run_job(recipe, parse_command_line(sys.argv[1:], Path(sys.argv[0]).resolve().parent))
    sys.exit(0)


def run_job(recipe: Recipe, settings: Settings) -> Job:
    """Do what `mode` asks. Whatever the user can do something about is raised as a `RunEnded`."""
    with ExitStack() as resources:
        job = None
        try:
            job = Job(recipe, settings, resources)
            importlib.import_module(f"auricle.runner.modes.{job.options.mode}").run(job)
        except (Exception, KeyboardInterrupt) as error:
            ended = explained(error, counts_examples="micro_batch_size" in settings.options)
            if job is not None:
                job.fail(ended or RunEnded(f"{type(error).__name__}: {error}"), alone=not isinstance(error, RunEnded))
            if ended is None or ended is error:
                raise
            raise ended from error
        job.end("finished", "", 0)
        job.ranks.close()
    return job
