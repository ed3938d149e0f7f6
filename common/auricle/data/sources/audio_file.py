"""The one audio reader: any common format, by segment, as mono float32 at the rate asked for."""

import logging
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import soundfile
import soxr

from auricle.data.sources.channels import to_mono
from auricle.data.sources.decoders import Decoder, Repair
from auricle.data.sources.ffmpeg import open_with_ffmpeg
from auricle.data.sources.libsndfile import open_with_libsndfile
from auricle.data.sources.members import file_of, whole_path
from auricle.errors import AudioError

log = logging.getLogger(__name__)

AUDIO_SUFFIXES = frozenset(
    ".wav .wave .bwf .rf64 .w64 .flac .ogg .oga .opus .mp3 .mp2 .m4a .m4b .mp4 .aac .webm .weba .mka "
    ".aif .aiff .aifc .au .snd .sph .nist .caf .wma .amr .wv .mkv .mov .m4v .3gp .avi .wmv".split()
)
MAX_CHANNELS = 256
MIN_SAMPLE_RATE = 100
MAX_SAMPLE_RATE = 2_000_000
_BLOCK = 2**18


def has_audio_suffix(name: str) -> bool:
    """Whether a file is named like audio or video that Auricle reads."""
    return os.path.splitext(name)[1].lower() in AUDIO_SUFFIXES


def measure_audio(path: str, channel: int | None = None, verify: bool = False) -> tuple[int, int]:
    """A file's sample rate and length in samples. With `verify`, all of it is decoded. Damage is warned of."""
    rate, length, repairs = inspect_audio(path, channel, verify)
    _warn(path, repairs)
    return rate, length


def inspect_audio(path: str, channel: int | None = None, verify: bool = False) -> tuple[int, int, Repair]:
    with _opened(path, channel) as decoder:
        length, repairs = decoder.checked_length()
        if length == 0:
            raise AudioError("empty", "the file holds no samples")
        if verify:
            for _ in _blocks(decoder, 0, length, channel):
                pass
        if channel is None and decoder.channels == 2:
            middle = decoder.blocks(length // 2, min(length, length // 2 + decoder.sample_rate // 2), _BLOCK)
            if to_mono([np.zeros((0, 2)), *middle], None)[1]:
                repairs |= Repair.OPPOSITE_PHASE
        return decoder.sample_rate, length, repairs


def count_channels(path: str) -> int:
    with _opened(path, None) as decoder:
        return decoder.channels


def _warn(path: str, repairs: Repair) -> None:
    for note in repairs.notes:
        log.warning("%s: %s.", path, note)


def read_audio(
    path: str | os.PathLike[str], sample_rate: int, start: int = 0, stop: int | None = None, channel: int | None = None
) -> np.ndarray:
    """Samples `start` to `stop`, counted at the file's own rate, resampled to `sample_rate`.

    Channels are averaged unless `channel` picks one, counting from 0. Raises `AudioError` on any fault.
    """
    with _opened(os.fspath(path), channel) as decoder:
        if stop is None:
            stop, repairs = decoder.checked_length()
            _warn(os.fspath(path), repairs)
        if stop <= start:
            raise AudioError("empty", "there are no samples to read")
        wave, _ = to_mono(_blocks(decoder, start, stop, channel), channel)
        return wave if decoder.sample_rate == sample_rate else soxr.resample(wave, decoder.sample_rate, sample_rate)


@dataclass(frozen=True)
class AudioFile:
    """A file as an `AudioSource`."""

    name: str  # its path
    channel: int | None = None

    def measure(self) -> tuple[int, int]:
        return measure_audio(self.name, self.channel)

    def read(self, sample_rate: int, start: int = 0, stop: int | None = None) -> np.ndarray:
        return read_audio(self.name, sample_rate, start, stop, self.channel)


@contextmanager
def _opened(path: str, channel: int | None) -> Iterator[Decoder]:
    try:
        status = os.stat(file_of(path))
    except (OSError, ValueError) as error:
        raise AudioError("missing", getattr(error, "strerror", None) or str(error)) from None
    if not stat.S_ISREG(status.st_mode):
        raise AudioError("not audio", "not a regular file")
    if status.st_size == 0:
        raise AudioError("empty", "the file has 0 bytes")
    with _decoder(whole_path(path), status) as decoder:
        if decoder.channels > MAX_CHANNELS:
            raise AudioError("past the limits", f"{decoder.channels} channels, and the most is {MAX_CHANNELS}")
        if not MIN_SAMPLE_RATE <= decoder.sample_rate <= MAX_SAMPLE_RATE:
            limits = f"{MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz"
            raise AudioError("past the limits", f"a sample rate of {decoder.sample_rate} Hz is outside {limits}")
        if channel is not None and channel >= decoder.channels:
            raise AudioError("no such channel", f"channel={channel} counts from 0, and it has {decoder.channels}")
        yield decoder


@contextmanager
def _decoder(path: str, status: os.stat_result) -> Iterator[Decoder]:
    try:
        if (plain := open_with_libsndfile(path)) is not None:
            with plain.sound:
                yield plain
        else:
            with open_with_ffmpeg(path, status) as decoder:
                yield decoder
    except soundfile.LibsndfileError as error:
        raise AudioError("cut off", f"or damaged: {error.error_string}") from None
    except OSError as error:
        raise AudioError("unreadable", error.strerror or str(error)) from None


def _blocks(decoder: Decoder, start: int, stop: int, channel: int | None) -> Iterator[np.ndarray]:
    reached = start
    for block in decoder.blocks(start, stop, max(_BLOCK // decoder.channels, 1024)):
        is_finite = np.isfinite(block if channel is None else block[:, channel, None])
        if not is_finite.all():
            raise AudioError("not finite", f"NaN or infinity at sample {reached + is_finite.all(axis=1).argmin()}")
        reached += len(block)
        yield block
    if reached < stop:
        raise AudioError("cut off", f"the audio ends before sample {stop}")
