"""From a recording's windows to its voices, whose number need not be known.

Windows are pooled into pieces, and those are cut into too many clusters. Clusters are then joined while two are
alike, or down to a given number. At last each window goes to a voice, at a price for changing voice where
there is no pause.
"""

from typing import NamedTuple

import numpy as np

from auricle.speakers.listening import Windows

MOST_VOICES = 12  # unless their number is given
_PIECE_SECONDS = 4.0  # a phrase may hold a change of voice, so a longer one is several pieces
_CLEAR_SECONDS = 1.0  # shorter pieces say too little to found a cluster
_MOST_CLUSTERED = 2000  # pieces; their table of distances grows with the square
_SAME_VOICE = 0.88
_DOUBT_SECONDS = 0.1  # over a cluster's seconds, it is added to the likeness: a small one needs more proof
_USUAL_LIKENESS = 0.7  # of two pieces in one voice
_SHORT_PAUSE = 0.45
_CHANGE_IN_PHRASE, _CHANGE_AT_SHORT_PAUSE, _CHANGE_AT_PAUSE = 0.12, 0.06, 0.015  # in likeness times seconds


class Pieces(NamedTuple):
    vectors: np.ndarray
    seconds: np.ndarray
    of_window: np.ndarray

    @classmethod
    def of(cls, windows: Windows) -> "Pieces":
        numbers = np.zeros(len(windows.starts), int)
        begun = windows.starts[0]
        for at in range(1, len(numbers)):
            is_new = windows.starts[at] > windows.ends[at - 1] or windows.ends[at] - begun > _PIECE_SECONDS
            begun = windows.starts[at] if is_new else begun
            numbers[at] = numbers[at - 1] + is_new
        return cls(_centres(windows.vectors, windows.seconds, numbers), np.bincount(numbers, windows.seconds), numbers)


def find_voices(windows: Windows, count: int | None = None) -> np.ndarray:
    """Each window's voice, numbered in the order in which they first speak."""
    if not len(windows.starts):
        return np.zeros(0, int)
    pieces = Pieces.of(windows)
    labels = _joined(pieces, _clusters(pieces, count), count)
    labels = _smoothed(windows, labels[pieces.of_window])
    _, firsts, labels = np.unique(labels, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[labels]


def voice_print(windows: Windows) -> np.ndarray:
    """The product of two is near 1 for one voice, however little speech each was made from."""
    pieces = Pieces.of(windows)
    return _print_of(pieces.vectors, pieces.seconds)


def _print_of(vectors: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """The mean, over the length that it would have without the noise of these few pieces."""
    weights = seconds / seconds.sum()
    mean = weights @ vectors
    noise = weights @ weights  # what each piece's product with itself adds to the squared length
    return mean / np.sqrt(mean @ mean - noise * (1 - _USUAL_LIKENESS))


def _clusters(pieces: Pieces, count: int | None) -> np.ndarray:
    from sklearn.cluster import AgglomerativeClustering

    clear = np.flatnonzero(pieces.seconds >= min(_CLEAR_SECONDS, np.median(pieces.seconds)))
    clear = np.arange(len(pieces.seconds)) if len(clear) < (count or 2) else clear
    clear = clear[:: 1 + len(clear) // _MOST_CLUSTERED]
    if len(clear) < 2:
        return np.zeros(len(pieces.seconds), int)
    count = min(max(count or 2, min(MOST_VOICES + (count or 0), len(clear) // 2)), len(clear))
    labels = AgglomerativeClustering(count, linkage="ward").fit_predict(pieces.vectors[clear])
    return _settled(pieces, _centres(pieces.vectors[clear], pieces.seconds[clear], labels))


def _settled(pieces: Pieces, centres: np.ndarray) -> np.ndarray:
    """A few rounds of k-means on the sphere."""
    for _ in range(5):
        _, labels = np.unique((pieces.vectors @ centres.T).argmax(axis=1), return_inverse=True)
        centres = _centres(pieces.vectors, pieces.seconds, labels)
    return labels


def _joined(pieces: Pieces, labels: np.ndarray, count: int | None) -> np.ndarray:
    while labels.max() >= (count or 1):
        members = [labels == label for label in range(labels.max() + 1)]
        prints = np.array([_print_of(pieces.vectors[own], pieces.seconds[own]) for own in members])
        seconds = np.bincount(labels, pieces.seconds)
        likeness = np.triu(prints @ prints.T + _DOUBT_SECONDS / np.minimum.outer(seconds, seconds), 1)
        if count is None and likeness.max() < _SAME_VOICE:
            break
        first, second = np.unravel_index(likeness.argmax(), likeness.shape)
        labels = _settled(pieces, _centres(pieces.vectors, pieces.seconds, np.where(members[second], first, labels)))
    return labels


def _smoothed(windows: Windows, labels: np.ndarray) -> np.ndarray:
    """By a Viterbi search."""
    fits = windows.vectors @ _centres(windows.vectors, windows.seconds, labels).T * windows.seconds[:, None]
    pauses = windows.starts[1:] - windows.ends[:-1]
    prices = np.select(
        [pauses <= 0, pauses < _SHORT_PAUSE], [_CHANGE_IN_PHRASE, _CHANGE_AT_SHORT_PAUSE], _CHANGE_AT_PAUSE
    )
    scores = fits[0]
    origins = []
    for fit, price in zip(fits[1:], prices, strict=True):
        changed = scores.max() - price
        origins.append(np.where(scores >= changed, np.arange(len(scores)), scores.argmax()))
        scores = np.maximum(scores, changed) + fit
    path = [scores.argmax()]
    for origin in reversed(origins):
        path.append(origin[path[-1]])
    return np.array(path[::-1])


def _centres(vectors: np.ndarray, seconds: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of length 1, for the labels that occur, in their order."""
    kinds, labels = np.unique(labels, return_inverse=True)
    sums = np.zeros((len(kinds), vectors.shape[1]))
    np.add.at(sums, labels, vectors * seconds[:, None])
    return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12)
