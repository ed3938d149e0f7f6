"""The decisions of a search: which replacements come in which order, how far to go, and which model is the best.

Trials are ranked into a path from the original to the cheapest model. A position is a number of moves along it.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Trial(NamedTuple):
    """One replacement, alone in the model."""

    candidate: int
    block: str  # by its output
    saving: float  # as a share of the model's cost
    harm: float  # the squared error at the outputs, as a share of their variance
    agreement: float
    refusal: str = ""  # why it is not taken, whatever its harm, which is then not measured


class Point(NamedTuple):
    """A whole model, measured on the validation split."""

    step: int
    position: int
    cost: float  # as a share of the original's
    harm: float
    agreement: float
    is_tuned: bool
    refusal: str = ""  # why it is not exported, whatever its agreement


@dataclass
class Findings:
    trials: list[Trial] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    best: Point | None = None  # the furthest that meets the budget
    position: int = 0  # of the model in training
    stride: int = 0  # the moves that the next turn dares
    decided_for: int = 0  # the step before which the last decision was made
    is_over: bool = False
    lowers_peak: bool = False  # savings then do not add up, and only the largest that is left counts
    best_file: bytes = b""  # so that the export is the very model that was measured

    def path(self) -> list[Trial]:
        """Each move swaps in the cheaper replacement that adds the least harm for what it saves."""
        allowed = [trial for trial in self.trials if not trial.refusal]
        if self.lowers_peak:
            mildest = {trial.block: trial for trial in sorted(allowed, key=lambda trial: -trial.harm)}
            return sorted(mildest.values(), key=lambda trial: -trial.saving)
        standing: dict[str, tuple[float, float]] = {}  # each block's saving and harm so far
        moves: list[Trial] = []
        while True:
            prices = {}
            for trial in allowed:
                saving, harm = standing.get(trial.block, (0.0, 0.0))
                if trial.saving > saving:
                    prices[trial] = (trial.harm - harm) / (trial.saving - saving)
            if not prices:
                return moves
            moves.append(move := min(prices, key=prices.__getitem__))
            standing[move.block] = move.saving, move.harm

    def chosen(self, position: int) -> list[Trial]:
        return list({move.block: move for move in self.path()[:position]}.values())

    def record(self, point: Point, file: bytes, min_agreement: float) -> bool:
        """Returns whether it meets the budget."""
        self.points.append(point)
        holds = point.agreement >= min_agreement
        is_better = self.best is None or (point.position, -point.harm) > (self.best.position, -self.best.harm)
        is_cheaper = point.cost < 1 or (point.cost == 1 and point.position == 0)  # int8 alone saves no operations
        if holds and is_cheaper and is_better and not point.refusal:
            self.best = point
            self.best_file = file
        return holds

    def furthest_needed(self, target_factor: float | None) -> int:
        """The first position that should meet the target, going by the best model's real cost. Or else the last."""
        path = self.path()
        (start, cost) = (self.best.position, self.best.cost) if self.best else (0, 1.0)
        savings = {move.block: move.saving for move in path[:start]}
        for position, move in enumerate(path[start:], start):
            if target_factor and cost <= 1 / target_factor:
                return position
            cost -= move.saving - savings.get(move.block, 0.0)
            savings[move.block] = move.saving
        return len(path)

    @property
    def reached(self) -> int:
        return self.best.position if self.best else 0


class Search(nn.Module):
    """Puts the findings into checkpoints, as one tensor of bytes: a line of JSON, and then the best model."""

    def __init__(self) -> None:
        super().__init__()
        self.findings = Findings()

    def get_extra_state(self) -> Tensor:
        facts = asdict(self.findings)
        file = facts.pop("best_file")
        return torch.frombuffer(bytearray(json.dumps(facts).encode() + b"\n" + file), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        line, _, file = state.cpu().numpy().tobytes().partition(b"\n")
        facts = json.loads(line)
        facts["trials"] = [Trial(*each) for each in facts["trials"]]
        facts["points"] = [Point(*each) for each in facts["points"]]
        facts["best"] = facts["best"] and Point(*facts["best"])
        self.findings = Findings(**facts, best_file=file)


class Period(NamedTuple):
    """A stretch of updates: the `trial` of a variant, a `turn`, or the last `tuning`."""

    kind: str
    first: int
    last: int
    variant: int = 0


def plan_periods(trial_steps: dict[int, int], turns: int, turn_share: float, steps: int) -> list[Period]:
    """Later turns are longer, as they decide more finely. The last may end after `steps`, if those are too few."""
    periods: list[Period] = []

    def add(kind: str, length: int, variant: int = 0) -> None:
        first = periods[-1].last + 1 if periods else 1
        periods.append(Period(kind, first, first + max(1, length) - 1, variant))

    for variant, length in trial_steps.items():
        add("trial", length, variant)
    in_turns = turn_share * (steps - periods[-1].last)
    for turn in range(1, turns + 1):
        add("turn", int(in_turns * turn / sum(range(turns + 1))))
    add("tuning", steps - periods[-1].last)
    return periods


def period_at(periods: Sequence[Period], step: int) -> Period:
    return next((period for period in periods if step <= period.last), periods[-1])
