"""What a detector finds in held-out audio, in an ecologist's terms, and whether that is more than luck."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np
from scipy.stats import rankdata

from auricle.data import derive_rng
from auricle.reporting import Verdict

from .metrics import Scored

_SHUFFLES = 500
_MOST_CLIPS = 2000
_MOST_CLASSES = 100
_LUCK = 0.02  # a ranking that shuffled labels match more often than this proves nothing
_GOOD_ROC_AUC = 0.9


def findings(scored: Scored, seconds: float) -> dict[str, float]:
    """At a confidence of one half, which no held-out clip has chosen. A call is a class that a clip holds."""
    is_found = (scored.logits >= 0) & scored.annotated
    false_alarms = int((is_found & ~scored.present).sum())
    return {
        "calls": int((scored.present & scored.annotated).sum()),
        "calls_found": int((is_found & scored.present).sum()),
        "false_alarms": false_alarms,
        "false_alarms_per_hour": false_alarms * 3600 / seconds,
        "minutes": seconds / 60,
        "chance": chance_of(scored),
    }


def chance_of(scored: Scored) -> float:
    """How often labels that are dealt to the clips at random are ranked as well: a permutation test."""
    rng = derive_rng("chance")
    clips = rng.permutation(len(scored.logits))[:_MOST_CLIPS]
    classes = np.argsort(-scored.present[clips].sum(0), kind="stable")[:_MOST_CLASSES]
    logits, present, annotated = (part[np.ix_(clips, classes)] for part in scored)
    ranks = rankdata(logits, axis=0)
    positive = present & annotated
    negative = ~present & annotated
    contrast = positive / positive.sum(0).clip(1) - negative / negative.sum(0).clip(1)
    contrast *= positive.any(0) & negative.any(0)
    shuffled = np.array([np.vdot(ranks, rng.permutation(contrast)) for _ in range(_SHUFFLES)])
    return float((1 + (shuffled >= np.vdot(ranks, contrast) - 1e-9).sum()) / (1 + _SHUFFLES))


def judge_detector(usual: Verdict, valid: list[dict[str, Any]], hparams: Any) -> Verdict:
    """By the validation of the checkpoint that is exported. A flat score says nothing: it may be perfect, or chance."""
    lines = [line for line in valid if "label_calls" in line]
    if not lines:
        return usual
    ranked = [line for line in lines if line.get(hparams.best_metric) is not None]
    best = max if hparams.best_is == "highest" else min
    is_best_kept = hparams.checkpoint == "best" and ranked
    found = _describe(best(ranked, key=itemgetter(hparams.best_metric)) if is_best_kept else lines[-1])
    if usual.word == "overfitting" or (usual.word != "unmeasured" and not hparams.embedder):
        return Verdict(found.word, f"{found.reason} {usual.reason}")
    return found


def _describe(line: Mapping[str, Any]) -> Verdict:
    finds = f"finds {line['label_calls_found']:,.0f} of {line['label_calls']:,.0f} calls"
    alarms = f"{line['label_false_alarms_per_hour']:,.0f} false alarms an hour"
    basis = (
        f"That is in {line['label_minutes']:,.1f} minutes of validation clips, at step {line['step']:,} and a "
        f"confidence of 0.5, with {line['label_false_alarms']:,.0f} false alarms in all. A class that a clip holds "
        "counts as one call."
    )
    if line["label_chance"] <= _LUCK:
        return Verdict(f"{finds}, with {alarms}", f"{basis} A season may differ: check it with review.py.")
    if line.get("label_roc_auc") is None or line["label_roc_auc"] >= _GOOD_ROC_AUC:
        return Verdict("too few to judge", f"It {finds}, with {alarms}, but that may be luck. Label more clips.")
    return Verdict(
        "no better than chance",
        f"Labels dealt at random score as well {line['label_chance']:.0%} of the time. It {finds}, with {alarms}. "
        "Listen to the errors below, check the labels, and label more.",
    )
