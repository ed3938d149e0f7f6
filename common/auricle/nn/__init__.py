"""Layers and operations that more than one recipe uses."""

from auricle.nn.functional import dropout, highest, in_layer, recomputed, scale_gradient, take_frames, to_device
from auricle.nn.masking import SpanMask
from auricle.nn.mel import MelSpectrogram

__all__ = [
    "MelSpectrogram",
    "SpanMask",
    "dropout",
    "highest",
    "in_layer",
    "recomputed",
    "scale_gradient",
    "take_frames",
    "to_device",
]
