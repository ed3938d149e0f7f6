"""Ranking metrics over a whole set. Entries that are not annotated are left out, and ties favour nobody."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import average_precision_score, label_ranking_average_precision_score, roc_auc_score

_Z = 1.96  # for 95%


class Scored(NamedTuple):
    """Each is [clips, classes], or one clip's row of that."""

    logits: np.ndarray
    present: np.ndarray
    annotated: np.ndarray


class ClassScores(NamedTuple):
    positives: int
    negatives: int
    average_precision: float
    roc_auc: float
    roc_auc_variance: float  # over the positives, of the share of negatives ranked below each


def rank(logits: np.ndarray, present: np.ndarray, annotated: np.ndarray) -> ClassScores:
    """Of one vector. What its positives or negatives cannot define is NaN."""
    truth = present[annotated]
    ranks = rankdata(logits[annotated])  # scikit-learn refuses an infinite logit
    positives = int(truth.sum())
    negatives = len(truth) - positives
    precision = average_precision_score(truth, ranks) if positives else np.nan
    if not positives or not negatives:
        return ClassScores(positives, negatives, float(precision), np.nan, np.nan)
    beaten = (ranks[truth] - rankdata(ranks[truth])) / negatives
    return ClassScores(positives, negatives, float(precision), float(roc_auc_score(truth, ranks)), float(beaten.var()))


def score_head(scored: Scored) -> tuple[dict[str, float], list[ClassScores]]:
    """A head's metrics, and the scores of each of its classes."""
    per_class = [rank(*column) for column in zip(*(part.T for part in scored), strict=True)]
    logits, present, annotated = (part[has_a_choice(scored)] for part in scored)
    on_top = annotated & (logits == np.where(annotated, logits, -np.inf).max(1, keepdims=True))
    areas = np.array([scores.roc_auc for scores in per_class])
    with np.errstate(divide="ignore", invalid="ignore"):
        metrics = {
            "accuracy": _mean((on_top & present).sum(1) / on_top.sum(1)),
            "map": _mean_over_clips(logits, present, annotated),
            "cmap": _mean(scores.average_precision for scores in per_class),
            "roc_auc": _mean(areas),
            "roc_auc_geometric": float(np.exp(_mean(np.log(areas)))),
        }
    return metrics, per_class


def _mean_over_clips(logits: np.ndarray, present: np.ndarray, annotated: np.ndarray) -> float:
    """The mean of each clip's average precision. What is not annotated goes last, where it counts for nothing."""
    if not len(logits):
        return np.nan
    ranks = np.where(annotated, rankdata(logits, axis=1), 0)
    return float(label_ranking_average_precision_score(present & annotated, ranks))


def has_a_choice(scored: Scored) -> np.ndarray:
    """The clips whose classes can be ranked rightly or wrongly: one is present, and it is not the only one known."""
    return (scored.present & scored.annotated).any(1) & (scored.annotated.sum(1) > 1)


def count_recordings(recordings: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """For each column of `chosen`, the distinct `recordings` of its clips. Windows of one are not independent."""
    numbers = np.unique(recordings, return_inverse=True)[1]
    return np.array([len(np.unique(numbers[column])) for column in chosen.T])


def intervals(scored: Scored, recordings: np.ndarray, metrics: dict[str, float]) -> dict[str, float]:
    """95% bounds on accuracy, cmAP and ROC-AUC. A bootstrap would call a perfect score on seven clips certain."""
    positives = count_recordings(recordings, scored.present & scored.annotated)
    negatives = count_recordings(recordings, ~scored.present & scored.annotated)
    trials = {
        "accuracy": float(count_recordings(recordings, has_a_choice(scored)[:, None])[0]),
        "cmap": _trials_of_a_mean(positives),
        "roc_auc": _trials_of_a_mean(np.minimum(positives, negatives)),
    }
    bounds = {}
    for name, count in trials.items():
        if count:
            bounds[f"{name}_low"], bounds[f"{name}_high"] = wilson(metrics[name], count)
    return bounds


def wilson(share: float, trials: float) -> tuple[float, float]:
    if not trials:
        return np.nan, np.nan
    middle = (share * trials + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * np.sqrt(share * (1 - share) * trials + _Z**2 / 4) / (trials + _Z**2)
    return float(np.clip(middle - reach, 0, 1)), float(np.clip(middle + reach, 0, 1))


def _trials_of_a_mean(counts: np.ndarray) -> float:
    """A mean of shares, each over so many trials, varies as one share over this many would."""
    counts = counts[counts > 0]
    return len(counts) ** 2 / float((1 / counts).sum()) if len(counts) else 0.0


def _mean(values: Iterable[float]) -> float:
    defined = [value for value in values if not np.isnan(value)]
    return float(np.mean(defined)) if defined else np.nan
