"""A search's measurements, and the decisions that follow from them. All are of real files in their own runtime."""

import bisect
import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from torch import Tensor

import auricle
from auricle.reporting import progress_bar

from ..data.inputs import Batch
from ..graphs.blocks import cut
from ..graphs.graph import Block, Graph, Runner
from ..replacements.low_rank import Start, factors_in
from ..report import Yardstick, latencies
from .candidates import Candidates
from .decisions import Findings, Period, Point, Trial

Batches = Callable[[], Iterable[Batch]]


class Scout:
    """It works on the main rank. `data` has the batches to `start` students from, for a `trial`, and all of `valid`."""

    def __init__(self, hparams: Any, candidates: Candidates, budget: float, data: Mapping[str, Batches]) -> None:
        self.hparams = hparams
        self.candidates = candidates
        self.budget = budget
        self.data = data
        self.source: Graph = hparams.plan.source
        self.timed = partial(latencies, runs=hparams.latency_runs, threads=hparams.latency_threads)

    def first_weights(self, variant: int) -> dict[int, dict[str, Tensor]]:
        """By candidate, for those that start from the original's weights."""
        chosen = {place: self.candidates.listed[place] for place in self.candidates.of_variant(variant)}
        return {
            place: self._starts[each.block].weights_for(each.student)
            for place, each in chosen.items()
            if factors_in(each.student)
        }

    def decide(self, ended: Period, following: Period | None, step: int) -> Findings:
        """The findings once a period has ended at `step`. They are a copy, so that a stop leaves no half decision."""
        findings = copy.deepcopy(self.candidates.search.findings)
        target = self.hparams.target_factor
        if ended.kind == "trial":
            places = self.candidates.of_variant(ended.variant)
            findings.trials += map(self._try, progress_bar("Trying", len(places), "block", True, True, iterable=places))
            if following and following.kind != "trial":
                self._go_without_tuning(findings, step)
        elif not self._holds(findings, findings.position, step, is_tuned=True):
            findings.stride = max(1, (findings.position - findings.reached) // 2)
        if following and following.kind == "turn":
            findings.position = min(findings.reached + findings.stride, findings.furthest_needed(target))
        elif following and following.kind == "tuning":
            findings.position = max(1, findings.reached)
        findings.decided_for = step + 1
        findings.is_over = following is None
        return findings

    def _go_without_tuning(self, findings: Findings, step: int) -> None:
        """As far as the budget holds with the replacements as they are. The turns set out from there."""
        target = self.hparams.target_factor
        if not findings.path():
            raise auricle.GuardError(
                f"No replacement lowers the {self.hparams.minimise} of {self.source.path}. Try smaller cost_shares, "
                "or another replacement."
            )
        positions = range(1, findings.furthest_needed(target) + 1)
        bisect.bisect(positions, False, key=lambda position: not self._holds(findings, position, step, is_tuned=False))
        left = findings.furthest_needed(target) - findings.reached
        findings.stride = max(1, left if target else left // 3)

    def _holds(self, findings: Findings, position: int, step: int, is_tuned: bool) -> bool:
        model = self._spliced([trial.candidate for trial in findings.chosen(position)])
        point = Point(step, position, self._cost(model), *self._on_valid(model), is_tuned)
        holds = findings.record(point, model.to_bytes(), self.budget)
        auricle.log.info(
            "Step %d: at %.1f%% of the %s, %s, the agreement is %.4f. That %s the budget.",
            step,
            100 * point.cost,
            self.hparams.minimise,
            "tuned" if is_tuned else "untuned",
            point.agreement,
            "meets" if holds else "misses",
        )
        return holds

    def _try(self, place: int) -> Trial:
        block = self.candidates.listed[place].block
        model = self._spliced([place])
        if self.hparams.minimise == "latency":  # the whole model's would drown a small block's in its noise
            before, after = self.timed([graph.extract(cut(graph, *block[:2])) for graph in (self.source, model)], None)
            saving = (1 - after / before) * self._latency_shares[block]
        else:
            saving = 1 - self._cost(model)
        return Trial(place, block.output, saving, *self._on_sample(model))

    def _spliced(self, places: Sequence[int]) -> Graph:
        students = self.candidates.by_block(places)
        for student in students.values():
            student.simulate_int8(True)
        return self.source.splice(students)

    def _cost(self, model: Graph) -> float:
        """As a share of the source's."""
        if self.hparams.minimise == "latency":
            before, after = self.timed([self.source, model], self._example)
            return after / before
        if self.hparams.minimise == "size":
            return len(model.to_bytes()) / len(self.source.to_bytes())
        return model.operations(model.everything) / self.source.operations(self.source.everything)

    @cached_property
    def _latency_shares(self) -> dict[Block, float]:
        blocks = list(dict.fromkeys(each.block for each in self.candidates.listed))
        whole, *parts = self.timed([self.source, *map(self.source.extract, blocks)], None)
        return {block: seconds / whole for block, seconds in zip(blocks, parts, strict=True)}

    @cached_property
    def _starts(self) -> dict[Block, Start]:
        blocks = dict.fromkeys(each.block for each in self.candidates.listed if factors_in(each.student))
        starts = {block: Start(self.source, block) for block in blocks}
        runner = Runner(self.source, [block.input for block in blocks])
        for _, batch in self.data["start"]():
            for start, values in zip(starts.values(), runner(batch), strict=True):
                start.watch([values])
        return starts

    @cached_property
    def _sample(self) -> list[Batch]:
        return list(self.data["trial"]())

    @property
    def _example(self) -> dict[str, Any]:
        return {name: values[0] for name, values in self._sample[0][1].items()}

    @cached_property
    def _on_sample(self) -> Yardstick:
        return Yardstick(self.hparams.plan.teacher, lambda: self._sample)

    @cached_property
    def _on_valid(self) -> Yardstick:
        return Yardstick(self.hparams.plan.teacher, self.data["valid"])
