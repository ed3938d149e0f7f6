"""The precision of a class's detections, from answers about a random sample of each band of confidence.

A band counts by its number of detections, and not by its number of answers.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

EDGES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)  # the thresholds that are considered
WORTH_ASKING = 150  # more answers that a lower threshold is worth
_MOST_PLANNED = 3000


class Estimate(NamedTuple):
    """With its 95% interval."""

    precision: float
    low: float
    high: float


class Plan(NamedTuple):
    """The answers that would show a threshold to be precise enough, if they go on as they began."""

    band: int
    more: np.ndarray  # by band


def edges_from(lowest: float) -> np.ndarray:
    """Where each band begins, for detections that were reported from `lowest` on."""
    return np.array([lowest, *(edge for edge in EDGES if edge > lowest)])


@dataclass(frozen=True)
class Bands:
    """Each array has a value for each band that holds detections, from the lowest confidence up."""

    edges: np.ndarray
    detections: np.ndarray
    answers: np.ndarray
    right: np.ndarray

    def estimate(self, first: int) -> Estimate | None:
        """Of the detections from that band up. There is none until each of those bands has an answer."""
        sizes, answers, right = (each[first:] for each in (self.detections, self.answers, self.right))
        if not answers.all():
            return None
        weights = sizes / sizes.sum()
        shares = right / answers
        precision = float(sizes @ shares / sizes.sum())
        spreads = weights**2 * (1 - answers / sizes) / answers  # what was heard is certain
        if not spreads.any():
            return Estimate(precision, precision, precision)
        # Clopper and Pearson's interval, for the number of answers that a plain sample would need to be as sure.
        worth = 1 / spreads.sum()
        if variance := spreads @ (shares * (1 - shares)):
            worth = min(worth, precision * (1 - precision) / variance)
        yes = precision * worth
        no = worth - yes
        low = betaincinv(yes, no + 1, 0.025) if yes else 0.0
        high = betaincinv(yes + 1, no, 0.975) if no else 1.0
        return Estimate(precision, float(low), float(high))

    def lowest_reaching(self, wanted: float) -> int | None:
        """The lowest band from which the whole interval lies at or above the wanted precision."""
        return next((band for band in range(len(self.edges)) if self._reaches(band, wanted)), None)

    def plan(self, wanted: float) -> Plan | None:
        """For the lowest threshold within easy reach, or else the cheapest. None if more answers promise no gain."""
        reached = self.lowest_reaching(wanted)
        lower = range(len(self.edges) if reached is None else reached)
        for band in lower:
            if plan := self._plan_for(band, wanted, WORTH_ASKING):
                return plan
        plans = [self._plan_for(band, wanted, _MOST_PLANNED) for band in lower] if reached is None else []
        return min(filter(None, plans), key=lambda plan: plan.more.sum(), default=None)

    def evenly(self, count: int) -> np.ndarray:
        """So many more answers, spread so that the bands' numbers become alike."""
        more = np.zeros_like(self.answers)
        for _ in range(min(count, int((self.detections - self.answers).sum()))):
            asked = self.answers + more
            more[np.where(asked < self.detections, asked, np.inf).argmin()] += 1
        return more

    def _reaches(self, band: int, wanted: float) -> bool:
        estimate = self.estimate(band)
        return estimate is not None and estimate.low >= wanted - 1e-9

    def _plan_for(self, first: int, wanted: float, most: int) -> Plan | None:
        """Each answer goes where it narrows the interval most. A band with none is hoped to be all right."""
        shares = np.divide(self.right, self.answers, out=np.ones(len(self.edges)), where=self.answers > 0)
        if np.average(shares[first:], weights=self.detections[first:]) < wanted - 1e-9:
            return None
        is_above = np.arange(len(self.edges)) >= first
        answers = np.maximum(self.answers, is_above)
        while (answers - self.answers).sum() <= most:
            if replace(self, answers=answers, right=shares * answers)._reaches(first, wanted):
                return Plan(first, answers - self.answers)
            gains = self.detections.astype(float) ** 2 / np.maximum(1, answers * (answers + 1))
            answers[(gains * is_above * (answers < self.detections)).argmax()] += 1
        return None
