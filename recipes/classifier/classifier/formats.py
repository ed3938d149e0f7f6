"""One recording's detections as CSV rows, a Raven selection table or Audacity labels."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple, TextIO

from auricle.files import to_cell
from auricle.inference import Detection

_CLOCK = "Clock Time"
TABLE_COLUMNS = ("Start (s)", "End (s)", "Label", "Confidence", "File", _CLOCK)
_RAVEN_COLUMNS = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"),
    *("Common Name", "Species Code", "Confidence", "Begin Path", "File Offset (s)"),
    "Predicted",  # the label again, so that training can tell which of the other two a person has corrected
)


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

    def write(number: int, detection: Detection) -> None:
        start = f"{detection.start:.3f}"
        end = f"{detection.end:.3f}"
        label = to_cell(_one_cell(detection.label))
        place = (number, "Spectrogram 1", 1, start, end, 0, round(recording.highest_hz))
        path = to_cell(_one_cell(recording.path))
        found = (label, label, f"{detection.confidence:.4f}", path, start, label)
        print(*place, *found, *recording.clock(detection.start), sep="\t", file=file)

    print(*_RAVEN_COLUMNS, *[_CLOCK] * recording.has_clock, sep="\t", file=file)
    count = 0
    for count, detection in enumerate(detections, 1):
        write(count, detection)
    if count == 0:
        write(1, Detection(0.0, recording.seconds, "nocall", 1.0))


def write_audacity(file: TextIO, recording: Recording, detections: Iterable[Detection]) -> None:
    for start, end, label, confidence in detections:
        print(f"{start:.3f}\t{end:.3f}\t{to_cell(_one_cell(label))}\t{confidence:.4f}", file=file)


def _one_cell(text: str) -> str:
    """These formats have no quoting."""
    return " ".join(text.replace("\t", " ").splitlines())
