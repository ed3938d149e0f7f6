"""How a command ends: as one message and an exit status. It imports torch only to explain someone else's error."""

import errno
import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from auricle.console import console
from auricle.errors import GuardError, InputError, Interrupted, RunEnded
from auricle.systems import is_past_path_limit, prepare_console

log = logging.getLogger(__name__)

_PATH_ERRORS = (PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError)


def run_script(script: Callable[[], None]) -> None:
    """Run a recipe's other command, with the same messages and exit statuses as training."""
    with as_command(is_main=True):
        script()


@contextmanager
def as_command(is_main: bool | None = None) -> Iterator[None]:
    rank = os.environ.get("RANK", "0")
    prepare_console()
    with console(rank == "0" if is_main is None else is_main):
        try:
            yield
            return
        except (Exception, KeyboardInterrupt) as error:
            ended = explained(error)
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


def explained(error: BaseException, counts_examples: bool = False) -> RunEnded | None:
    """The message for an error that the user can do something about, or None for a bug."""
    if isinstance(error, RunEnded):
        return error
    if isinstance(error, KeyboardInterrupt):
        return Interrupted("Stopped by Ctrl-C.")
    if isinstance(error, BrokenPipeError):
        return RunEnded("The program that read this output has closed it.")
    from auricle.devices import is_out_of_memory
    from auricle.training.parallel.ranks import is_hang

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
    if is_past_path_limit(error):
        return InputError(
            f"{error.filename}: the path may be past Windows' limit of 260 characters. Use a folder nearer the top "
            "of the drive, or turn on long paths in Windows' settings."
        )
    if error.errno == errno.ENAMETOOLONG:
        name = str(error.filename2 or error.filename)
        return InputError(f"{name[:60]}...{name[-30:]}: the name is too long. Most disks take 255 bytes. Shorten it.")
    if isinstance(error, _PATH_ERRORS) or error.errno in (errno.EROFS, errno.ELOOP):
        return InputError(f"{error.filename}: {error.strerror}. Check that path and its permissions.")
    return None
