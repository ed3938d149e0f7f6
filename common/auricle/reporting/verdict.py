"""How a run is going, in a word and a sentence."""

from collections.abc import Mapping
from statistics import fmean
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
        found = _overfitting(train, valid, best_metric, best_is) or _progress(losses, valid)
    if waiting > _MOST_WAITING and found.word in ("starting", "learning"):
        return Verdict(
            "waiting for data", f"{waiting:.0%} of the time goes to waiting for examples. Raise num_workers."
        )
    return found


def _overfitting(train: Lines, valid: Lines, metric: str, best_is: str) -> Verdict | None:
    """Both the validation loss and the metric that matters must be past their best: a loss often rises alone."""
    scored = [line for line in valid if line.get("loss") is not None and line.get(metric) is not None]
    if len(scored) < 3:
        return None
    lowest = min(scored, key=lambda line: line["loss"])
    best = (max if best_is == "highest" else min)(line[metric] for line in scored)
    then = [line["loss"] for line in train if line["step"] <= lowest["step"] and line["loss"] is not None][-3:]
    if then and fmean(line["loss"] or 0.0 for line in train[-3:]) > 1.05 * fmean(then):
        return None  # it is getting worse on both
    if all(line["loss"] > lowest["loss"] + 0.05 * abs(lowest["loss"]) and line[metric] != best for line in scored[-2:]):
        return Verdict(
            "overfitting",
            f"The training loss stays low, but the validation loss has risen from {lowest['loss']:.4g} at step "
            f"{lowest['step']:,} to {scored[-1]['loss']:.4g}. Use checkpoint=best, more data or more regularisation.",
        )
    return None


def _progress(losses: list[float], valid: Lines) -> Verdict:
    """By thirds of the run, as the drop of its first steps says nothing about the present."""
    third = len(losses) // 3
    first, middle, last = (fmean(part) for part in (losses[:third], losses[third:-third], losses[-third:]))
    latest, lowest = fmean(losses[-2:]), min(first, middle, last)
    if latest > lowest + 0.5 * abs(lowest):
        return Verdict("stalled", f"The training loss has risen from {lowest:.4g} to {latest:.4g}. Lower lr.")
    scores = [line["loss"] for line in valid if line.get("loss") is not None]
    validation_gains = len(scores) > 1 and scores[-1] < min(scores[:-1]) - 0.01 * abs(scores[-1])
    if validation_gains or last < min(first, middle) - 0.005 * abs(last):
        return Verdict(
            "learning", f"Over the run's three thirds, the training loss was {first:.4g}, {middle:.4g} and {last:.4g}."
        )
    return Verdict(
        "stalled",
        f"The training loss has stopped falling: over the run's three thirds it was {first:.4g}, {middle:.4g} and "
        f"{last:.4g}. If the scores are good, it has learnt what it can. If not, try another lr.",
    )
