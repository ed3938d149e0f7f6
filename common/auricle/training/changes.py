"""Comparing a restart's settings with those the run began with."""

import logging
from collections.abc import Collection, Mapping
from typing import Any

from auricle.errors import InputError
from auricle.hparams.document import LIBRARY_DEFAULTS
from auricle.hparams.settings import Settings
from auricle.training.run_folder import RunFolder

log = logging.getLogger(__name__)

#: These leave the weights as they would have been. Tables are compared by content, not by path.
FREE_KEYS = frozenset(
    "mode output_folder data_folder train_csv valid_csv test_csv accept_changes recheck_data verify_audio "
    "max_minutes num_workers timeout_minutes log_every valid_every max_eval_batches checkpoint_every "
    "checkpoint_minutes keep_checkpoints milestone_every checkpoint best_metric best_is tensorboard wandb_project "
    "wandb_entity wandb_name max_nonfinite_updates max_failed_share guards ranks checkpointer "
    "profile_steps check_micro_batches watch_export watch_test watch_poll_seconds watch_timeout_minutes "
    "device precision num_threads".split()  # these three are compared once `auto` is resolved
)
_ARITHMETIC = "The schedule and the data order stay as they were, but bit identity with an unbroken run ends."


def compare_settings(
    before: Mapping[str, Any], now: Mapping[str, Any], free_keys: Collection[str], schedule_steps: int
) -> tuple[list[str], list[str]]:
    """The differences that need the user's consent, and those that are accepted, each with its effect."""
    refused, accepted = [], []
    for key in now:
        if key in FREE_KEYS or key in free_keys or key not in before or before[key] == now[key]:
            continue
        change = f"{key}: {before[key]} -> {now[key]}"
        if key in ("compile", "gradient_checkpointing"):
            accepted.append(f"{change}. {_ARITHMETIC}")
        elif key in ("max_steps", "max_epochs") and _is_larger(now[key], before[key]):
            accepted.append(
                f"{change}. The data order carries on. The schedules keep their length of {schedule_steps} steps and "
                "then stay at their last values; to stretch them, add --schedule_steps=N --accept_changes=True."
            )
        elif key in ("micro_batch_seconds", "micro_batch_size") and _is_larger(before[key], now[key]):
            accepted.append(
                f"{change}. The schedule stays as it was. The data order is regrouped and goes on from the same share "
                "of this epoch, so some clips come twice or not at all in it. Bit identity with an unbroken run ends."
                + (" With fixed_accumulation, the updates shrink too." if now.get("fixed_accumulation") else "")
            )
        else:
            refused.append(change)
    return refused, accepted


def take_model_settings(run: RunFolder, settings: Settings, exempt: Collection[str]) -> None:
    """Make `settings` build the run's own model: its weights may well load into one that computes something else."""
    before, now = run.record().get("settings", {}), settings.fingerprint()
    differing = [
        key
        for key, option in settings.options.items()
        if (option.declared_in != LIBRARY_DEFAULTS or key in ("init_from", "ema_decay"))
        and key not in (*exempt, "batch_size", "micro_batch_size")
        and before.get(key, now[key]) != now[key]
    ]
    typed = "".join(f"\n  {key}: {before[key]} -> {now[key]}" for key in differing if key in settings.overridden)
    if typed and not settings.values()["accept_changes"]:
        raise InputError(
            f"{run.path} holds a model that was trained with other settings:{typed}\nLeave those options out, choose "
            "another output_folder to score another model, or use them anyway by adding --accept_changes=True."
        )
    if taken := [key for key in differing if key not in settings.overridden]:
        stored = Settings(run.path / "hyperparams.yaml", settings.recipe_folder)
        settings.options |= {key: stored.options[key] for key in taken}
        log.info("Taken from the run's own settings: %s.", ", ".join(taken))


def compare_hardware(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    changes = [f"{key}: {before[key]} -> {now[key]}" for key in now if before.get(key, now[key]) != now[key]]
    return [f"{', '.join(changes)}. {_ARITHMETIC}"] if changes else []


def _is_larger(limit: Any, other: Any) -> bool:
    return limit is None or (isinstance(limit, int | float) and isinstance(other, int | float) and limit > other)
