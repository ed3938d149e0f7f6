"""A model's labels as a Raven selection table."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from auricle.data.annotations.tiers import Annotation, one_cell

_COLUMNS = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"),
    *("Common Name", "Species Code", "Confidence", "Begin Path", "File Offset (s)"),
    "Predicted",  # the label again, so that training can tell which of the other two a person has corrected
)
Row = tuple[Annotation, float] | tuple[Annotation, float, float, float]


def raven_lines(
    selections: Iterable[Row],
    recording: str,
    highest_hz: float,
    more_columns: Mapping[str, Callable[[Annotation], str]],
) -> Iterator[str]:
    """A Raven selection table of one recording.

    Each selection comes with its confidence, and then with its lowest and highest frequency if those are known.
    """
    yield "\t".join([*_COLUMNS, *more_columns]) + "\n"
    for number, (selection, confidence, *band) in enumerate(selections, 1):
        start = f"{selection.start:.3f}"
        label = one_cell(selection.text)
        frequencies = (str(round(hz)) for hz in band or (0, highest_hz))
        place = (str(number), "Spectrogram 1", "1", start, f"{selection.end:.3f}", *frequencies)
        found = (label, label, f"{confidence:.4f}", one_cell(recording), start, label)
        yield "\t".join([*place, *found, *(cell(selection) for cell in more_columns.values())]) + "\n"
