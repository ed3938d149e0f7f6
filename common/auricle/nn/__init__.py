"""Layers and operations that more than one recipe uses."""

from auricle.float64 import WithFloat64Buffers, float64_device
from auricle.nn.functional import dropout, highest, in_layer, recomputed, scale_gradient, take_frames, to_device
from auricle.nn.masking import SpanMask
from auricle.nn.mel import MelSpectrogram

__all__ = [
    "MelSpectrogram",
    "SpanMask",
    "WithFloat64Buffers",
    "dropout",
    "float64_device",
    "highest",
    "in_layer",
    "recomputed",
    "scale_gradient",
    "take_frames",
    "to_device",
]
