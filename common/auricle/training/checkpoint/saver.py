"""Saving while training goes on. The loop waits only for a copy of the state in the host's memory."""

import threading
import time
from collections.abc import Callable

from auricle.devices import wait_for
from auricle.errors import RunEnded
from auricle.training.checkpoint.checkpointer import Checkpointer
from auricle.training.parallel.ranks import Ranks

THREAD_NAME = "checkpoint"
_PATIENCE_AFTER_A_FAULT = 60.0  # seconds


class Saver:
    """One save at a time. All ranks call `save` and `wait` together, and all hear of a failure."""

    def __init__(self, checkpointer: Checkpointer, ranks: Ranks, is_sharded: bool, in_background: bool) -> None:
        self.checkpointer = checkpointer
        self.ranks = ranks
        self.in_background = in_background
        self._writers = ranks.for_another_thread() if is_sharded else None
        self.seconds = 0.0  # that the last save took, from its start to its end
        self._thread: threading.Thread | None = None
        self._error: BaseException | None = None

    @property
    def has_ended(self) -> bool:
        """On this rank."""
        return self._thread is None or not self._thread.is_alive()

    def save(self, step: int, healthy: bool, valid: dict[str, float] | None, afterwards: Callable[[], object]) -> None:
        """`afterwards` runs on the main rank, once the checkpoint is in place."""
        self.wait()
        started = time.monotonic()
        frozen = self._freeze()

        def write() -> None:
            try:
                if self._writers:
                    frozen.write_shards(step, self._writers)
                if self.ranks.is_main:
                    frozen.save(step, healthy, valid)
                    afterwards()
            except BaseException as error:
                self._error = error
            self.seconds = time.monotonic() - started

        self._thread = threading.Thread(target=write, name=THREAD_NAME, daemon=True)
        self._thread.start()
        if not self.in_background:
            self.wait()

    def _freeze(self) -> Checkpointer:
        copies = self.in_background or self._writers is not None
        frozen = self.checkpointer.frozen(copies) if self.ranks.is_main or self._writers else self.checkpointer
        self.ranks.on_main(frozen.freeze_own_formats)
        wait_for(self.ranks.device)
        return frozen

    def wait(self) -> None:
        if self._thread is None:
            return
        self._thread.join()
        error = self._error
        self._thread = None
        self._error = None
        if error is not None and not isinstance(error, RunEnded | OSError):
            raise error  # a bug, or a rank that has gone
        if failure := next(filter(None, self.ranks.gather(error)), None):
            raise failure

    def wait_alone(self) -> None:
        """After a fault, of which the other ranks may know nothing. A sharded save may wait for one that hangs."""
        if self._thread is not None:
            self._thread.join(_PATIENCE_AFTER_A_FAULT if self._writers else None)
