"""One recording's detections as CSV rows, a Raven selection table or Audacity labels."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import chain
from typing import NamedTuple, TextIO

from auricle.data.annotations import Annotation, audacity_lines, raven_lines
from auricle.inference import Detection

_CLOCK = "Clock Time"
TABLE_COLUMNS = ("Start (s)", "End (s)", "Label", "Confidence", "File", _CLOCK)


class Recording(NamedTuple):
    path: str
    seconds: float
    highest_hz: float  # that the model heard
    began: datetime | None = None
    has_clock: bool = False  # whether the table has that column

    def clock(self, seconds: float) -> list[str]:
        """The cell for that column, if there is one."""
        time = self.began and (self.began + timedelta(seconds=round(seconds, 3))).isoformat(" ", "milliseconds")
        return [time or ""] if self.has_clock else []


def table_rows(recording: Recording, detections: Iterable[Detection]) -> Iterator[list[str]]:
    for start, end, label, confidence in detections:
        yield [f"{start:.3f}", f"{end:.3f}", label, f"{confidence:.4f}", recording.path, *recording.clock(start)]


def write_raven(file: TextIO, recording: Recording, detections: Iterable[Detection]) -> None:
    """A recording with no detection gets one `nocall` row, which shows that it was listened to."""
    selections = _annotations(detections)
    first = next(selections, (Annotation(0.0, recording.seconds, "nocall"), 1.0))
    more_columns = {_CLOCK: lambda selection: recording.clock(selection.start)[0]} if recording.has_clock else {}
    file.writelines(raven_lines(chain([first], selections), recording.path, recording.highest_hz, more_columns))


def write_audacity(file: TextIO, recording: Recording, detections: Iterable[Detection]) -> None:
    file.writelines(audacity_lines(_annotations(detections)))


def _annotations(detections: Iterable[Detection]) -> Iterator[tuple[Annotation, float]]:
    return ((Annotation(start, end, label), confidence) for start, end, label, confidence in detections)
