"""Layers and operations that more than one recipe uses."""

from auricle.float64 import WithFloat64Buffers, float64_device
from auricle.nn.functional import dropout, highest, in_layer, recomputed, scale_gradient, take_frames, to_device
from auricle.nn.int8 import has_int8
from auricle.nn.masking import SpanMask
from auricle.nn.mel import MelSpectrogram

__all__ = [
    "MelSpectrogram",
    "SpanMask",
    "WithFloat64Buffers",
    "dropout",
    "float64_device",
    "has_int8",
    "highest",
    "in_layer",
    "recomputed",
    "scale_gradient",
    "take_frames",
    "to_device",
]
