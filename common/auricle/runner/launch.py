"""From a command line, or a call, to a job. On a command line, how the job ends becomes an exit status."""

import errno
import importlib
import io
import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NoReturn

from auricle.config.command_line import parse_command_line
from auricle.config.settings import Settings
from auricle.devices import is_out_of_memory
from auricle.errors import GuardError, InputError, Interrupted, RunEnded
from auricle.reporting.console import console
from auricle.run.preparation import Prepare
from auricle.runner.job import ChooseBrain, Job, MakeDatasets, Recipe
from auricle.training.brain import StepBrain
from auricle.training.parallel.ranks import is_hang

log = logging.getLogger(__name__)

#: `auricle.train` sets this, and a recipe's `main` then hands its parts over, in place of reading the command line.
instead_of_main: ContextVar[Callable[[Recipe], NoReturn] | None] = ContextVar("instead_of_main", default=None)
_PATH_ERRORS = (PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError)


def main(brain: type[StepBrain] | ChooseBrain, prepare: Prepare, dataio_prepare: MakeDatasets) -> NoReturn:
    """Run a recipe as its command line asks, and exit.

    `brain` is its Brain's class, or a function that chooses one by the plain settings.
    `prepare(hparams)` yields the clips for the manifests. It gets the plain settings, before any object is
    built. `dataio_prepare(hparams)` returns a `Dataset` for each split.
    """
    recipe = Recipe(brain, prepare, dataio_prepare)
    if take_over := instead_of_main.get():
        take_over(recipe)
    with _command():
        run_job(recipe, parse_command_line(sys.argv[1:], Path(sys.argv[0]).resolve().parent))
    sys.exit(0)


def run_script(script: Callable[[], None]) -> None:
    """Run a recipe's other command, with the same messages and exit statuses as training."""
    with _command(is_main=True):
        script()


def run_job(recipe: Recipe, settings: Settings) -> Job:
    """Do what `mode` asks. Whatever the user can do something about is raised as a `RunEnded`."""
    with ExitStack() as resources:
        job = None
        try:
            job = Job(recipe, settings, resources)
            importlib.import_module(f"auricle.runner.modes.{job.options.mode}").run(job)
        except (Exception, KeyboardInterrupt) as error:
            ended = _explained(error, counts_examples="micro_batch_size" in settings.options)
            if job is not None:
                job.fail(ended or RunEnded(f"{type(error).__name__}: {error}"), alone=not isinstance(error, RunEnded))
            if ended is None or ended is error:
                raise
            raise ended from error
        job.end("finished", "", 0)
        job.ranks.close()
    return job


@contextmanager
def _command(is_main: bool | None = None) -> Iterator[None]:
    rank = os.environ.get("RANK", "0")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal may lack a transcript's characters
    with console(rank == "0" if is_main is None else is_main):
        try:
            yield
            return
        except (Exception, KeyboardInterrupt) as error:
            ended = _explained(error)
            if ended is None:
                traceback.print_exception(error)
                ended = RunEnded(f"{type(error).__name__}: {error}")
        log.log(logging.INFO if isinstance(ended, Interrupted) else logging.ERROR, str(ended))
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        with suppress(OSError):
            if rank != "0" and (ended.__cause__ or not isinstance(ended, Interrupted | GuardError)):
                print(f"Rank {rank}: {ended}", file=sys.stderr)
            sys.stdout.flush()
        os._exit(ended.exit_status)  # an orderly shutdown would wait for ranks that wait for this one
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except OSError:
        os._exit(ended.exit_status)  # the terminal is gone, and Python would make the status 120
    sys.exit(ended.exit_status)


def _explained(error: BaseException, counts_examples: bool = False) -> RunEnded | None:
    """The message for an error that the user can do something about, or None for a bug."""
    if isinstance(error, RunEnded):
        return error
    if isinstance(error, KeyboardInterrupt):
        return Interrupted("Stopped by Ctrl-C.")
    if isinstance(error, BrokenPipeError):
        return RunEnded("The program that read this output has closed it.")
    if is_out_of_memory(error):
        return InputError(
            f"Out of memory. Lower {'micro_batch_size' if counts_examples else 'micro_batch_seconds'}, or set "
            "--gradient_checkpointing=True: the run carries on from its last checkpoint. The allocator said: "
            f"{str(error)[:200]}"
        )
    if is_hang(error):
        return GuardError(
            "Another rank did not answer within hang_minutes, or outside an update timeout_minutes. Checkpoints are "
            "whole: run the same command. If that rank was only slow, raise the limit."
        )
    if not isinstance(error, OSError):
        return None
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return GuardError(
            f"The disk is full ({error}). Checkpoints are whole. Free some space and run the same command."
        )
    if error.errno == errno.ENAMETOOLONG:
        name = str(error.filename2 or error.filename)
        return InputError(f"{name[:60]}...{name[-30:]}: the name is too long. Most disks take 255 bytes. Shorten it.")
    if isinstance(error, _PATH_ERRORS) or error.errno in (errno.EROFS, errno.ELOOP):
        return InputError(f"{error.filename}: {error.strerror}. Check that path and its permissions.")
    return None
