"""A frame-level head: for one class, which frames of a spectrum hold a call. It serves beside any backbone."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from scipy import ndimage
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import auricle

from .spectrum import Box, Spectrum

FRAME_HEADS = "calls.safetensors"
_BANDS = 48
_CONTEXT = (-40, -12, -4, -1, 2, 5, 13, 41)  # a frame is described by the mean spectrum between each two of these
_SCALE_DB = 5.0
_HIDDEN = 32
_EPOCHS = 20
_WEIGHT_PENALTY = 0.5
_SMOOTHING = 5  # frames
_EDGE_LOGIT = -2.0  # a call goes on while its frames stay above this
_OWN_BANDS = 0.2  # a class's bands rise by at least this share of what its strongest does


class Example(NamedTuple):
    """Some frames of a spectrum."""

    features: np.ndarray
    is_call: np.ndarray


class FrameHead(NamedTuple):
    """Two layers, and the lowest and highest of the class's bins."""

    hidden_weights: np.ndarray
    hidden_biases: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    bins: np.ndarray

    @classmethod
    def fit(cls, examples: Sequence[Example], bins: int) -> "FrameHead":
        features, is_call = (np.concatenate(each) for each in zip(*examples, strict=True))
        edges = _band_edges(bins)
        network = MLPClassifier([_HIDDEN], alpha=_WEIGHT_PENALTY, max_iter=_EPOCHS, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # it is stopped early on purpose
            network.fit(features, is_call)
        own_frame = features.reshape(len(features), -1, len(edges))[:, _CONTEXT.index(-1)]
        rise = own_frame[is_call].mean(0) - own_frame[~is_call].mean(0)
        bands = np.flatnonzero(rise >= min(rise.max(), _OWN_BANDS * rise.max()))
        limits = np.array([edges[max(0, bands[0] - 1)], [*edges, bins, bins][bands[-1] + 2]])
        return cls(network.coefs_[0], network.intercepts_[0], network.coefs_[1], network.intercepts_[1], limits)

    def calls(self, spectrum: Spectrum) -> list[Box]:
        hidden = (frame_features(spectrum) @ self.hidden_weights + self.hidden_biases).clip(0)
        logits = ndimage.uniform_filter1d((hidden @ self.weights + self.bias)[:, 0], _SMOOTHING)
        is_call = ndimage.binary_propagation(logits > 0, mask=logits > _EDGE_LOGIT)
        bins = slice(*self.bins.tolist())
        runs = ndimage.find_objects(ndimage.label(is_call)[0])
        return [Box(frames, spectrum.outline(Box(frames, bins)).bins) for (frames,) in runs]


def frame_features(spectrum: Spectrum) -> np.ndarray:
    """[frames, features]"""
    bands = np.maximum.reduceat(spectrum.excess, _band_edges(spectrum.excess.shape[1]), axis=1)
    bands = np.log1p(bands.clip(0) / _SCALE_DB)
    reach = max(map(abs, _CONTEXT))
    sums = np.pad(bands, ((reach + 1, reach), (0, 0))).cumsum(0)
    at = np.arange(len(bands)) + reach
    means = [(sums[at + last] - sums[at + first]) / (last - first) for first, last in pairwise(_CONTEXT)]
    return np.concatenate(means, axis=1, dtype=np.float32)


def _band_edges(bins: int) -> np.ndarray:
    """Where each band begins. Low ones are narrower."""
    return np.unique((np.linspace(0, 1, _BANDS, endpoint=False) ** 2 * bins).astype(int))


def packed_heads(heads: Mapping[str, FrameHead]) -> bytes:
    arrays = {f"{label}.{part}": values for label, head in heads.items() for part, values in head._asdict().items()}
    return save({name: np.ascontiguousarray(values) for name, values in arrays.items()})


def load_heads(folder: Path) -> dict[str, FrameHead]:
    """Those of an export, by class. It has none if its labels had no times."""
    try:
        arrays = load_file(folder / FRAME_HEADS) if (folder / FRAME_HEADS).is_file() else {}
        labels = {name.rpartition(".")[0] for name in arrays}
        return {label: FrameHead(*(arrays[f"{label}.{part}"] for part in FrameHead._fields)) for label in labels}
    except (KeyError, SafetensorError) as error:
        raise auricle.InputError(f"{folder / FRAME_HEADS} is damaged ({error}). Export the model again.") from None
