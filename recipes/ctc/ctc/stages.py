"""How long a run is, and with `head_blocks` its two stages: the head alone, and then with the encoder's top layers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

_TOP_SHARE_ON_A_GPU = 0.4
_FEWEST_STEPS = 500


def top_share(hparams: Mapping[str, Any]) -> float:
    """The share of a new run's updates that also tune the top layers."""
    if not hparams["head_blocks"] or len(hparams["head_layers"]) < 2:
        return 0.0
    if hparams["top_share"] != "auto":
        return hparams["top_share"]
    return _TOP_SHARE_ON_A_GPU if hparams["ranks"].device.type == "cuda" else 0.0


def steps_for(hparams: Mapping[str, Any], hours: float) -> int:
    """Four times the labels get twice the updates. Those for the top layers come on top."""
    steps = max(_FEWEST_STEPS, hparams["steps_for_an_hour"] * hours**0.5) / (1 - top_share(hparams))
    return int(round(steps, -1))


def rate_in_stages(schedule: Any, head_steps: int, step: int) -> float:
    """Each stage rises and decays by itself, so the head is finished before validation judges the tuning."""
    if step <= head_steps:
        return replace(schedule, steps=head_steps)(step)
    return replace(schedule, steps=schedule.steps - head_steps, peak=schedule.peak / 4)(step - head_steps)
