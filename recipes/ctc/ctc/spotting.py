"""Where a recogniser's probabilities come nearest to spelling a word, whatever its best guess was."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d

from auricle.text import Vocabulary

_NO_SPACE = 3.0  # in nats, for a word's edge where the model hears none
_STRAY_SPACE = 3.0  # for a space inside a word
_EACH_FRAME = 0.01  # so that a match does not reach over a long pause
_SURELY_BLANK = -0.7
_PAUSE_FRAMES = 20  # of blanks; they end a word as a space does


class Match(NamedTuple):
    log_probability: float  # of its best alignment
    start: int  # frames
    stop: int


def find_matches(scores: np.ndarray, tokens: Sequence[int], vocabulary: Vocabulary, most: int) -> list[Match]:
    """The best first, and without overlap. `scores` are log probabilities, [frames, tokens]."""
    ends, starts, stops = _best_paths(scores, tokens, vocabulary)
    is_peak = (ends >= np.roll(ends, 1)) & (ends >= np.roll(ends, -1)) & np.isfinite(ends)
    peaks = np.flatnonzero(is_peak)
    is_taken = np.zeros(len(scores), bool)
    matches: list[Match] = []
    for at in peaks[np.argsort(-ends[peaks], kind="stable")]:
        if not is_taken[starts[at] : stops[at]].any():
            is_taken[starts[at] : stops[at]] = True
            matches.append(Match(float(ends[at]), int(starts[at]), int(stops[at])))
            if len(matches) == most:
                break
    return matches


def with_pauses_as_spaces(scores: np.ndarray, vocabulary: Vocabulary, edges: np.ndarray) -> np.ndarray:
    """A model that learnt from single sentences writes no space at a pause, nor at a recording's `edges`."""
    if vocabulary.space is not None:
        is_quiet = minimum_filter1d(scores[:, vocabulary.blank] > _SURELY_BLANK, _PAUSE_FRAMES)
        scores[is_quiet, vocabulary.space] = 0.0
        scores[edges, vocabulary.space] = 0.0
    return scores


def _best_paths(scores: np.ndarray, tokens: Sequence[int], vocabulary: Vocabulary) -> tuple[np.ndarray, ...]:
    """For a match that ends at each frame: its log probability, and its first letter's and last letter's frames.

    This is Viterbi's search over CTC's states. It goes state by state, each for all frames at once.
    """
    frames = np.arange(len(scores))
    columns = {token: scores[:, token].astype(np.float64) for token in {*tokens, vocabulary.blank}}
    blank = columns[vocabulary.blank]
    edge = np.zeros(len(scores))
    if vocabulary.space is not None:
        space = scores[:, vocabulary.space].astype(np.float64)
        columns[vocabulary.space] = edge = np.maximum(space, -_NO_SPACE)
        blank = np.maximum(blank, space - _STRAY_SPACE)
    blank_sums = np.cumsum(blank - _EACH_FRAME)

    letter = edge  # the score of the paths that are in the latest letter at each frame
    starts = frames + 1
    for place, token in enumerate(tokens):
        waited, entered = _stay(_a_frame_later(letter), blank_sums)
        may_skip_blank = (letter >= waited) & (place == 0 or token != tokens[place - 1])
        starts = starts if place == 0 else np.where(may_skip_blank, starts, starts[entered - 1])
        letter, entered = _stay(_a_frame_later(np.where(may_skip_blank, letter, waited)), np.cumsum(columns[token]))
        starts = starts[entered - 1] if place else entered
    waited, entered = _stay(_a_frame_later(letter), blank_sums)
    lasts = np.where(letter >= waited, frames, entered - 1)
    return np.maximum(letter, waited) + np.append(edge[1:], 0.0), starts[lasts], lasts + 1


def _a_frame_later(scores: np.ndarray) -> np.ndarray:
    return np.concatenate([[-np.inf], scores[:-1]])


def _stay(entering: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best score of being in a state at each frame, and the frame at which it was entered.

    `sums` are the running totals of the state's own scores, so a stay costs the difference of two.
    """
    offers = entering - np.concatenate([[0.0], sums[:-1]])
    best = np.maximum.accumulate(offers)
    return best + sums, np.maximum.accumulate(np.where(offers == best, np.arange(len(offers)), 0))
