"""Bits per dimension, example by example, and how sure their mean is."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import auricle
from auricle.files import Outputs


def standard_error(values: Sequence[float], groups: Sequence[object] | None = None) -> float:
    """Of the mean. Values of one group may be alike, as a recording's patches are, so they count as one draw."""
    _, numbers = np.unique(np.arange(len(values)) if groups is None else np.asarray(groups), return_inverse=True)
    deviations = np.bincount(numbers, np.asarray(values) - np.mean(values))
    count = len(deviations)
    return math.sqrt(count / (count - 1) * np.square(deviations).sum()) / len(values) if count > 1 else math.nan


class Place(NamedTuple):
    """Where an example is."""

    file: str
    array: str  # its name in a .npz
    at: float  # a patch's start in seconds, or an array's row

    @classmethod
    def of(cls, clip: auricle.Clip) -> "Place":
        at = round(clip.start / clip.rate, 3) if clip.duration else clip.start
        return cls(clip.path, clip.labels.get("array", ""), at)


class Scored(NamedTuple):
    place: Place
    bits: float


class Bounds:
    """A split's examples under the variational bound, and those that the ODE was solved for."""

    def __init__(self, variational: list[Scored], is_audio: bool) -> None:
        self.variational = variational
        self.is_audio = is_audio
        self.ode: list[Scored] = []

    def variational_metrics(self) -> dict[str, float]:
        return self._mean("variational", self.variational) | {"variational_examples": len(self.variational)}

    def ode_metrics(self) -> dict[str, float]:
        """The gap is taken example by example, as a few examples' mean says little about that of all."""
        metrics = self._mean("ode", self.ode) | {"ode_examples": len(self.ode)}
        variational = dict(self.variational)
        gaps = [Scored(place, bits - variational[place]) for place, bits in self.ode if place in variational]
        return metrics | self._mean("ode_gap", gaps) if gaps else metrics

    def write(self, outputs: Outputs, name: str) -> None:
        """A row for each example. With max_eval_batches, one may have had the ODE alone."""
        ode = {place: round(bits, 5) for place, bits in self.ode}
        rows = [(*place, round(bits, 5), ode.pop(place, None)) for place, bits in sorted(self.variational)]
        ode_alone = [(*place, None, bits) for place, bits in ode.items()]
        outputs.write_csv(name, (*Place._fields, "variational_bpd", "ode_bpd"), [*rows, *ode_alone])

    def _mean(self, name: str, scores: list[Scored]) -> dict[str, float]:
        bits = [each.bits for each in scores]
        recordings = [each.place.file for each in scores] if self.is_audio else None
        return {f"{name}_bpd": float(np.mean(bits)), f"{name}_bpd_error": standard_error(bits, recordings)}
