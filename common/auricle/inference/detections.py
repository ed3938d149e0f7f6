"""What a classifier finds in a recording, joined into events and placed on the recorder's clock."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

_DATE_AND_TIME = re.compile(r"(?<!\d)((?:19|20)\d\d)-?(\d\d)-?(\d\d)[_T$ -]?(\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)(?!\d)")
_ROUNDING = 1e-6  # seconds


class Detection(NamedTuple):
    """A class that was heard from `start` to `end`, in seconds."""

    start: float  # seconds
    end: float
    label: str
    confidence: float


def merged(detections: Iterable[Detection], gap: float) -> list[Detection]:
    """Given in order of time. Those of a class that lie at most `gap` seconds apart join, with the top confidence."""
    events: list[Detection] = []
    latest: dict[str, int] = {}
    for detection in detections:
        place = latest.get(detection.label)
        if place is not None and detection.start - events[place].end <= gap + _ROUNDING:
            confidence = max(events[place].confidence, detection.confidence)
            events[place] = events[place]._replace(end=detection.end, confidence=confidence)
        else:
            latest[detection.label] = len(events)
            events.append(detection)
    return events


def clock_start(path: str) -> datetime | None:
    """When a recording began, if its name says so, as 20240501_053000.WAV does. It has the recorder's time zone."""
    for match in _DATE_AND_TIME.finditer(os.path.basename(path)):
        with suppress(ValueError):  # a serial number that is no date
            year, month, day, hour, minute, second = map(int, match.groups())
            return datetime(year, month, day, hour, minute, second)
    return None
