"""Requests to stop: SIGTERM, SIGUSR1, SIGHUP, Ctrl-C, Ctrl-Break and `max_minutes`."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from auricle.errors import Interrupted
from auricle.systems import wanted_stop_signals


class StopRequest:
    """A signal only sets a flag here. The loop looks at it between micro-batches, where stopping is safe."""

    def __init__(self, max_minutes: float | None = None) -> None:
        self.max_minutes = max_minutes
        self.seconds_to_save = 0.0  # kept free before the deadline
        self._started = time.monotonic()
        self._signal: str | None = None
        self._raise_at_once = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Only the main thread can."""
        numbers = wanted_stop_signals() if threading.current_thread() is threading.main_thread() else []
        before = {number: signal.signal(number, self._on_signal) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def request(self, reason: str) -> None:
        self._signal = self._signal or reason

    @property
    def reason(self) -> str | None:
        spent = time.monotonic() - self._started + self.seconds_to_save
        out_of_time = self.max_minutes is not None and spent >= 60 * self.max_minutes
        return self._signal or (f"max_minutes={self.max_minutes:g}" if out_of_time else None)

    def check(self) -> None:
        """Raise if a stop was asked for. For long work that the main rank does alone, in `summarise`."""
        if reason := self.reason:
            raise interruption(reason)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """For work that has nothing to save, such as a scan: a signal ends it on the spot."""
        self._raise_at_once = True
        try:
            self._interrupt()
            yield
        finally:
            self._raise_at_once = False

    def _on_signal(self, number: int, _: object) -> None:
        self._signal = signal.Signals(number).name
        self._interrupt()

    def _interrupt(self) -> None:
        if self._signal and self._raise_at_once:
            self._raise_at_once = False
            raise interruption(self._signal)


def interruption(reason: str) -> Interrupted:
    return Interrupted(f"Stopped early by {reason}. Run the same command to carry on.")
