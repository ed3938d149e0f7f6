"""Praat's TextGrids as documents, and drafts as TextGrids. They do not name their recording."""

from collections.abc import Sequence
from pathlib import Path

from auricle.data.annotations.textgrid import Grid, GridTier, grid_text, read_grid
from auricle.data.annotations.tiers import Annotation, Document, Tier, Utterance, draft_names
from auricle.data.annotations.trigraphs import from_trigraphs, to_trigraphs


def read_praat(path: Path) -> Document:
    """Tiers of points hold no transcripts."""
    tiers = [
        Tier(from_trigraphs(tier.name), [each._replace(text=_as_shown(each.text)) for each in tier.entries])
        for tier in read_grid(path).tiers
        if not tier.has_points
    ]
    return Document(path, tiers)


def _as_shown(text: str) -> str:
    return " ".join(from_trigraphs(text).split())


def praat_text(drafts: Sequence[tuple[Tier, list[Utterance]]], seconds: float, original: Path | None = None) -> str:
    """A new file for a recording of that length, or the `original` with more tiers."""
    grid = read_grid(original) if original else Grid(0.0, seconds)
    for tier, utterances in drafts:
        words = [pair for utterance in utterances for pair in utterance.words]
        columns: tuple[Sequence[tuple[float, float, str]], ...] = (
            [(each.start, each.end, each.text) for each in utterances],
            [word for word, _ in words],
            [(word.start, word.end, f"{confidence:.2f}") for word, confidence in words],
            [(each.start, each.end, each.mark) for each in utterances if each.mark],
        )
        names = draft_names(tier.name, [each.name for each in grid.tiers])
        if translations := [(each.start, each.end, each.translation) for each in utterances if each.translation]:
            columns += (translations,)
        for name, column in zip(names, columns, strict=False):
            entries = [Annotation(start, end, to_trigraphs(text)) for start, end, text in column]
            grid.tiers.append(GridTier(False, name, grid.start, grid.end, entries))
    return grid_text(grid)
