"""One block is distilled into a cheaper one, from a recording of its inputs and outputs."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from speechbrain import Stage

import auricle
from auricle.data import SPLITS
from auricle.files import read_json
from auricle.reporting import Verdict

from .brain import Rewriting
from .data.augment import Teacher
from .graphs.graph import Graph
from .replacements.low_rank import Start, factors_in
from .verdict import judge_block


class OneBlock(Rewriting):
    def setup(self) -> None:
        super().setup()
        self.student = self.modules["student"]
        self.recording = self.hparams.recording
        self.run_student = self.compiled(self.student)
        self._rewritten = dict[int, Graph]()
        self.float_steps = self.student.float_steps(self.hparams.schedule_steps)

    def before_reading(self, datasets: dict[str, auricle.Dataset]) -> None:
        super().before_reading(datasets)
        self.check_settings()
        splits = SPLITS if self.hparams.this_run.trains else ("valid", "test")
        folder = self.ranks.on_main(
            lambda: self.recording.make(vars(self.hparams), splits, self.outputs, self.stop.check)
        )
        self.recording.open(folder, Path(self.hparams.manifest_folder))

    def before_training(self, train_set: auricle.Dataset, valid_set: auricle.Dataset | None) -> None:
        super().before_training(train_set, valid_set)
        if self.hparams.checkpoint_at and valid_set is None:
            raise auricle.InputError(
                "checkpoint_at saves models as it validates, and nothing is held out. Set valid_share."
            )
        if augment := self.hparams.augment:
            self.teacher = Teacher(self.plan.teacher, self.plan.teacher_block)
            deviations = self.recording.deviations() if augment.gaussian else 0.0
            self.deviations = torch.as_tensor(deviations)
        if factors_in(self.student) and not self.hparams.this_run.has_begun:
            start = Start(self.plan.source, self.plan.block)
            sample = self.recording.sample(self.hparams.start_examples)
            self.student.load_state_dict(self.ranks.on_main(lambda: start.watch(sample).weights_for(self.student)))

    def check_settings(self) -> None:
        """What would spoil the export must show before the training."""
        hparams = self.hparams
        if not all(type(step) is int and 0 < step <= hparams.max_steps for step in hparams.checkpoint_at):
            raise auricle.InputError(f"checkpoint_at must list steps from 1 to max_steps={hparams.max_steps}.")
        ends_early = hparams.max_epochs or hparams.schedule_steps > hparams.max_steps or hparams.checkpoint == "best"
        if ends_early and (self.student.int8 or hparams.structure == "sparse"):
            raise auricle.InputError("int8 and sparsity need the whole schedule. Use max_steps, and checkpoint=last.")
        deployment = self.deployment
        is_unusual = self.student.is_custom or self.plan.source.may_refuse_students()
        has_limits = deployment.converts or deployment.max_arena or deployment.must_be_faster
        if (is_unusual or has_limits) and not hparams.this_run.has_begun:
            model = deployment.sketched(self._spliced())
            self.ranks.on_main(lambda: self._check_limits(model))

    def _check_limits(self, model: Graph) -> None:
        """Memory and speed do not depend on what the student learns."""
        deployment = self.deployment
        refused = f"replacement={self.plan.name} is of no use in this block"
        if problem := deployment.beyond_arena(model):
            raise auricle.InputError(
                f"{refused}: {problem}. Choose another of either, or give the bytes that you can spare as --max_arena."
            )
        if deployment.must_be_faster:
            times = deployment.seconds([deployment.sketched(self.plan.source), model])
            if problem := deployment.too_slow(*times):
                raise auricle.InputError(f"{refused}: {problem}. Choose another of either, or use --blocks=auto.")

    def learning_rate_at(self, step: int) -> float:
        """Training in floats and training in int8 each get a whole schedule."""
        schedule = self.hparams.lr_schedule
        int8_steps = self.hparams.schedule_steps - self.float_steps
        if not (self.float_steps and int8_steps):
            return schedule(step)
        if step <= self.float_steps:
            return replace(schedule, steps=self.float_steps)(step)
        return replace(schedule, steps=int8_steps)(step - self.float_steps)

    def on_step_start(self, step: int) -> None:
        is_trial = self.phase is auricle.Phase.TRIAL  # the last step takes the most memory
        self.student.move_to(self.hparams.schedule_steps if is_trial else step, self.hparams.schedule_steps)
        if self.student.int8 and step == self.float_steps + 1:
            self.optimizer.state.clear()

    def on_stage_start(self, stage: Stage, epoch: int | None = None) -> None:
        self.student.move_to(self.step, self.hparams.schedule_steps)

    def validates_at(self, step: int) -> bool:
        return super().validates_at(step) or step in self.hparams.checkpoint_at

    def summarise(self, stage: Stage, metrics: dict[str, float], clips: list[auricle.Clip]) -> dict[str, float]:
        """At the end and at `checkpoint_at`, the whole model is saved, and compared with the original."""
        if self.phase is auricle.Phase.VALIDATE and self.step not in self.hparams.checkpoint_at:
            return metrics
        ends = None if self.deployment.converts else self.plan.block[:2]  # a quantiser may fuse them away
        return metrics | self.report_on(self.rewritten(), self.card(), stage, clips, ends)

    def before_scoring(self, datasets: dict[str, auricle.Dataset]) -> bool:
        """A checkpoint from the middle of the run may not have been held to the budget yet."""
        return self.budget is not None and self.ranks.on_main(lambda: not self.validation())

    def validation(self) -> dict[str, Any]:
        """The report on this step's whole model, if there is one."""
        return read_json(self.outputs.folder / f"models/step-{self.step:08d}/report_valid.json")

    def judge(self, usual: Verdict, valid: list[dict[str, Any]]) -> Verdict:
        return self.with_costs(judge_block(usual, self.validation(), self.tested, self.budget))

    def export(self, folder: Path) -> None:
        if self.budget is None or self.validation().get("top1_agreement", -1) >= self.budget:
            self.write_model(folder, self.rewritten(), self.card())
        else:
            self.write_no_model(folder, self.judge(Verdict("unmeasured", f"This is step {self.step}."), []))

    def card(self) -> str:
        source = self.plan.source
        block = self.plan.block
        is_int8 = self.student.quantiser.active or (self.student.int8 and source.int8_throughout)
        kind = f"{self.plan.name}, {self.hparams.structure}" + ", int8" * is_int8
        if self.deployment.converts:
            kind += ". The whole model is in int8"
        return (
            f"# A model with one block rewritten by Auricle\n\nThe block from `{block.input}` to `{block.output}` of "
            f"`{source.path.name}` is now: {kind}. Updates: {self.step}. Its inputs and outputs are the original's.\n"
        )

    def rewritten(self) -> Graph:
        """The whole model with the student of this step in it."""
        if self.step not in self._rewritten:
            self._rewritten = {self.step: self.deployment.finished(self._spliced())}
        return self._rewritten[self.step]

    def _spliced(self) -> Graph:
        self.student.move_to(self.step, self.hparams.schedule_steps)
        return self.plan.source.splice({self.plan.block: self.student})
