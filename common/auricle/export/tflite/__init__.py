"""Reading, changing and writing TFLite files, without TensorFlow. It needs the `tflite` extra."""

from auricle.export.tflite.editor import Editor
from auricle.export.tflite.flatbuffer import ABSENT, TYPE_CODES, kind_of, pack, schema, unpack
from auricle.export.tflite.folding import with_folded_front_end
from auricle.export.tflite.int8 import tflite_in_int8

__all__ = [
    "ABSENT",
    "TYPE_CODES",
    "Editor",
    "kind_of",
    "pack",
    "schema",
    "tflite_in_int8",
    "unpack",
    "with_folded_front_end",
]
