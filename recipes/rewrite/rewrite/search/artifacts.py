"""What the report shows of a search: each block's saving and harm, and the curve of cost against agreement."""

import math
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..graphs.graph import Graph
from .candidates import Candidates
from .decisions import Findings, Point, Trial

Row = dict[str, Any]
_SIZE = (720, 500)
_LEFT = 80
_RIGHT = 690
_TOP = 70
_BOTTOM = 420
_INK = "#1c2330"
_RULE = "#dfe3ea"
_BUDGET = "#d23b3b"
_COLOURS = {"untuned": "#77808f", "tuned": "#2f74d0", "best": "#1e9150"}


def _measured(trial: Trial, candidates: Candidates) -> Row:
    name = candidates.listed[trial.candidate].name
    row = {"replacement": name, "saving": trial.saving, "harm": trial.harm, "agreement alone": trial.agreement}
    return row | ({"harm": None, "agreement alone": None} if trial.refusal else {})


def trial_rows(candidates: Candidates) -> list[Row]:
    trials = sorted(candidates.search.findings.trials)
    return [{"block": trial.block, **_measured(trial, candidates), "refused": trial.refusal} for trial in trials]


def block_rows(graph: Graph, candidates: Candidates) -> list[Row]:
    """For each layer, the trial of the best model's replacement, or else of the one that was next in turn."""
    findings = candidates.search.findings
    whole = graph.operations(graph.everything)
    taken = {trial.block: trial for trial in findings.chosen(findings.reached)}
    next_in_turn = {trial.block: trial for trial in reversed(findings.path())}
    refusals = {trial.block: trial.refusal for trial in findings.trials if trial.refusal}
    blocks = {*(each.block for each in candidates.listed), *candidates.passed_over}
    rows = []
    for block in sorted(blocks, key=lambda block: -graph.operations(block.nodes)):
        trial = taken.get(block.output) or next_in_turn.get(block.output)
        why = "beyond the budget or the target" if trial else refusals.get(block.output, "nothing was cheaper")
        why = candidates.passed_over.get(block, why)
        row = {"block": block.output, "share of operations": graph.operations(block.nodes) / whole}
        row["outcome"] = "replaced" if block.output in taken else f"kept: {why}"
        rows.append(row | (_measured(trial, candidates) if trial else {}))
    return sorted(rows, key=lambda row: "saving" not in row)


def point_rows(findings: Findings, budget: float, minimise: str) -> list[Row]:
    def outcome(point: Point) -> str:
        if point == findings.best:
            return "met, and best"
        if point.refusal:
            return f"refused: {point.refusal}"
        return "met" if point.agreement >= budget else "missed"

    return [
        {
            "step": point.step,
            "layers replaced": len(findings.chosen(point.position)),
            f"share of {minimise}": point.cost,
            "harm": point.harm,
            "agreement": point.agreement,
            "tuned": "yes" if point.is_tuned else "no",
            "budget": outcome(point),
        }
        for point in findings.points
    ]


def cost_curve(findings: Findings, budget: float, minimise: str) -> np.ndarray:
    picture = Image.new("RGB", _SIZE, "white")
    draw = ImageDraw.Draw(picture)
    font = ImageFont.load_default(21)
    lowest = min(budget, *(point.agreement for point in findings.points))
    spacing = next(size for size in (0.005, 0.01, 0.02, 0.05, 0.1, 0.25) if 1 - lowest < 5 * size)
    rules = [1 - spacing * line for line in range(math.floor((1 - lowest) / spacing) + 2)]

    def place(cost: float, agreement: float) -> tuple[float, float]:
        x = np.interp(cost, (0, 1), (_LEFT, _RIGHT))
        y = np.interp(agreement, (rules[-1], 1), (_BOTTOM, _TOP))
        return float(x), float(y)

    for agreement in rules:
        draw.line([place(0, agreement), place(1, agreement)], _RULE, 2)
        draw.text((_LEFT - 10, place(0, agreement)[1]), f"{agreement:.3g}", _INK, font, "rm")
    for cost in np.linspace(0, 1, 6):
        draw.text((place(cost, 1)[0], _BOTTOM + 10), f"{cost:.0%}", _INK, font, "mt")
    draw.text((_SIZE[0] / 2, _BOTTOM + 45), f"{minimise}, as a share of the original's", _INK, font, "mt")
    draw.text((10, 15), "agreement", _INK, font)
    draw.line([place(0, budget), place(1, budget)], _BUDGET, 3)

    best = [findings.best] if findings.best else []
    series = {name: [each for each in findings.points if each.is_tuned == (name == "tuned")] for name in _COLOURS}
    for name, points in (series | {"best": best}).items():
        highest = {point.position: point for point in sorted(points, key=lambda point: point.agreement)}
        line = [place(1, 1), *(place(point.cost, point.agreement) for _, point in sorted(highest.items()))]
        if name != "best":
            draw.line(line, _COLOURS[name], 3)
        for point in points:
            draw.circle(place(point.cost, point.agreement), 10 if name == "best" else 6, _COLOURS[name])
    for column, (name, colour) in enumerate((_COLOURS | {"budget": _BUDGET}).items()):
        draw.text((260 + 115 * column, 15), name, colour, font)
    return np.asarray(picture)
