"""The columns of a listing that say which part of a recording a row means."""

import re
from dataclasses import dataclass
from functools import lru_cache

from auricle.data.clip import Clip
from auricle.data.tables import parse_number
from auricle.errors import InputError

_SECONDS_PER = {"": 1.0, "s": 1.0, "sec": 1.0, "secs": 1.0, "seconds": 1.0, "ss.msec": 1.0, "hh:mm:ss.ms": 1.0}
_SECONDS_PER |= {"ms": 1e-3, "msec": 1e-3, "millis": 1e-3, "milliseconds": 1e-3, "min": 60.0, "minutes": 60.0}
_SAMPLES = ("sample", "samples")
_UNCLEAR = ("frame", "frames")
_NAME = re.compile(r"(offset|start|begin|onset|end|stop|duration|length)_?(time)?_?[(\[]?([a-z.:]*)[)\]]?")
_ROLES = {"offset": "start", "start": "start", "begin": "start", "onset": "start", "end": "end", "stop": "end"}
_FIRST_CHOICES = ("offset", "start_time", "begin", "start", "end_time", "end", "duration", "duration_(s)", "length")
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]?\d(?:[.,]\d+)?)")
_DURATION = re.compile("dur|dauer|duur|längd|varaktig|длит|продолж|时长|持续|長さ|継続|지속|길이")
_LATEST_SECONDS = 1e9


@dataclass(frozen=True)
class _Column:
    name: str
    unit: str

    def seconds(self, cells: dict[str, str]) -> float | None:
        if clock := _CLOCK.fullmatch(cells[self.name]):
            return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + (parse_number(clock[3]) or 0)
        number = parse_number(cells[self.name])
        return None if number is None else number * _SECONDS_PER[self.unit]


@lru_cache(maxsize=16)
def _columns(names: tuple[str, ...]) -> dict[str, _Column]:
    """Those for `start`, `end` and `duration`. SpeechBrain's `start` and `stop` count samples."""
    found: dict[str, _Column] = {}
    has_onset = any(name.startswith("onset") for name in names)
    for name in [*(name for name in _FIRST_CHOICES if name in names), *names]:
        if (match := _NAME.fullmatch(name)) and match[3] in (*_SECONDS_PER, *_SAMPLES, *_UNCLEAR):
            role = "end" if match[1] == "offset" and has_onset else _ROLES.get(match[1], "duration")
            if role != "duration" or match[3] in _SECONDS_PER:
                found.setdefault(role, _Column(name, match[3]))
    if "start" not in found and "end" not in found:
        found |= _elans_columns(names)
    if "stop" in names:
        found["end"] = _Column("stop", "samples")
        found.pop("start", None)
        if "start" in names:
            found["start"] = _Column("start", "samples")
    return found


def _elans_columns(names: tuple[str, ...]) -> dict[str, _Column]:
    """ELAN names them in the language of its menus, but in a fixed order, and always with their unit."""
    for unit in ("ss.msec", "hh:mm:ss.ms", "msec"):
        own = [_Column(name, unit) for name in names if name.endswith(f"_{unit}")]
        if len(own) >= 2:
            return {"start": own[0], "duration" if _DURATION.search(own[1].name) else "end": own[1]}
    return {}


@lru_cache(maxsize=1024)
def is_time_column(name: str) -> bool:
    return bool(_columns((name,)))


def with_segment(clip: Clip, cells: dict[str, str]) -> Clip:
    """Apply the row's duration and segment."""
    columns = {role: column for role, column in _columns(tuple(cells)).items() if cells[column.name]}
    length = columns.pop("duration", None)
    duration = length.seconds(cells) if length else None
    if length and (duration is None or duration <= 0):
        return clip.rejected("bad duration", f"'{cells[length.name]}' is not a positive number of seconds")
    first, last = (cells[columns[role].name] if role in columns else "" for role in ("start", "end"))
    if unclear := [column.name for column in columns.values() if column.unit in _UNCLEAR]:
        raise InputError(
            f"{clip.source}: how long is a frame of '{unclear[0]}'? Give start_time and end_time in seconds."
        )
    if any(column.unit in _SAMPLES for column in columns.values()):
        if not all(re.fullmatch(r"(\d{1,18}([.,]00?)?)?", cell) for cell in (first, last)):
            return clip.rejected("bad segment", f"start '{first}' and stop '{last}' must be whole numbers of samples")
        clip.start = int(parse_number(first) or 0)
        clip.stop = int(parse_number(last) or 0) if last else None
    elif columns:
        begin = columns["start"].seconds(cells) if first else 0.0
        end = columns["end"].seconds(cells) if last else None
        if begin is None or (last and end is None) or max(abs(begin), abs(end or 0), duration or 0) > _LATEST_SECONDS:
            return clip.rejected("bad segment", f"'{first}' to '{last}' are not times in seconds")
        clip.seconds = (begin, begin + duration if end is None and duration else end)
    return clip
