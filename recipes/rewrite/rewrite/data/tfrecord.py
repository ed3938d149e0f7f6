"""TFRecord files as Arm's ML Inference Advisor writes them, read without TensorFlow.

A record is a `tf.train.Example` with a bytes feature for each input, which holds a serialised `TensorProto`.
"""

import os
import struct
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import auricle
from auricle.files import parse_json, read_text

_SUFFIXES = (".tfrec", ".tfrecord", ".tfrecords")
#: TensorFlow's DataType.
_TYPES = {1: "float32", 2: "float64", 3: "int32", 4: "uint8", 5: "int16", 6: "int8", 9: "int64", 10: "bool"}
_TYPES |= {17: "uint16", 19: "float16"}
_MAX_META_BYTES = 2**20
_HEAD = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")


def is_tfrecord(path: str) -> bool:
    return path.lower().endswith(_SUFFIXES)


def count_records(path: str) -> int:
    return len(_index(path)[0])


def read_record(path: str, row: int) -> dict[str, np.ndarray]:
    offsets, types = _index(path)
    if row >= len(offsets):
        raise auricle.AudioError("cut off", f"the file no longer has record {row}")
    with open(path, "rb") as file:
        file.seek(offsets[row])
        content = file.read(_length(file))
        if file.read(_CHECKSUM.size) != _checksum(content):
            raise auricle.AudioError("damaged", f"record {row} does not match its checksum")
    try:
        entries = [_fields(entry) for entry in _fields(_fields(content)[1][0])[1]]  # Example.features.feature
        features = {entry[1][0].decode(): entry[2][0] for entry in entries}
        # Feature.bytes_list.value
        arrays = {name: _tensor(_fields(_fields(features[name])[1][0])[1][0]) for name in types}
    except (LookupError, ValueError, TypeError, AttributeError):
        raise auricle.AudioError(
            "another layout", f"record {row} lacks a tensor from tf.io.serialize_tensor for each of {list(types)}"
        ) from None
    for name, array in arrays.items():
        if array.dtype.name != types[name]:
            raise auricle.AudioError("another type", f"'{name}' is {array.dtype}, and type_map says {types[name]}")
    return arrays


def _index(path: str) -> tuple[list[int], dict[str, str]]:
    """Where each record begins, and the type of each feature."""
    meta = next((each for each in (Path(f"{path}.meta"), Path(path).with_suffix(".meta")) if each.is_file()), None)
    if meta is None:
        raise auricle.AudioError("no description", f"put {Path(path).name}.meta beside it, with type_map and count")
    try:
        return _read_index(path, meta, os.stat(path).st_mtime_ns, meta.stat().st_mtime_ns)
    except OSError as error:
        raise auricle.AudioError("missing", str(error.strerror)) from None


@lru_cache(maxsize=256)
def _read_index(path: str, meta: Path, *version: int) -> tuple[list[int], dict[str, str]]:
    try:
        facts = parse_json(read_text(meta, _MAX_META_BYTES), meta)
        types = dict(facts["type_map"])
        count = int(facts["count"])
    except (ValueError, OverflowError, KeyError, TypeError, auricle.InputError):
        raise auricle.AudioError("no description", f"{meta.name} must be JSON with type_map and count") from None
    offsets = list[int]()
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        while (offset := file.tell()) < size:
            if (end := offset + _HEAD.size + _length(file) + _CHECKSUM.size) > size:
                raise auricle.AudioError("cut off", f"it ends inside record {len(offsets)}")
            offsets.append(offset)
            file.seek(end)
    if len(offsets) != count:
        raise auricle.AudioError("miscounted", f"it has {len(offsets)} records, and {meta.name} says {count}")
    return offsets, types


def _length(file: BinaryIO) -> int:
    head = file.read(_HEAD.size)
    if head[8:] != _checksum(head[:8]):
        raise auricle.AudioError("damaged", "a record's length does not match its checksum; is the file compressed?")
    return _HEAD.unpack(head)[0]


def _checksum(content: bytes) -> bytes:
    crc = auricle.import_extra("google_crc32c", "tflite").value(content)
    return _CHECKSUM.pack(((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)  # TFRecord's mask


def _tensor(content: bytes) -> np.ndarray:
    fields = _fields(content)
    dims = _fields(fields.get(2, [b""])[0]).get(2, [])  # tensor_shape.dim
    shape = [_fields(dim).get(1, [0])[0] for dim in dims]
    return np.frombuffer(fields[4][0], _TYPES[fields[1][0]]).reshape(shape)  # tensor_content and dtype


def _fields(content: bytes) -> dict[int, list[Any]]:
    """Any protobuf message by its fields' numbers, which needs no schema."""
    from google.protobuf import empty_pb2, message, unknown_fields

    try:
        parsed = empty_pb2.Empty.FromString(content)
    except message.DecodeError as error:
        raise ValueError(error) from None
    fields: dict[int, list[Any]] = {}
    for field in unknown_fields.UnknownFieldSet(parsed):
        fields.setdefault(field.field_number, []).append(field.data)
    return fields
