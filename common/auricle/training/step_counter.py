"""Where a run stands. Schedules, randomness and the data order all follow from this."""

from dataclasses import dataclass, field

from auricle.data.plan import Cursor


@dataclass
class StepCounter:
    """Counts optimizer updates, never micro-batches, and holds the place in the data."""

    max_steps: int
    max_epochs: int | None = None
    step: int = field(default=0, init=False)
    cursor: Cursor = field(default=Cursor(), init=False)
    epoch_length: int = field(default=0, init=False)  # in micro-batches

    @property
    def finished(self) -> bool:
        return self.step >= self.max_steps or (self.max_epochs is not None and self.cursor.epoch >= self.max_epochs)

    @property
    def epochs(self) -> float:
        return self.cursor.epoch + self.cursor.position / max(self.epoch_length, 1)

    def set_epoch_length(self, length: int) -> None:
        """If the epoch was regrouped since the last start, go on from the same share of it."""
        if self.epoch_length:
            self.cursor = self.cursor._replace(position=self.cursor.position * length // self.epoch_length)
        self.epoch_length = length

    def state_dict(self) -> dict[str, int]:
        return {"step": self.step, **self.cursor._asdict(), "epoch_length": self.epoch_length}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.step = state["step"]
        self.epoch_length = state["epoch_length"]
        self.cursor = Cursor(state["epoch"], state["position"])
