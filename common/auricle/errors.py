"""The ways a run ends early. Each is shown as one message, without a traceback, and has an exit status."""

import importlib
from types import ModuleType


class RunEnded(Exception):
    exit_status = 1
    status = "failed"


class InputError(RunEnded):
    """The user's input is wrong. The message names the file, row or option, and the cure."""

    exit_status = 2


class AudioError(InputError):
    """One recording cannot be used. `reason` is one of a few short phrases, so that they can be counted."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"


class GuardError(RunEnded):
    """Going on would waste the run or harm it."""

    exit_status = 3


class NoModel(GuardError):
    """The run is over and has its results, but its model was not good enough to export."""

    status = "finished"


class Interrupted(RunEnded):
    """The run stopped early, and the same command will carry on."""

    exit_status = 75
    status = "interrupted"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{module} cannot be imported ({error}). Install Auricle's '{extra}' extra: "
            f"run `pip install '.[{extra}]'` in its checkout, or add [{extra}] to what you installed it from."
        ) from error
