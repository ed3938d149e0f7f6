"""Line charts as coordinates for the report's SVG. The report is redrawn at each validation, so it stays light."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

Curve = Sequence[tuple[float, float]]  # steps and values
_MOST_POINTS = 300
LEFT = 52
RIGHT = 348
TOP = 10
BOTTOM = 160


class Line(NamedTuple):
    name: str
    colour: int
    points: list[tuple[float, float]]
    last: float


class Chart(NamedTuple):
    title: str
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def chart(title: str, curves: Mapping[str, Curve], colours: Sequence[str]) -> Chart:
    """A curve's colour is its name's place in `colours`. Long curves are averaged down."""
    thinned = {
        name: np.array([part.mean(0) for part in np.array_split(np.array(curve), min(len(curve), _MOST_POINTS))])
        for name, curve in curves.items()
    }
    everything = np.concatenate(list(thinned.values()))
    steps = _ticks(0, max(5, everything[:, 0].max()))
    values = _ticks(everything[:, 1].min(), everything[:, 1].max())

    def x(step: float) -> float:
        return round(float(np.interp(step, (0, steps[-1]), (LEFT, RIGHT))), 1)

    def y(value: float) -> float:
        return round(float(np.interp(value, (values[0], values[-1]), (BOTTOM, TOP))), 1)

    lines = [
        Line(name, colours.index(name), [(x(step), y(value)) for step, value in points], curves[name][-1][1])
        for name, points in thinned.items()
    ]
    return Chart(title, lines, [(x(s), _label(s)) for s in steps], [(y(v), _label(v)) for v in values])


def _ticks(low: float, high: float) -> list[float]:
    """A few round numbers that enclose the range."""
    if high - low <= 1e-4 * abs(high):
        margin = abs(high) / 10 or 1
        low = low - margin * bool(low)
        high = high + margin
    power = 10 ** math.floor(math.log10((high - low) / 4))
    spacing = next(size * power for size in (1, 2, 5, 10) if (high - low) / (size * power) <= 5)
    return [n * spacing for n in range(math.floor(low / spacing + 1e-9), math.ceil(high / spacing - 1e-9) + 1)]


def _label(value: float) -> str:
    size, suffix = next(((s, u) for s, u in ((1e6, "M"), (1e3, "k")) if abs(value) >= s), (1, ""))
    return f"{value / size:.6g}{suffix}"
