"""Which changes of settings a restart may bring, and what each does to the run."""

from collections.abc import Collection, Mapping

from auricle.config.keys import library_keys
from auricle.config.nodes import references
from auricle.run.stored_settings import StoredSettings

_ARITHMETIC = "The schedule and the data order stay as they were, but bit identity with an unbroken run ends."


def compare_settings(begun: StoredSettings, free_keys: Collection[str]) -> tuple[list[str], list[str]]:
    """The differences that need the user's consent, and those that are accepted, each with its effect."""
    options = begun.settings.plain
    refused = []
    accepted = []
    for key, (then, now) in begun.differences().items():
        change = f"{key}: {then} -> {now}"
        if key in library_keys().free or key in free_keys:
            continue
        if key in ("compile", "gradient_checkpointing"):
            accepted.append(f"{change}. {_ARITHMETIC}")
        elif key in ("max_steps", "max_epochs") and _is_larger(now, then):
            accepted.append(
                f"{change}. The data order carries on. The schedules keep their length of {options.schedule_steps} "
                "steps and then stay at their last values; to stretch them, add --schedule_steps=N "
                "--accept_changes=True."
            )
        elif key in ("micro_batch_seconds", "micro_batch_size") and _is_larger(then, now):
            accepted.append(
                f"{change}. The schedule stays as it was. The data order is regrouped and goes on from the same share "
                "of this epoch, so some clips come twice or not at all in it. Bit identity with an unbroken run ends."
                + (" With fixed_accumulation, the updates shrink too." if options.fixed_accumulation else "")
            )
        else:
            refused.append(change)

    # A new key that an object takes was compared above, as part of that object.
    passed_on = {name for option in begun.settings.options.values() for name in references(option.node)}
    written = begun.settings.fingerprint()
    for key in begun.new_keys():
        if key not in free_keys:
            (accepted if key in passed_on else refused).append(f"{key}: not there when the run began -> {written[key]}")
    return refused, accepted


def compare_hardware(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    changes = [f"{key}: {before[key]} -> {now[key]}" for key in now if before.get(key, now[key]) != now[key]]
    return [f"{', '.join(changes)}. {_ARITHMETIC}"] if changes else []


def _is_larger(limit: object, other: object) -> bool:
    return limit is None or (isinstance(limit, int | float) and isinstance(other, int | float) and limit > other)
