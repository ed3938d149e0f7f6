"""How a run is going, in a word and a sentence. Only held-out results can earn it a good word."""

from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any, NamedTuple

Lines = list[dict[str, Any]]  # of metrics.jsonl
_MOST_WAITING = 0.3
_LEAST_GAIN = 0.005  # of a held-out score, as a share of it
_PROBE_NOISE = 0.02  # a smaller change of a probe's error rate is not believed


class Verdict(NamedTuple):
    """What a report leads with: a word such as "learning", and the reason for it."""

    word: str
    reason: str


class Finding(Verdict):
    """A verdict that states a result, as of a run that takes seconds. No advice on speed is added to it."""


Amend = Callable[[Verdict, Lines], Verdict]


def judge(
    train: Lines, valid: Lines, alarms: Mapping[str, str], best_metric: str, best_is: str, amend: Amend | None = None
) -> Verdict:
    """The gravest that applies. `alarms` are what the guards hold wrong just now, by their word."""
    if train and train[-1].get("loss") is None:
        return Verdict("collapsed", "The last updates were all skipped, as their loss or gradient was not finite.")
    for word in ("collapsed", "stalled"):
        if word in alarms:
            return Verdict(word, alarms[word])
    found = _diverging(train) or _overfitting(train, valid, best_metric, best_is)
    found = found or _progress(valid, best_metric, best_is)
    found = amend(found, valid) if amend else found
    waiting = fmean(line.get("data_wait_share") or 0.0 for line in train[-5:]) if train else 0.0
    if waiting <= _MOST_WAITING or isinstance(found, Finding):
        return found
    word = "waiting for data" if found.word in ("unmeasured", "learning", "helping") else found.word
    return Verdict(word, f"{found.reason} {waiting:.0%} of the time goes to waiting for examples. Raise num_workers.")


def judge_probe(usual: Verdict, valid: Lines, start: str) -> Verdict:
    """For pre-training, whose loss can fall while the model gets no more useful. `start` names the model at step 0.

    It helps only if the probe beats both that model's and a recogniser from scratch, as any training beats none.
    """
    is_going_wrong = usual.word in ("stalled", "overfitting")
    probed = [line for line in valid if line.get("probe_cer_at_start") is not None]
    if not probed:
        advice = (
            "Whether the model is of any use is unmeasured: a lower pre-training loss does not show that. To measure "
            "it, add --probe_folder with ten minutes or more of transcribed audio, or fine-tune with and without it."
        )
        return Verdict(usual.word if is_going_wrong else "unmeasured", f"{usual.reason} {advice}")
    now = probed[-1]["probe_cer"]
    before = probed[-1]["probe_cer_at_start"]
    step = probed[-1]["step"]
    scratch = probed[-1].get("probe_cer_from_scratch")  # stored runs may lack it
    rival = "" if scratch is None else f" A small recogniser from scratch, with the same labels, has {scratch:.3f}."
    if step == 0:
        return Verdict("unmeasured", f"The probe starts at a character error rate of {before:.3f} on {start}.{rival}")
    found = f"On held-out clips, the probe's character error rate is {now:.3f}, against {before:.3f} for {start}."
    found += rival
    to_beat = before if scratch is None else min(before, scratch)
    if now > to_beat - _PROBE_NOISE:
        word = "harming" if now > before + _PROBE_NOISE else "not helping"
        return Verdict(
            word, f"{found} Try more updates, a lower lr or another probe_layer. Do not count on this model yet."
        )
    return Verdict("helping", f"{found} {usual.reason}" if is_going_wrong else found)


def _diverging(train: Lines) -> Verdict | None:
    """A training loss proves nothing when it falls, but it does when it shoots up."""
    losses = [line["loss"] for line in train if line.get("loss") is not None]
    if len(losses) < 3:
        return None
    third = len(losses) // 3
    lowest = min(fmean(part) for part in (losses[:third], losses[third:-third], losses[-third:]))
    if (latest := fmean(losses[-2:])) > lowest + 0.5 * abs(lowest):
        return Verdict("stalled", f"The training loss has risen from {lowest:.4g} to {latest:.4g}. Lower lr.")
    return None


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


def _progress(valid: Lines, metric: str, best_is: str) -> Verdict:
    """The last third of the validations against those before, as a run's first gains say nothing about the present."""
    scored = [line for line in valid if line.get(metric) is not None]
    if not scored:
        return Verdict("unmeasured", "Nothing has been validated, and a training loss does not show what was learnt.")
    if len(scored) == 1:
        found = f"The validation {metric} is {scored[0][metric]:.4g} at step {scored[0]['step']:,}."
        return Verdict("unmeasured", f"{found} It takes a second validation to see a trend.")
    sign = -1 if best_is == "highest" else 1
    cut = len(scored) - max(1, len(scored) // 3)
    earlier, recent = (min(part, key=lambda line: sign * line[metric]) for part in (scored[:cut], scored[cut:]))
    found = (
        f"The validation {metric} went from {earlier[metric]:.4g} at step {earlier['step']:,} "
        f"to {recent[metric]:.4g} at step {recent['step']:,}."
    )
    if sign * (earlier[metric] - recent[metric]) > _LEAST_GAIN * abs(earlier[metric]):
        return Verdict("learning", found)
    return Verdict("stalled", f"{found} If that is good, it has learnt what it can. If not, try another lr.")
