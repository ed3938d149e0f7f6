"""A search's measurements, and the decisions that follow from them. All are of real files in their own runtime."""

import bisect
import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from torch import Tensor

import auricle
from auricle.reporting import progress_bar

from ..data.inputs import Batch
from ..deployment import Deployment
from ..graphs.arena import arena_bytes
from ..graphs.blocks import cut
from ..graphs.graph import Block, Graph, Runner
from ..replacements.low_rank import Start, factors_in
from ..report import Yardstick
from .candidates import Candidates
from .decisions import Findings, Period, Point, Trial

Batches = Callable[[], Iterable[Batch]]


class Scout:
    """It works on the main rank. `data` has the batches to `start` students from, for a `trial`, and all of `valid`."""

    def __init__(
        self, hparams: Any, deployment: Deployment, candidates: Candidates, budget: float, data: Mapping[str, Batches]
    ) -> None:
        self.deployment = deployment
        self.hparams = hparams
        self.candidates = candidates
        self.budget = budget
        self.data = data
        self.source: Graph = hparams.plan.source
        self.original: Graph = hparams.plan.original
        self.minimise = hparams.minimise
        self.needs_times = self.minimise == "latency" or deployment.must_be_faster

    def first_weights(self, variant: int) -> dict[int, dict[str, Tensor]]:
        """By candidate, for those that start from the original's weights."""
        chosen = {place: self.candidates.listed[place] for place in self.candidates.of_variant(variant)}
        return {
            place: self._starts[each.block].weights_for(each.student)
            for place, each in progress_bar("Fitting", len(chosen), "layer", transient=True, iterable=chosen.items())
            if factors_in(each.student)
        }

    def decide(self, ended: Period, following: Period | None, step: int) -> Findings:
        """The findings once a period has ended at `step`. They are a copy, so that a stop leaves no half decision."""
        findings = copy.deepcopy(self.candidates.search.findings)
        target = self.hparams.target_factor
        if ended.kind == "trial":
            self._try_variant(findings, ended.variant, step)
            if following and following.kind != "trial":
                self._go_without_tuning(findings, step)
        elif not self._holds(findings, findings.position, step, is_tuned=True):
            findings.stride = max(1, (findings.position - findings.reached) // 2)
        if following and following.kind == "turn":
            findings.position = max(1, min(findings.reached + findings.stride, findings.furthest_needed(target)))
        elif following and following.kind == "tuning":
            findings.position = max(1, findings.reached)
        findings.decided_for = step + 1
        findings.is_over = following is None
        return findings

    def _try_variant(self, findings: Findings, variant: int, step: int) -> None:
        """Nothing is tried if int8 or a faster front end have met the target already."""
        if self.deployment.plain is not self.original and not findings.points:
            self._holds(findings, 0, step, is_tuned=False)
        target = self.hparams.target_factor
        if target and findings.best and findings.best.cost <= 1 / target:
            return
        places = self.candidates.of_variant(variant)
        findings.trials += map(self._try, progress_bar("Trying", len(places), "block", True, True, iterable=places))
        auricle.log.info("%d of %d replacements are tried.", len(findings.trials), len(self.candidates.listed))

    def _go_without_tuning(self, findings: Findings, step: int) -> None:
        """As far as the budget holds with the replacements as they are. The turns set out from there."""
        target = self.hparams.target_factor
        findings.lowers_peak = self.minimise == "arena"
        if not findings.path() and not findings.best:
            refusal = next((f" Of one, {trial.refusal}." for trial in findings.trials if trial.refusal), "")
            raise auricle.GuardError(
                f"No replacement lowers the {self.minimise} of {self.source.path} within the limits.{refusal} Try "
                "smaller cost_shares, another replacement, or a larger max_arena."
            )
        positions = range(1, findings.furthest_needed(target) + 1)
        bisect.bisect(positions, False, key=lambda position: not self._holds(findings, position, step, is_tuned=False))
        left = findings.furthest_needed(target) - findings.reached
        findings.stride = max(1, left if target else left // 3)

    def _holds(self, findings: Findings, position: int, step: int, is_tuned: bool) -> bool:
        """Measure the whole model at that position, in the form that it would be exported in."""
        deployment = self.deployment
        places = [trial.candidate for trial in findings.chosen(position)]
        model = deployment.finished(self._spliced(places)) if places else deployment.plain
        refusal = deployment.beyond_arena(model)
        goes_too_far = bool(refusal) and self.minimise != "arena"
        cost = self._share(model)
        if self.needs_times:
            original, plain, seconds = deployment.seconds([self.original, deployment.plain, model], self._example)
            cost = seconds / original if self.minimise == "latency" else cost
            refusal = refusal or deployment.too_slow(plain if places else original, seconds)
            if self.minimise == "latency" and places and seconds >= plain:
                refusal = refusal or "it is no faster than with no layer replaced"
        point = Point(step, position if places else 0, cost, *self._on_valid(model), is_tuned, refusal)
        holds = findings.record(point, model.to_bytes(), self.budget)
        auricle.log.info(
            "Step %d: with %d replaced and %s, at %.1f%% of the %s, the agreement is %.4f. That %s the budget%s.",
            step,
            len(places),
            "tuned" if is_tuned else "untuned",
            100 * point.cost,
            self.minimise,
            point.agreement,
            "meets" if holds else "misses",
            f", but {refusal}" if holds and refusal else "",
        )
        return holds and not goes_too_far

    def _try(self, place: int) -> Trial:
        """Its harm is measured in floats, where the whole model is made int8 afterwards."""
        deployment = self.deployment
        block = self.candidates.listed[place].block
        model = self._spliced([place])
        needs_form = deployment.max_arena or self.minimise == "size"
        form = deployment.sketched(model) if needs_form else model
        refusal = deployment.beyond_arena(form) if self.minimise != "arena" else ""  # one alone may save nothing
        if self.minimise == "arena":
            saving = self.candidates.peaks[block] * self._plain_share
        else:
            saving = self._plain_share - self._share(form)
        if self.needs_times:  # of the block, as the whole model's time would drown a small one's in its noise
            parts = [deployment.sketched(graph.extract(cut(graph, *block[:2]))) for graph in (self.source, model)]
            before, after = deployment.seconds(parts)
            refusal = refusal or deployment.too_slow(before, after)
            saving = (1 - after / before) * self._latency_shares[block] if self.minimise == "latency" else saving
        if refusal:
            return Trial(place, block.output, saving, 0.0, 0.0, refusal)
        return Trial(place, block.output, saving, *self._on_sample(model))

    def _spliced(self, places: Sequence[int]) -> Graph:
        students = self.candidates.by_block(places)
        for student in students.values():
            student.simulate_int8(True)
        return self.source.splice(students)

    def _share(self, model: Graph) -> float:
        """Of the original's size, arena or else operations."""
        return self._count(model) / self._count(self.original)

    def _count(self, model: Graph) -> int:
        if self.minimise == "size":
            return len(model.to_bytes())
        return arena_bytes(model) if self.minimise == "arena" else model.operations(model.everything)

    @cached_property
    def _plain_share(self) -> float:
        return self._share(self.deployment.plain)

    @cached_property
    def _latency_shares(self) -> dict[Block, float]:
        """Of the original's time."""
        blocks = list(dict.fromkeys(each.block for each in self.candidates.listed))
        timed = progress_bar("Timing", len(blocks), "layer", transient=True, iterable=blocks)
        parts = [self.deployment.sketched(self.source.extract(block)) for block in timed]
        whole, *times = self.deployment.seconds([self.original, *parts])
        return {block: seconds / whole for block, seconds in zip(blocks, times, strict=True)}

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
