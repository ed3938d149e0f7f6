"""Oddness as the distance from the nearest ordinary windows, along the main directions in which the sounds differ."""

import os
from typing import NamedTuple

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler, normalize

import auricle
from auricle.reporting import progress_bar

from .frames import WINDOW_SECONDS, Heard

NEIGHBOURS = 3
COMPONENTS = 20
FEWEST_ORDINARY = 10
SAME_EVENT_SECONDS = 30  # windows this close in one recording do not vouch for each other
_PAIRS_AT_ONCE = 2**23


class Ranking(NamedTuple):
    """A row for each window."""

    points: np.ndarray  # of length 1, so that products are cosines
    oddness: np.ndarray  # from 0 to 2


def rank(heard: Heard, ordinary: Heard | None = None) -> Ranking:
    """With no `ordinary` windows, those that were heard are held against each other."""
    known = ordinary or heard
    if len(known.windows) < FEWEST_ORDINARY:
        raise auricle.InputError(
            f"Oddness needs {FEWEST_ORDINARY} ordinary windows of {WINDOW_SECONDS} s or more, and there are "
            f"{len(known.windows)}. Give more audio as --ordinary."
        )
    points = _points(np.concatenate([heard.vectors, ordinary.vectors]) if ordinary else heard.vectors)
    own = torch.from_numpy(points[: len(heard.windows)])
    others = torch.from_numpy(points[-len(known.windows) :])
    own_times, other_times = _on_one_clock(heard, known)

    nearest = []
    parts = torch.arange(len(own)).split(max(1, _PAIRS_AT_ONCE // len(others)))
    for rows in progress_bar("Comparing", len(parts), "part", transient=True, iterable=parts):
        is_same_event = (own_times[rows, None] - other_times).abs() <= SAME_EVENT_SECONDS
        cosines = (own[rows] @ others.T).masked_fill(is_same_event, -torch.inf)
        nearest.append(cosines.topk(NEIGHBOURS).values.mean(1))
    oddness = 1 - torch.cat(nearest).numpy()
    if not np.isfinite(oddness).all():
        raise auricle.InputError(
            f"Each window needs {NEIGHBOURS} ordinary ones from over {SAME_EVENT_SECONDS} s away. Give more audio."
        )
    return Ranking(own.numpy(), oddness)


def spread(ranking: Ranking, count: int) -> list[int]:
    """The oddest windows, of many kinds: each that is chosen makes those like it ordinary."""
    novelty = ranking.oddness.copy()
    chosen = []
    for _ in range(min(count, len(novelty))):
        chosen.append(place := int(novelty.argmax()))
        novelty = np.minimum(novelty, 1 - ranking.points @ ranking.points[place])
        novelty[place] = -np.inf
    return chosen


def _points(vectors: np.ndarray) -> np.ndarray:
    """Their main components, half whitened: loudness and the like count for less, and faint noise is not blown up."""
    analysis = PCA(min(COMPONENTS, len(vectors) - 1, vectors.shape[1]), random_state=0)
    with np.errstate(invalid="ignore"):  # its shares of the variance, where all is silence
        components = analysis.fit_transform(StandardScaler().fit_transform(vectors))
    return normalize(components / analysis.explained_variance_.clip(1e-12) ** 0.25).astype(np.float32)


def _on_one_clock(*sets: Heard) -> list[torch.Tensor]:
    """Each window's start in seconds, as if the recordings had been made years apart."""
    real = {path: os.path.realpath(path) for path in {window.path for heard in sets for window in heard.windows}}
    begins = {path: 1e8 * number for number, path in enumerate(set(real.values()))}
    times = ([begins[real[each.path]] + each.start / each.rate for each in heard.windows] for heard in sets)
    return [torch.tensor(each, dtype=torch.float64) for each in times]
