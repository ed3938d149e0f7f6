"""Files with a start, an end and a label on each line: Audacity's label tracks, and HTK's `.lab`."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from auricle.data.annotations.tiers import MAX_BYTES, Annotation, Document, Tier, one_cell
from auricle.data.tables import parse_number
from auricle.errors import InputError
from auricle.files import from_cell, read_text

_TIME = r"-?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?"
_AUDACITY = re.compile(rf"({_TIME})\t({_TIME})(?:\t([^\t]*)(\t.*)?)?")
_HTK = re.compile(rf"(\d+\.\d+|\d+(?=\s+\d{{5}}))\s+({_TIME})\s+(\S.*)()")  # "20 30 years ago" is a sentence
_HTK_TICKS = 1e7  # a second


def is_label_line(path: Path, line: str) -> bool:
    """Whether a file that begins so has timed labels, and not a plain transcript."""
    return _match(path, line) is not None


def _match(path: Path, line: str) -> re.Match[str] | None:
    line = line.strip(" \n")
    return _AUDACITY.fullmatch(line) or (_HTK.fullmatch(line) if path.suffix.lower() == ".lab" else None)


def read_labels(path: Path) -> Document:
    """A line that begins with a backslash has the frequencies of the label before it."""
    tier = Tier("", [])
    for number, line in enumerate(read_text(path, MAX_BYTES).split("\n"), 1):
        if line.startswith("\\") and tier.annotations:
            low, _, _ = line[1:].strip().partition("\t")
            tier.low_hertz[tier.annotations[-1]] = parse_number(low) or 0.0
        elif match := _match(path, line):
            in_ticks = path.suffix.lower() == ".lab" and match[2].isdecimal() and len(match[2]) >= 5
            start, end = ((parse_number(cell) or 0.0) / (_HTK_TICKS if in_ticks else 1) for cell in match.group(1, 2))
            tier.annotations.append(Annotation(start, end, from_cell(" ".join((match[3] or "").split()))))
            if (match[4] or "").strip():  # a confidence, which Audacity drops when a person saves the track
                tier.predicted.add(tier.annotations[-1])
        elif line.strip():
            raise InputError(f"{path}, line {number}: a label needs a start, an end and a text, with tabs between.")
    return Document(path, [tier], has_named_tiers=False)


def audacity_lines(labels: Iterable[tuple[Annotation, float]]) -> Iterator[str]:
    """An Audacity label track. Each label comes with its confidence."""
    for label, confidence in labels:
        yield f"{label.start:.3f}\t{label.end:.3f}\t{one_cell(label.text)}\t{confidence:.4f}\n"
