"""Work in a process of its own, where a crash, a hang or a spoilt GPU context harms nothing else."""

import importlib
import multiprocessing
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import torch

from auricle import systems

_SLOW_IMPORTS = ("torch._dynamo", "pandas", "transformers.models.wav2vec2.modeling_wav2vec2")


def can_fork() -> bool:
    """CUDA does not survive a fork, and any import may have started it. Nor do threads: do not compute beforehand."""
    return systems.CAN_FORK and torch.cuda.device_count() == 0


class Child:
    """Runs `work(connection)`. The other end of that is `self.connection`, which raises EOFError once it is gone."""

    def __init__(self, work: Callable[[Connection], None]) -> None:
        if can_fork():
            _import_once_for_all()
        context: Any = systems.forking() if can_fork() else multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_begin, args=(work, theirs))
        self.process.start()
        theirs.close()

    def close(self) -> None:
        """End it, with whatever it started."""
        if self.process.pid is not None:
            systems.kill_process_group(self.process.pid)
        self.process.kill()  # it may not lead a group yet
        self.process.join(timeout=10)  # one that is stuck in a driver cannot be killed
        self.connection.close()

    def cause_of_death(self) -> str:
        self.process.join(timeout=5)
        return f"its process {systems.describe_exit(self.process.exitcode or 0)}"


def _import_once_for_all() -> None:
    for name in _SLOW_IMPORTS:
        with suppress(Exception):  # the child that needs it reports it
            importlib.import_module(name)


def _begin(work: Callable[[Connection], None], connection: Connection) -> None:
    systems.lead_process_group()
    systems.die_with_parent()
    multiprocessing.set_start_method(None, force=True)  # loaders start as in a real run, however this one did
    work(connection)
