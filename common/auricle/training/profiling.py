"""A profiler trace of a chosen range of updates."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch

from auricle.errors import InputError

log = logging.getLogger(__name__)

MAX_STEPS = 100  # a trace is held in memory


class Profiler:
    """Each rank writes its own trace, for https://ui.perfetto.dev or chrome://tracing."""

    def __init__(self, steps: Sequence[int], folder: Path, rank: int) -> None:
        is_range = len(steps) == 2 and all(type(step) is int for step in steps)
        if steps and not (is_range and 1 <= steps[0] <= steps[1] < steps[0] + MAX_STEPS):
            raise InputError(f"profile_steps must be a first and a last step, such as [10, 12]: {MAX_STEPS} at most.")
        self.steps = range(steps[0], steps[1] + 1) if steps else range(0)
        self.folder = folder
        self.rank = rank
        self._running: torch.profiler.profile | None = None

    @contextmanager
    def watching(self, step: int) -> Iterator[None]:
        if step not in self.steps:
            yield
            return
        if self._running is None:
            self._running = torch.profiler.profile(record_shapes=True)
            self._first = step
            self._running.start()
        self._last = step
        with torch.profiler.record_function(f"update {step}"):
            yield
        if step == self.steps[-1]:
            self.close()

    def close(self) -> None:
        """Also for a run that ends inside the range."""
        if self._running is not None:
            running = self._running
            self._running = None
            running.stop()
            self.folder.mkdir(exist_ok=True)
            stem = f"steps{self._first}-{self._last}_rank{self.rank}"
            names = (f"{stem}{f'-{number}' * (number > 1)}.json" for number in itertools.count(1))
            path = next(self.folder / name for name in names if not (self.folder / name).exists())
            running.export_chrome_trace(str(path))
            log.info("The profiler's trace is in %s.", path)
