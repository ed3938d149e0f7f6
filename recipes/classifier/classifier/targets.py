"""For each clip: which classes of all heads are present, and of which that is known."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import auricle

from .data.labels import class_name, classes_asked_about, labels_of
from .heads import Head, labels_by_set


class Targets:
    def __init__(self, heads: list[Head], sets: Sequence[Any], manifests: Path) -> None:
        self.heads = heads
        known = set(heads[0].classes)
        found = labels_by_set(manifests)
        asked = labels_by_set(manifests, column="about")
        if unknown := set().union(*found.values(), *asked.values()) - known:
            auricle.log.warning(
                "The model has no class for these labels, so they are not scored: %s", ", ".join(sorted(unknown))
            )
        # A set says nothing about classes that it does not annotate. A lone set annotates all.
        self.annotated = {}
        for each in sets:
            if not isinstance(classes := each.hparams.get("classes") or [], list):
                raise auricle.InputError(
                    f"The classes of the data set '{each.name}' must be a list, such as [wren, owl]."
                )
            listed = set(map(class_name, classes))
            self.annotated[each.name] = self._encode(found[each.name] | listed if len(sets) > 1 or listed else known)
            if not self.annotated[each.name].any() and not asked[each.name]:
                raise auricle.InputError(
                    f"The data set '{each.name}' has no labels. List the classes that it annotates."
                )

    def __call__(self, clip: auricle.Clip) -> dict[str, np.ndarray]:
        present = self._encode(labels_of(clip))
        annotated = self.annotated[clip.labels["set"]]
        if asked := classes_asked_about(clip):
            annotated = present.copy()  # that a species is absent says nothing of its genus
            annotated[: len(self.heads[0].classes)] |= self.heads[0].encode(asked)
        return {"present": present, "annotated": annotated}

    def _encode(self, labels: Iterable[str]) -> np.ndarray:
        return np.concatenate([head.encode(labels) for head in self.heads])
