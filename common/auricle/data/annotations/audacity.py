"""Audacity's label tracks."""

from collections.abc import Iterable, Iterator

from auricle.data.annotations.tiers import Annotation, one_cell


def audacity_lines(labels: Iterable[tuple[Annotation, float]]) -> Iterator[str]:
    """An Audacity label track. Each label comes with its confidence."""
    for label, confidence in labels:
        yield f"{label.start:.3f}\t{label.end:.3f}\t{one_cell(label.text)}\t{confidence:.4f}\n"
