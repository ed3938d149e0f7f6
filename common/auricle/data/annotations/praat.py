"""Praat's TextGrids, through praatio. They do not name their recording."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from auricle.data.annotations.tiers import MAX_BYTES, Annotation, Document, Tier, Utterance, draft_names
from auricle.errors import InputError
from auricle.files.reading import read_text

_INTERVALS = "IntervalTier"


def _parse(path: Path) -> dict[str, Any]:
    from praatio.utilities.textgrid_io import parseTextgridStr

    text = read_text(path, MAX_BYTES)
    try:
        if "TextGrid" not in text[:200]:
            raise ValueError("it does not begin as one")
        grid = parseTextgridStr(text, includeEmptyIntervals=True)
        for tier in grid["tiers"]:
            tier["entries"] = [(*map(float, times), label) for *times, label in tier["entries"]]
        return grid
    except Exception as error:  # praatio lets many kinds through
        raise InputError(f"{path} cannot be read as a TextGrid ({error}). Save it again as a text file.") from None


def read_praat(path: Path) -> Document:
    """Tiers of points hold no transcripts."""
    tiers = [
        Tier(tier["name"], [Annotation(start, end, " ".join(text.split())) for start, end, text in tier["entries"]])
        for tier in _parse(path)["tiers"]
        if tier["class"] == _INTERVALS
    ]
    return Document(path, tiers)


def praat_text(drafts: Sequence[tuple[Tier, list[Utterance]]], seconds: float, original: Path | None = None) -> str:
    """A new file for a recording of that length, or the `original` with more tiers."""
    from praatio.utilities.textgrid_io import getTextgridAsStr

    grid: dict[str, Any] = _parse(original) if original else {"xmin": 0.0, "xmax": seconds, "tiers": []}
    for tier, utterances in drafts:
        words = [pair for utterance in utterances for pair in utterance.words]
        columns = (
            [(each.start, each.end, each.text) for each in utterances],
            [tuple(word) for word, _ in words],
            [(word.start, word.end, f"{confidence:.2f}") for word, confidence in words],
            [(each.start, each.end, each.mark) for each in utterances if each.mark],
        )
        names = draft_names(tier.name, [each["name"] for each in grid["tiers"]])
        for name, entries in zip(names, columns, strict=True):
            grid["tiers"].append(
                {"class": _INTERVALS, "name": name, "xmin": grid["xmin"], "xmax": grid["xmax"], "entries": entries}
            )
    return getTextgridAsStr(grid, "long_textgrid", includeBlankSpaces=True)
