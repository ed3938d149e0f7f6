"""When a recording began, and in which time zone, from what its recorder wrote into it or into its name."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import BinaryIO
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import auricle
from auricle.inference import clock_start

_GUANO = re.compile(rb"^\s*Timestamp\s*:\s*([\d:T .+Z-]+)", re.MULTILINE)
_AUDIOMOTH = re.compile(rb"Recorded at ([\d:.]+) (\d\d)/(\d\d)/(\d{4}) \((UTC[^)]*)\)")
_OFFSET = re.compile(r"(?:UTC|GMT)?(?:([+-])(\d\d?)(?::? ?(\d\d))?)?", re.IGNORECASE)
_ZONE_IN_A_NAME = re.compile(r"\d\d[-_.:]?\d\d[-_.:]?\d\d(Z|[+-](?:0\d|1[0-4])(?:00|30|45))(?![\dA-Za-z])")
_HEXADECIMAL = re.compile(r"([5-7][0-9A-F]{7})\.WAV|((?=\d*[A-F])[5-7][0-9A-F]{7})\.\w+")  # seconds since 1970
_WAMD_TIMESTAMP = 5
_MOST_CHUNKS = 64
_LARGEST_CHUNK = 2**20
_QUARTER_HOUR = 900  # zones differ by a whole number of these


def recording_start(path: str) -> datetime | None:
    """A header counts before the name. The time has no zone if the recorder named none."""
    named = _from_name(os.path.basename(path))
    written = _from_header(path)
    if written and named:
        apart = (written.replace(tzinfo=None) - named.replace(tzinfo=None)).total_seconds()
        if abs(apart) > 26 * 3600 or 10 < apart % _QUARTER_HOUR < _QUARTER_HOUR - 10:
            auricle.log.warning(
                "%s began at %s by its header, which is used, and at %s by its name.", path, written, named
            )
    return written or named


def parse_zone(text: str) -> tzinfo:
    """From a name such as Europe/Lisbon, or from an offset such as UTC-4 or +05:30."""
    if offset := _OFFSET.fullmatch(text.strip()):
        sign, hours, minutes = offset.groups()
        ahead = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
        return timezone(-ahead if sign == "-" else ahead)
    try:
        return ZoneInfo(text)
    except (ZoneInfoNotFoundError, OSError):
        raise ValueError(text) from None


def _from_name(name: str) -> datetime | None:
    if old := _HEXADECIMAL.fullmatch(name):  # AudioMoth's first firmware
        return datetime.fromtimestamp(int(old[1] or old[2], 16), UTC)
    began = clock_start(name)
    for zone in _ZONE_IN_A_NAME.finditer(name) if began else ():
        if began and clock_start(name[: zone.start(1)]) and not clock_start(name[: zone.start()]):
            return began.replace(tzinfo=parse_zone(zone[1].replace("Z", "UTC")))
    return began


def _from_header(path: str) -> datetime | None:
    """Of several times, one that has a zone is preferred."""
    found = []
    with suppress(OSError), open(path, "rb") as file:  # the audio's reader says what is wrong with a file
        for kind, content in _chunks(file):
            with suppress(ValueError):
                found.append(_READERS[kind](content))
    times = [time for time in found if time]
    return min(times, key=lambda time: time.tzinfo is None, default=None)


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """Those of a WAV file that may hold a time. Of another format, its start, where a converter puts the comment."""
    head = file.read(12)
    if head[8:] != b"WAVE":
        yield b"LIST", file.read(2**14)
        return
    for _ in range(_MOST_CHUNKS):
        if len(head := file.read(8)) < 8:
            return
        kind, size = struct.unpack("<4sI", head)
        after = file.tell() + size + size % 2
        if kind in _READERS:
            yield kind, file.read(min(size, _LARGEST_CHUNK))
        file.seek(after)


def _guano(content: bytes) -> datetime | None:
    found = _GUANO.search(content)
    return _iso(found[1]) if found else None


def _song_meter(content: bytes) -> datetime | None:
    """Wildlife Acoustics' chunk is a run of fields, each with its number and length."""
    at = 0
    while at + 6 <= len(content):
        field, size = struct.unpack_from("<HI", content, at)
        at += 6
        if field == _WAMD_TIMESTAMP:
            return _iso(content[at : at + size])
        at += size
    return None


def _audiomoth(content: bytes) -> datetime | None:
    if not (found := _AUDIOMOTH.search(content)):
        return None
    time, day, month, year, zone = (part.decode() for part in found.groups())
    return datetime.fromisoformat(f"{year}-{month}-{day}T{time}").replace(tzinfo=parse_zone(zone))


def _iso(written: bytes) -> datetime:
    """Some recorders write the zone's hour with one digit, as in -4:00."""
    return datetime.fromisoformat(re.sub(r"([+-])(\d:\d\d)$", r"\g<1>0\2", written.decode().strip("\0 ")))


_READERS = {b"guan": _guano, b"wamd": _song_meter, b"LIST": _audiomoth}
