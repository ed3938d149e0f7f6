"""WAV, FLAC, Ogg and their relatives, through libsndfile."""

import re
from bisect import bisect_left
from collections.abc import Iterator

import numpy as np
import soundfile

from auricle.data.sources.decoders import Repair
from auricle.data.sources.members import as_member, open_bytes, size_of
from auricle.data.sources.stale_header import samples_past_header
from auricle.systems import for_c_library

_UNKNOWN_LENGTH = 2**62
_STREAMED_SIZES = range(0x7F000000, 0x80000100), range(0xFFFFF000, 2**32 + 1)  # "unknown", from a pipe
_HEADER_BYTES = 128  # some recorders count the header into the audio's size


def open_with_libsndfile(path: str) -> "Libsndfile | None":
    """None leaves the file to FFmpeg."""
    with open_bytes(path) as file:
        head = file.read(3)
    # libsndfile reads MP3 too, but guesses its length and writes complaints to the terminal.
    if head == b"ID3" or head[:1] == b"\xff" or path.lower().endswith(".raw"):
        return None
    try:
        sound = _open(path)
    except soundfile.LibsndfileError:
        return None
    if whole := samples_past_header(path, sound):
        sound.close()
        return Libsndfile(whole, path)
    if sound.format != "MP3" and 0 < sound.frames < _UNKNOWN_LENGTH and sound.seekable():
        return Libsndfile(sound, path)
    sound.close()
    return None


def _open(path: str) -> soundfile.SoundFile:
    return soundfile.SoundFile(open_bytes(path) if as_member(path) else for_c_library(path))


class Libsndfile:
    def __init__(self, sound: soundfile.SoundFile, path: str) -> None:
        self.sound = sound
        self.path = path
        self.sample_rate = sound.samplerate
        self.channels = sound.channels

    def checked_length(self) -> tuple[int, Repair]:
        if self.sound.format == "RAW":
            return self.sound.frames, Repair.LONGER
        if self.sound.format == "FLAC" and not self._can_read(self.sound.frames - 1):
            return self._readable_length(), Repair.CUT_OFF
        return self.sound.frames, Repair.CUT_OFF if self._header_promises_more() else Repair(0)

    def _can_read(self, sample: int) -> bool:
        """Through a handle of its own, as a seek that fails spoils one."""
        try:
            with _open(self.path) as sound:
                sound.seek(sample)
                return len(sound.read(1)) == 1
        except soundfile.LibsndfileError:
            return False

    def _readable_length(self) -> int:
        return bisect_left(range(self.sound.frames), True, key=lambda sample: not self._can_read(sample + 1))

    def _header_promises_more(self) -> bool:
        if self.sound.format == "NIST":
            with open_bytes(self.path) as file:
                promised = re.search(rb"sample_count -i (\d+)", file.read(4096))
            return promised is not None and int(promised[1]) > self.sound.frames * self.channels
        if self.sound.format == "OGG":
            return _ends_inside_ogg_page(self.path)
        # libsndfile shortens the length to what is there, and says so only in its log.
        sizes = re.findall(
            r"(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)", self.sound.extra_info
        )
        return any(
            int(promised) > int(found) + _HEADER_BYTES and not any(int(promised) in each for each in _STREAMED_SIZES)
            for promised, found in sizes
        )

    def blocks(self, start: int, stop: int, size: int) -> Iterator[np.ndarray]:
        if start >= self.sound.frames:
            return
        position = start
        if self.sound.format == "OGG":  # a seek into the last pages of a Vorbis stream lands off target
            position = max(0, min(start - self.sample_rate, self.sound.frames - 2**19))
        self.sound.seek(position)
        while position < stop and len(block := self.sound.read(min(size, stop - position), "float32", True)):
            yield block[max(0, start - position) :]
            position += len(block)


def _ends_inside_ogg_page(path: str) -> bool:
    with open_bytes(path) as file:
        file.seek(max(0, size_of(path) - 2**17))
        tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
