"""What the loop remembers about its own progress: metrics since the last line, and the guards' state."""

from collections.abc import Sequence
from typing import Any

from auricle.training.guards import Guard
from auricle.training.parallel.ranks import Ranks
from auricle.training.statistics import Totals


class Monitor:
    """Checkpointed, so that a resumed run logs the same losses and its guards lose no patience."""

    def __init__(self, ranks: Ranks, guards: Sequence[Guard]) -> None:
        self.ranks = ranks
        self.guards = guards
        self.on_device = Totals()  # this rank's, since the last `collect`
        self.window = Totals()  # all ranks', since the last line of metrics
        self.collected_step = 0
        self.healthy = True
        self.validated_step = -1
        self.valid: dict[str, float] | None = None
        self.skipped_in_a_row = 0

    def collect(self, step: int, observe: bool = True) -> None:
        """Fetch the statistics from the devices, and let the guards see them."""
        fresh = self.on_device.collect(self.ranks)
        self.window.merge(fresh.sums)
        first_step = self.collected_step + 1
        self.collected_step = step
        if "loss" in (metrics := fresh.means()):
            self.healthy = self.is_healthy(metrics)
            for guard in self.guards if observe else ():
                guard.observe(first_step, step, metrics)

    def is_healthy(self, metrics: dict[str, float]) -> bool:
        return all(guard.is_healthy(metrics) for guard in self.guards)

    def take_window(self) -> dict[str, float]:
        means = self.window.means()
        self.window = Totals()
        return means

    def time_update(self, size: float, unit: str, seconds: float, waited: float) -> None:
        if self.ranks.is_main:
            self.on_device.add(f"{unit}_per_second", size, seconds)
        self.on_device.add("data_wait_share", waited, seconds)

    def state_dict(self) -> dict[str, object]:
        return {
            "window": self.window.sums,
            "wrong_since": [guard.wrong_since for guard in self.guards],
            **{name: getattr(self, name) for name in _REMEMBERED},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.window.sums = state["window"]
        for guard, step in zip(self.guards, state["wrong_since"], strict=False):
            guard.wrong_since = step
        for name in _REMEMBERED:
            setattr(self, name, state[name])


_REMEMBERED = ("collected_step", "healthy", "validated_step", "valid", "skipped_in_a_row")
