"""One recording's detections as CSV rows, a Raven selection table or Audacity labels."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import chain
from typing import Any, NamedTuple, TextIO

from auricle.data.annotations import Annotation, audacity_lines, raven_lines
from auricle.inference import Detection

from .calls.locate import Call

CLOCK = "Clock Time"
TABLE_COLUMNS = ("Start (s)", "End (s)", "Label", "Confidence", "File", CLOCK)
BAND_COLUMNS = ("Low Freq (Hz)", "High Freq (Hz)")  # of calls, after the others
Found = Iterable[Detection | Call]


class Recording(NamedTuple):
    path: str
    seconds: float
    highest_hz: float  # that the model heard
    began: datetime | None = None
    has_clock: bool = False  # whether a Raven table has that column

    def clock(self, seconds: float) -> str:
        """The time on the recorder's own clock, if that is known."""
        if not self.began:
            return ""
        return (self.began.replace(tzinfo=None) + timedelta(seconds=round(seconds, 3))).isoformat(" ", "milliseconds")


def table_rows(recording: Recording, found: Found) -> Iterator[list[str]]:
    for each in found:
        cells = [f"{each.start:.3f}", f"{each.end:.3f}", each.label, f"{each.confidence:.4f}", recording.path]
        yield [*cells, recording.clock(each.start), *(f"{hz:.0f}" for hz in _band(each))]


def write_raven(file: TextIO, recording: Recording, found: Found) -> None:
    """A recording with no detection gets one `nocall` row, which shows that it was listened to."""
    selections: Iterator[Any] = ((_annotation(each), each.confidence, *_band(each)) for each in found)
    first = next(selections, (Annotation(0.0, recording.seconds, "nocall"), 1.0))
    more_columns = {CLOCK: lambda selection: recording.clock(selection.start)} if recording.has_clock else {}
    file.writelines(raven_lines(chain([first], selections), recording.path, recording.highest_hz, more_columns))


def write_audacity(file: TextIO, recording: Recording, found: Found) -> None:
    """Audacity keeps a label's frequencies on a line of their own."""
    for each in found:
        file.writelines(audacity_lines([(_annotation(each), each.confidence)]))
        if isinstance(each, Call):
            file.write(f"\\\t{each.low_hz:.0f}\t{each.high_hz:.0f}\n")


def _annotation(found: Detection | Call) -> Annotation:
    return Annotation(found.start, found.end, found.label)


def _band(found: Detection | Call) -> tuple[float, ...]:
    return (found.low_hz, found.high_hz) if isinstance(found, Call) else ()
