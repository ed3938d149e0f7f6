"""Work that follows each update, with a state that checkpoints keep."""

from typing import Any


class UpdateHook:
    """Subclass it, and hand one to `StepBrain.add_update_hook`. It runs on every rank."""

    def restart(self) -> None:
        """Called before the first update, once the weights are loaded, unless a checkpoint gave this hook its state."""

    def after_update(self, step: int) -> None:
        """Called once that update has changed the weights, before it is validated or saved. Skipped ones are not."""

    def state_dict(self) -> dict[str, Any]:
        """The tensors and plain values that a checkpoint must hold."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Called on a restart, after the modules have their weights."""
