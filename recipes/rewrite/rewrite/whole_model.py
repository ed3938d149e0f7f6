"""blocks=auto: each layer is tried, the best are replaced in turn while the budget holds, and all are tuned together.

The run's steps are divided into periods. Where one ends, the main rank measures and decides what the next one trains.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from speechbrain import Stage

import auricle
from auricle.reporting import Verdict

from .brain import Rewriting, clips_of
from .graphs.graph import Graph, Tensors
from .replacements.low_rank import factors_in
from .search.artifacts import block_rows, cost_curve, point_rows, trial_rows
from .search.assembly import Assembly
from .search.decisions import Findings, Period, period_at, plan_periods
from .search.scout import Scout
from .verdict import judge_search

_INT8_SHARE = 0.15  # of a period, at its end: the ranges are measured then, and in the last one rounding is simulated


class WholeModel(Rewriting):
    def setup(self) -> None:
        super().setup()
        hparams = self.hparams
        self.candidates = self.modules["student"]
        # A student that starts from the original's weights needs one update, at a rate of 0, to find its int8 ranges.
        self.is_started = bool(factors_in(self.candidates))
        variants = sorted({each.variant for each in self.candidates.listed})
        trial_steps = dict.fromkeys(
            variants, 1 if self.is_started else round(hparams.trial_share * hparams.schedule_steps)
        )
        self.periods = plan_periods(trial_steps, hparams.turns, hparams.turn_share, hparams.schedule_steps)
        self.scout: Scout | None = None  # only a job that trains decides anything
        self._assembled: dict[tuple, Assembly] = {}

    @property
    def findings(self) -> Findings:
        return self.candidates.search.findings

    def before_training(self, train_set: auricle.Dataset, valid_set: auricle.Dataset | None) -> None:
        super().before_training(train_set, valid_set)
        hparams = self.hparams
        for key in ("max_epochs", "ema_decay", "checkpoint_at", "warm_start", "compile"):
            if getattr(hparams, key):
                raise auricle.InputError(f"{key} does not go with blocks=auto, whose model changes. Leave it out.")
        if hparams.max_steps < (needed := self.periods[-1].last):
            raise auricle.InputError(f"This search takes {needed} steps or more. Raise max_steps, or lower turns.")
        assert valid_set is not None
        parts = {"start": train_set.sample(hparams.start_examples), "trial": valid_set.sample(hparams.trial_examples)}
        data = {
            name: partial(self.batches, list(clips_of(part)), "Measuring")
            for name, part in (parts | {"valid": valid_set}).items()
        }
        self.scout = Scout(hparams, self.deployment, self.candidates, self.budget, data)
        blocks = {each.block for each in self.candidates.listed}
        auricle.log.info("The search tries %d replacements for %d layers.", len(self.candidates.listed), len(blocks))
        if (count := len(valid_set.manifest)) * (1 - self.budget) < 5 and self.budget < 1:
            auricle.log.warning(
                "Of %d validation examples, min_agreement=%g lets only %d differ, so chance will decide much. Raise "
                "valid_share, or add data.",
                count,
                self.budget,
                count * (1 - self.budget) + 1e-9,
            )

    def learning_rate_at(self, step: int) -> float:
        """Each period has a whole schedule, so that its model has settled when it is measured."""
        period = period_at(self.periods, step)
        if period.kind == "trial" and self.is_started:
            return 0.0
        return replace(self.hparams.lr_schedule, steps=period.last - period.first + 1)(step - period.first + 1)

    def on_step_start(self, step: int) -> None:
        period = period_at(self.periods, step)
        if self.phase is auricle.Phase.TRAIN and step == period.first:
            self._decide(step - 1, period)
            self._start_students(period)
            self.optimizer.state.clear()
        is_late = step > period.last - _INT8_SHARE * (period.last - period.first + 1)
        takes_most_memory = self.phase is auricle.Phase.TRIAL
        for student in self.candidates.students:
            student.watch_ranges(is_late)
            student.simulate_int8((is_late and period.kind == "tuning") or takes_most_memory)

    def on_stage_start(self, stage: Stage, epoch: int | None = None) -> None:
        if stage == Stage.VALID and self.step == self.hparams.max_steps and self.findings.position:
            self._decide(self.step, None)
        for student in self.candidates.students:
            student.simulate_int8(True)

    def _decide(self, step: int, following: Period | None) -> None:
        """After `step`. A run that was stopped just then may have decided already."""
        scout = self.scout
        ended = period_at(self.periods, step)
        has_basis = ended.kind == "trial" or self.findings.position  # mode=check skips to the end
        if scout and step and has_basis and self.findings.decided_for <= step:
            self.candidates.search.findings = self.ranks.on_main(lambda: scout.decide(ended, following, step))

    def _start_students(self, period: Period) -> None:
        if (scout := self.scout) and period.kind == "trial":
            for place, weights in self.ranks.on_main(lambda: scout.first_weights(period.variant)).items():
                self.candidates.listed[place].student.load_state_dict(weights)

    def assembly(self) -> Assembly:
        """Of the students that this step trains."""
        period = period_at(self.periods, self.step)
        findings = self.findings
        key = (period.variant, period.kind == "trial" and self.phase is not auricle.Phase.TRIAL, findings.position)
        if key not in self._assembled:
            is_trial = key[1]
            variant = period.variant if is_trial else self.periods[0].variant
            places = [] if is_trial else [trial.candidate for trial in findings.chosen(findings.position)]
            students = self.candidates.by_block(places or self.candidates.of_variant(variant))
            assembly = Assembly(self.plan.source, self.plan.teacher, students, not is_trial, self.ranks.device)
            if assembly.obstacles and not any(each.obstacles for each in self._assembled.values()):
                auricle.log.warning(
                    "Gradients cannot pass %s. So each replacement learns its block's outputs, not the model's.",
                    assembly.obstacles,
                )
            self._assembled = {key: assembly}
        return self._assembled[key]

    def augmented(self, examples: Tensors) -> Tensors:
        """Whole numbers, such as tokens, stay as they are."""
        if not (augment := self.hparams.augment):
            return examples
        floats = {name: torch.from_numpy(values) for name, values in examples.items() if values.dtype.kind == "f"}
        for (name, plain), mixed in zip(floats.items(), augment.mixed(list(floats.values())), strict=True):
            examples[name] = (
                augment.noisy([mixed], plain.std(0, correction=0))[0] if augment.gaussian else mixed
            ).numpy()
        return examples

    def summarise(self, stage: Stage, metrics: dict[str, float], clips: list[auricle.Clip]) -> dict[str, float]:
        """The loss is that of the students in training. All else is about the best model so far."""
        findings = self.findings
        minimise = self.hparams.minimise
        if findings.points:
            self.log_image("Cost against agreement", cost_curve(findings, self.budget, minimise))
            self.log_table("Each block's saving and harm", block_rows(self.plan.source, self.candidates))
            self.log_table("Models measured on validation", point_rows(findings, self.budget, minimise))
        if findings.points and (trials := trial_rows(self.candidates)):
            self.outputs.write_csv("trials.csv", trials[0], (row.values() for row in trials))
        if findings.best is None or self.phase is auricle.Phase.VALIDATE:
            return metrics
        return (
            metrics | self.report_on(self.best_model(), self.card(), stage, clips) | {"cost_share": findings.best.cost}
        )

    def judge(self, usual: Verdict, valid: list[dict[str, Any]]) -> Verdict:
        hparams = self.hparams
        return self.with_costs(
            judge_search(self.findings, self.tested, self.budget, hparams.minimise, hparams.target_factor)
        )

    def export(self, folder: Path) -> None:
        verdict = self.judge(Verdict("", ""), [])
        if self.findings.best is None:
            self.write_no_model(folder, verdict)
        else:
            self.write_model(folder, self.best_model(), self.card())
            auricle.log.info(verdict.reason)

    def best_model(self) -> Graph:
        return self.plan.source.reopened(self.findings.best_file)

    def card(self) -> str:
        best = self.findings.best
        assert best is not None
        replaced = (self.candidates.listed[trial.candidate] for trial in self.findings.chosen(best.position))
        changes = [f"`{each.block.output}`: {each.name}" for each in sorted(replaced, key=lambda x: x.block.nodes)]
        if self.plan.source is not self.plan.original:
            changes.insert(0, "the front end: folded into convolutions")
        if self.deployment.converts:
            changes.append("the whole model: in int8")
        return (
            f"# A model rewritten by Auricle\n\nIt has {best.cost:.1%} of the {self.hparams.minimise} of "
            f"`{self.plan.source.path.name}`, and agrees with the original on {best.agreement:.1%} of the validation "
            "examples. Its inputs and outputs are the original's. This has changed:\n\n"
        ) + "".join(f"- {change}\n" for change in changes)
