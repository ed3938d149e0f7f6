"""Helper processes, for the loader and the scan. They are forked where that is safe, and spawned elsewhere."""

import multiprocessing
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.context import BaseContext, SpawnContext, SpawnProcess
from types import ModuleType
from typing import TypeVar

from auricle import systems
from auricle.errors import Interrupted

MOST_SPAWNED = 4  # each imports torch anew, which takes seconds and some hundred MB
_SECONDS_TO_SPAWN = 5.0

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class _WithoutScript(SpawnProcess):
    """Python would run the user's script again in it, and so train again, unless that has a `__main__` guard."""

    def start(self) -> None:
        script = sys.modules["__main__"]
        sys.modules["__main__"] = ModuleType("__main__")
        try:
            super().start()
        finally:
            sys.modules["__main__"] = script


class _Spawning(SpawnContext):
    Process = _WithoutScript


def helper_context() -> BaseContext:
    return systems.forking() if systems.CAN_FORK else _Spawning()


def become_helper(*_: object) -> None:
    """Start of a loader or scanner process. It leaves stop signals to its parent, and never outlives it."""
    for number in systems.STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    systems.die_with_parent()


class HelperPool(ProcessPoolExecutor):
    """Its tasks must be functions of a module that can be imported. Processes start with the first task."""

    def __init__(self, workers: int, start: Callable[[], None]) -> None:
        super().__init__(workers if systems.CAN_FORK else min(workers, MOST_SPAWNED), helper_context(), start)
        self._seconds_alone = 0.0 if systems.CAN_FORK else _SECONDS_TO_SPAWN

    def share_out(
        self,
        work: Callable[[Item], Answer],
        items: Sequence[Item],
        at_once: int,
        work_here: Callable[[Item], Answer] | None = None,
    ) -> Iterator[Answer]:
        """Like `map`. Where helpers are slow to start, this process begins, and a small job never needs them."""
        done = 0
        while done < len(items) and self._seconds_alone > 0:
            started = time.monotonic()
            answer = (work_here or work)(items[done])
            self._seconds_alone -= time.monotonic() - started
            done += 1
            yield answer
        yield from self.map(work, items[done:], chunksize=at_once)


@contextmanager
def helper_pool(workers: int, start: Callable[[], None] = become_helper) -> Iterator[HelperPool]:
    others = set(multiprocessing.active_children())
    pool = HelperPool(workers, start)
    try:
        yield pool
    except BrokenProcessPool:
        raise Interrupted(
            "A process of the scan was killed, perhaps for want of memory. Run the same command to carry on."
        ) from None
    except BaseException:
        for process in set(multiprocessing.active_children()) - others:
            process.kill()  # a stop signal must not wait for a ten-hour file to be decoded
        raise
    finally:
        pool.shutdown(cancel_futures=True)
