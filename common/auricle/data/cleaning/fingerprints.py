"""Audio fingerprints after Haitsma and Kalker (2002): 32 bits a frame, which survive a new codec or gain.

A bit says whether the balance between two neighbouring bands rises or falls.
"""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d

from auricle.data.cleaning.listening import HOP, RATE, Sense

QUIET = 0  # the fingerprint of a frame whose bits would be those of the codec's noise
_WINDOW = 4096  # long against the hop, so that a copy may start at any moment
_LAG = 4  # frames between the two that are compared
_BAND_EDGES = np.round(np.geomspace(250, 3400, 34) * _WINDOW / RATE).astype(int)  # a telephone has them all
_QUIET_BELOW = 1e-3  # of the loudest energy nearby
_LOUDEST_WITHIN = 61  # frames
_SILENCE = 1e-3  # the energy of noise at -94 dB. A codec makes the same faint pattern of every digital silence.


def _fingerprints(wave: np.ndarray) -> np.ndarray:
    padded = np.pad(wave, (_WINDOW + _LAG * HOP) // 2)
    windows = sliding_window_view(padded, _WINDOW)[::HOP] * np.hanning(_WINDOW).astype(np.float32)
    power = np.abs(scipy.fft.rfft(windows)[:, : _BAND_EDGES[-1]]) ** 2
    bands = np.add.reduceat(power, _BAND_EDGES[:-1], axis=1)
    balance = np.diff(np.sqrt(bands), axis=1)
    fingerprints = np.packbits(balance[_LAG:] > balance[:-_LAG], axis=1).view("<u4")[:, 0]
    energy = bands.sum(axis=1)
    energy = energy[_LAG:] + energy[:-_LAG]
    return np.where(
        energy > np.maximum(_QUIET_BELOW * maximum_filter1d(energy, _LOUDEST_WITHIN), _SILENCE), fingerprints, QUIET
    )


FINGERPRINTS = Sense("fingerprints 2", "<u4", _fingerprints)
