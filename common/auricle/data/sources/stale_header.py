"""WAV, AIFF and AU files that go on after their header's end: the recorder stopped early, or passed 4 GiB."""

import os
import re
from typing import BinaryIO, Literal

import soundfile

from auricle.data.sources.members import open_bytes, tail_of

_PLAIN_SAMPLES = re.compile(r"PCM_\w+|FLOAT|DOUBLE|[UA]LAW")
_TAGS = (b"ID3", b"TAG", b"APETAGEX")
_LEAST_BYTES = 4096  # less is padding


def samples_past_header(path: str, sound: soundfile.SoundFile) -> soundfile.SoundFile | None:
    """All the file's samples, if more of them follow those that the header counts."""
    if sound.format not in ("WAV", "WAVEX", "AIFF", "AU") or not _PLAIN_SAMPLES.fullmatch(sound.subtype):
        return None
    with open_bytes(path) as file:
        head = file.read(12)
        order: Literal["little", "big"] = "little" if head.startswith(b"RIFF") else "big"
        span = _span_of_samples(file, head, order)
        if span is None or not _holds_samples(file, span.stop, order):
            return None
    layout = {"samplerate": sound.samplerate, "channels": sound.channels, "subtype": sound.subtype}
    return soundfile.SoundFile(tail_of(path, span.start), format="RAW", endian=order.upper(), **layout)


def _span_of_samples(file: BinaryIO, head: bytes, order: Literal["little", "big"]) -> range | None:
    if head.startswith(b".snd"):
        start = int.from_bytes(head[4:8])
        size = int.from_bytes(head[8:])
        return range(start, start + size)
    while head.endswith((b"WAVE", b"AIFF")) and len(chunk := file.read(8)) == 8:
        size = int.from_bytes(chunk[4:], order)
        if chunk.startswith((b"data", b"SSND")):
            start = file.tell()
            skipped = 8 + int.from_bytes(file.read(4)) if chunk.startswith(b"SSND") else 0
            return range(start + skipped, start + max(size, skipped))
        file.seek(size + size % 2, os.SEEK_CUR)
    return None


def _holds_samples(file: BinaryIO, start: int, order: Literal["little", "big"]) -> bool:
    """And not another chunk, a tag, or room that was set aside and never filled."""
    left = file.seek(0, os.SEEK_END) - start
    if left < _LEAST_BYTES:
        return False
    file.seek(start)
    following = file.read(_LEAST_BYTES)
    for chunk in (following, following[1:]):  # writers disagree on the padding byte
        is_chunk = re.match(rb"[\w ]{4}", chunk) and int.from_bytes(chunk[4:8], order) <= left
        if is_chunk or chunk.startswith(_TAGS):
            return False
    file.seek(start + (left - _LEAST_BYTES) // 2)
    return any(following) or any(file.read(_LEAST_BYTES))
