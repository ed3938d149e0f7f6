"""How a run is going, in a word and a sentence."""

from collections.abc import Mapping
from statistics import fmean, pstdev
from typing import Any, NamedTuple

Lines = list[dict[str, Any]]  # of metrics.jsonl
_MOST_WAITING = 0.3


class Verdict(NamedTuple):
    word: str
    reason: str


def judge(train: Lines, valid: Lines, alarms: Mapping[str, str], best_metric: str, best_is: str) -> Verdict:
    """The gravest that applies. `alarms` are what the guards hold wrong just now, by their word."""
    losses = [line["loss"] for line in train if line.get("loss") is not None]
    if train and train[-1].get("loss") is None:
        return Verdict("collapsed", "The last updates were all skipped, as their loss or gradient was not finite.")
    for word in ("collapsed", "stalled"):
        if word in alarms:
            return Verdict(word, alarms[word])
    waiting = fmean(line.get("data_wait_share") or 0.0 for line in train[-5:]) if train else 0.0
    if len(losses) < 3:
        found = Verdict("starting", "It takes three lines of training metrics to tell.")
    else:
        third = len(losses) // 3
        found = _overfitting(valid, losses, best_metric, best_is) or _progress(losses[:third], losses[-third:])
    if waiting > _MOST_WAITING and found.word in ("starting", "learning"):
        return Verdict(
            "waiting for data", f"{waiting:.0%} of the time goes to waiting for examples. Raise num_workers."
        )
    return found


def _overfitting(valid: Lines, losses: list[float], metric: str, best_is: str) -> Verdict | None:
    """Both the validation loss and the metric that matters must be past their best: a loss often rises alone."""
    scored = [line for line in valid if line.get("loss") is not None and line.get(metric) is not None]
    if len(scored) < 3 or losses[-1] >= losses[len(losses) // 2]:
        return None
    lowest = min(scored, key=lambda line: line["loss"])
    best = (max if best_is == "highest" else min)(line[metric] for line in scored)
    if all(line["loss"] > lowest["loss"] + 0.05 * abs(lowest["loss"]) and line[metric] != best for line in scored[-2:]):
        return Verdict(
            "overfitting",
            f"The training loss still falls, but the validation loss has risen from {lowest['loss']:.4g} at step "
            f"{lowest['step']:,} to {scored[-1]['loss']:.4g}. Use checkpoint=best, more data or more regularisation.",
        )
    return None


def _progress(early: list[float], late: list[float]) -> Verdict:
    before, now = fmean(early), fmean(late)
    if before - now > max(0.01 * abs(before), 2 * pstdev(late) / len(late) ** 0.5):
        return Verdict(
            "learning", f"The training loss fell from {before:.4g} in the run's first third to {now:.4g} in its last."
        )
    return Verdict(
        "stalled",
        f"The training loss was {before:.4g} in the run's first third, and {now:.4g} in its last. Try another lr.",
    )
