"""MP3, AAC, WebM and the sound of videos, through FFmpeg. Times follow the container's clock, as in a player."""

import itertools
import math
import os
import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import lru_cache
from mmap import ACCESS_READ, mmap
from typing import Any, NamedTuple

import numpy as np

from auricle.data.sources.decoders import Repair
from auricle.data.sources.members import as_member, open_bytes, size_of
from auricle.errors import AudioError

# Containers only: FFmpeg also knows playlists, which would let a file name other files or addresses.
_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": "mp3,mov,matroska,aac,ogg,wav,w64,flac,aiff,au,nistsphere,caf,asf,avi,amr,wv",
}
_BARE_STREAMS = ("mp3", "aac")  # frames with no index and no clock
_WORTH_KEEPING_BYTES = 2**19
_RUN_UP_SECONDS = 1.0  # a lossy decoder needs some frames before its output is right
_JITTER_SECONDS = 0.1  # of a recorder's timestamps; a larger step is a gap
_PACKETS_PER_MARK = 32
_FRAME_COUNT = re.compile(rb"(?:(?:Xing|Info)\0\0\0[\x01\x03\x05\x07\t\v\r\x0f]|VBRI.{10})(.{4})", re.DOTALL)
_HEADER_WITHIN_BYTES = 2**17


@contextmanager
def open_with_ffmpeg(path: str, status: os.stat_result) -> Iterator["FFmpeg"]:
    import av

    # Opening an MP4 reads its whole index, and a WebM builds one as it seeks. A long one is worth keeping open.
    keep_open = size_of(path) > _WORTH_KEEPING_BYTES and not path.lower().endswith((".mp3", ".mp2", ".aac"))
    version = (status.st_size, status.st_mtime_ns)
    try:
        decoder = _kept_open(path, version, os.getpid(), threading.get_ident()) if keep_open else FFmpeg(path, version)
    except (av.FFmpegError, IndexError):
        raise AudioError("not audio", "no decoder finds sound in this file, or its header is damaged") from None
    try:
        yield decoder
    except (av.FFmpegError, ValueError) as error:
        raise AudioError("cut off", f"or damaged: {getattr(error, 'strerror', error)}") from None
    finally:
        if not keep_open:
            decoder.container.close()


@lru_cache(maxsize=128)
def _kept_open(path: str, version: tuple[int, int], process: int, thread: int) -> "FFmpeg":
    """A decoder has one position, so each process and thread needs its own."""
    return FFmpeg(path, version)


def _open(path: str) -> Any:
    import av

    return av.open(open_bytes(path) if as_member(path) else path, options=_OPTIONS, metadata_errors="ignore")


class _Marks(NamedTuple):
    """Places in a bare stream, about a second apart."""

    times: np.ndarray
    offsets: np.ndarray  # in bytes
    end: Fraction  # in seconds, without the encoder's padding, which only a pass from the start knows of
    has_stray_bytes: bool


@lru_cache(maxsize=4096)  # 70 kB for an hour
def _marks_of(path: str, version: tuple[int, int]) -> _Marks:
    marks = []
    last_packets = deque[Any](maxlen=_PACKETS_PER_MARK)
    reached = 0
    follows_stray = False
    has_stray_bytes = False
    with _open(path) as container, _mapped(path) as content:
        stream = container.streams.audio[0]
        for number, packet in enumerate(packet for packet in container.demux(stream) if packet.size):
            # FFmpeg leaves stray bytes in an MP3's packets. It drops an AAC's, and its offsets then lag.
            offset = max(reached, content.find(packet, max(reached, packet.pos or 0)))
            has_stray_bytes |= follows_stray or offset > reached > 0  # at the very end they are tags and padding
            reached = offset + packet.size
            follows_stray = memoryview(packet)[0] != 0xFF
            last_packets.append(packet)
            if number % _PACKETS_PER_MARK == 0 and not follows_stray:
                marks.append((packet.pts, offset))
        end = _end_of(last_packets, stream.time_base)
    times, offsets = np.array(marks, np.int64).reshape(-1, 2).T
    return _Marks(times, offsets, end, has_stray_bytes)


@contextmanager
def _mapped(path: str) -> Iterator[Any]:
    with open_bytes(path) as file:
        if as_member(path):
            yield file.read()
        else:
            with mmap(file.fileno(), 0, access=ACCESS_READ) as content:
                yield content


def _end_of(packets: Iterable[Any], tick: Fraction) -> Fraction:
    import av

    end = Fraction(0)
    for packet in packets:
        with suppress(av.FFmpegError):
            for frame in packet.decode():
                end = frame.pts * tick + Fraction(frame.samples, frame.sample_rate)
    return end


class FFmpeg:
    def __init__(self, path: str, version: tuple[int, int]) -> None:
        self.path = path
        self.version = version
        self.container = _open(path)
        self.stream = self.container.streams.audio[0]
        self.is_bare = self.container.format.name in _BARE_STREAMS
        self.skipped_packets = 0
        self.unread: Iterator[Any] | None = self._decode(self.container.demux(self.stream))
        self.first: Any = next(self.unread, None)
        if self.first is None:
            raise AudioError("empty", "the file holds no samples")
        self.sample_rate = self.first.sample_rate
        self.channels = self.first.layout.nb_channels
        self.samples_per_tick = float(self.stream.time_base * self.sample_rate)
        self.lead = self._lead()

    def _lead(self) -> int:
        """The samples of silence before a sound track that starts after the picture, or after another track."""
        others = [
            each for each in self.container.streams if each is not self.stream and each.type in ("video", "audio")
        ]
        starts = [each.start_time * each.time_base for each in others if each.start_time is not None]
        if self.is_bare or self.first.pts is None or not starts:
            return 0
        return max(0, round((self.first.pts * self.stream.time_base - min(starts)) * self.sample_rate))

    def checked_length(self) -> tuple[int, Repair]:
        promised = round((self.container.duration or 0) / 1e6 * self.sample_rate)
        length = self._bare_length() if self.is_bare else self._length_from(promised) or self._length_from(0)
        repairs = Repair(0)
        if self.is_bare and _marks_of(self.path, self.version).has_stray_bytes:
            repairs = Repair.STRAY_BYTES
        if self.container.format.name == "mp3":
            promised = self._counted_samples()  # FFmpeg's own length counts stray bytes, and misses a header after them
        elif self.container.format.name in ("aac", "wav", "amr") or self.container.streams.video:
            promised = 0  # it is a guess, or the picture's
        is_short = promised - length > max(0.25 * self.sample_rate, 4096)
        return length, repairs | Repair.CUT_OFF if is_short else repairs

    def _bare_length(self) -> int:
        seconds = _marks_of(self.path, self.version).end - self.first.pts * self.stream.time_base
        return round(seconds * self.sample_rate) if seconds > 0 else self._length_from(0)

    def _length_from(self, start: int) -> int:
        """0 if the file ends well before `start`."""
        length = 0
        for position, frame in self._frames_from(start):
            length = position + frame.samples
        return length

    def _counted_samples(self) -> int:
        """By the number of frames in an MP3's Xing or VBRI header, or 0 if it has none."""
        with open_bytes(self.path) as file:
            tag = file.read(10)
            file.seek(10 + sum(byte << 7 * (3 - i) for i, byte in enumerate(tag[6:])) if tag[:3] == b"ID3" else 0)
            header = _FRAME_COUNT.search(file.read(_HEADER_WITHIN_BYTES))
        return int.from_bytes(header[1]) * (1152 if self.sample_rate >= 32000 else 576) if header else 0

    def blocks(self, start: int, stop: int, size: int) -> Iterator[np.ndarray]:
        import av

        to_float = av.AudioResampler(format="flt", layout=self.first.layout, rate=self.sample_rate)
        reached = start
        for position, frame in self._frames_from(start):
            for gap in range(reached, min(position, stop), size):
                yield np.zeros((min(size, min(position, stop) - gap), self.channels), np.float32)
            if position < stop and position + frame.samples > reached:
                for converted in [frame] if self._is_float_mono(frame) else to_float.resample(frame):
                    block = np.frombuffer(converted.planes[0], np.float32, converted.samples * self.channels)
                    block = block.reshape(-1, self.channels)
                    yield block[max(0, reached - position) : stop - position]
            reached = max(reached, position + frame.samples)
            if reached >= stop:
                return

    def _is_float_mono(self, frame: Any) -> bool:
        """Most speech is, and converting a frame costs as much as decoding it."""
        found = frame.format.name, frame.layout.nb_channels, frame.sample_rate
        return self.channels == 1 and found == ("fltp", 1, self.sample_rate)

    def _decode(self, packets: Iterator[Any], from_time: float = -math.inf) -> Iterator[Any]:
        import av

        for packet in packets:
            if packet.pts is not None and packet.pts < from_time:
                continue  # a seek can land far too early
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                self.skipped_packets += 1

    def _frames_from(self, start: int) -> Iterator[tuple[int, Any]]:
        """Frames with the number of their first sample, from somewhat before `start` to the end."""
        seconds = (start - self.lead) / self.sample_rate - _RUN_UP_SECONDS
        is_from_start = seconds <= 0 or self.first.pts is None
        frames = self._from_start() if is_from_start else self._from_time(seconds)
        position = 0 if is_from_start else None
        skipped = self.skipped_packets
        for frame in frames:
            if frame.pts is not None and self.first.pts is not None:
                clock = self._position(frame)
                has_slipped = position is None or abs(clock - position) > _JITTER_SECONDS * self.sample_rate
                has_restarted = position is not None and clock < position - self.sample_rate  # as in joined files
                if (has_slipped or skipped != self.skipped_packets) and not has_restarted:
                    position = clock
                    skipped = self.skipped_packets
            position = position or 0
            yield self.lead + position, frame
            position += frame.samples

    def _from_start(self) -> Iterator[Any]:
        unread = self.unread
        self.unread = None
        if unread is not None:
            yield from itertools.chain([self.first], unread)
            return
        with _open(self.path) as container:  # a seek would bring back the encoder's lead-in
            yield from self._decode(container.demux(container.streams.audio[0]))

    def _from_time(self, seconds: float) -> Iterator[Any]:
        target = self.first.pts + int(seconds / self.stream.time_base)
        if not self.is_bare:
            self.unread = None
            self.container.seek(target, stream=self.stream)
            return self._decode(self.container.demux(self.stream), target - _RUN_UP_SECONDS / self.stream.time_base)
        times, offsets, *_ = _marks_of(self.path, self.version)
        mark = times.searchsorted(min(target, times[-1] - 1) if len(times) else 0, side="right") - 1
        if mark < 1:
            return self._from_start()
        self.unread = None
        self.container.seek(int(offsets[mark]), stream=self.stream, unsupported_byte_offset=True)
        return self._decode(self._stamped(int(times[mark])))

    def _stamped(self, time: int) -> Iterator[Any]:
        """After a seek to a byte, FFmpeg no longer knows the time."""
        for packet in self.container.demux(self.stream):
            if packet.size:
                packet.pts = packet.dts = time
                time += packet.duration
            yield packet

    def _position(self, frame: Any) -> int:
        position = round((frame.pts - self.first.pts) * self.samples_per_tick)
        if self.samples_per_tick <= 1 or not position:
            return position
        # WebM stamps whole milliseconds, but frames start on a grid that is coarser than that.
        grid = 120 if "opus" in self.stream.codec_context.name else 128
        return self.first.samples + round((position - self.first.samples) / grid) * grid
