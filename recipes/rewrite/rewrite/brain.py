"""What the rewrite of one block and that of a whole model share: the budget, the reports and the export."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from speechbrain import Stage

import auricle
from auricle.data import ListBatch
from auricle.files import note_dependency, write_text
from auricle.reporting import Verdict, progress_bar

from .data.inputs import BATCH_SIZE, Batch, Inputs
from .data.labels import find_labels
from .deployment import CALIBRATION, Deployment
from .graphs.graph import Graph
from .report import compare, costs, describe_needs, new_operators
from .verdict import with_speed

_USUAL_BUDGET = 0.98


class HostBatch(ListBatch):
    """It stays on the host to be augmented, or the teacher would have to fetch its inputs back from the device."""

    def to(self, *arguments: Any, **options: Any) -> Self:
        return self

    def pin_memory(self) -> Self:
        return self


def clips_of(dataset: auricle.Dataset) -> Iterator[auricle.Clip]:
    return (dataset.manifest[row] for row in range(len(dataset.manifest)))


class Rewriting(auricle.StepBrain):
    def setup(self) -> None:
        self.plan = self.hparams.plan
        self.tested = dict[str, float]()
        self.last_report: dict[str, Any] = {}
        self.needs = ""  # of the model in that report
        self.deployment = Deployment(self.hparams)
        self.inputs = Inputs(self.plan.source, vars(self.hparams))
        given = self.hparams.min_agreement
        self.budget: Any = self._usual_budget() if given == "auto" else given
        if self.budget == 0 and not self.plan.searches:
            self.budget = None
        if self.budget is not None and not self.plan.source.class_count():
            raise auricle.InputError(
                f"min_agreement compares choices along the last axis of the first output, and {self.plan.source.path} "
                "has none to make there. Rewrite one block, without min_agreement."
            )

    def _usual_budget(self) -> float | None:
        """A model that makes no choice has no agreement. A run that began without a budget ends without one."""
        run = self.hparams.this_run
        has_budget = bool(self.plan.source.class_count()) and not run.has_begun
        began_with_one = run.began_with("budget", lambda: {"has_budget": has_budget})["has_budget"]
        return _USUAL_BUDGET if self.plan.searches or began_with_one else None

    def before_reading(self, datasets: dict[str, auricle.Dataset]) -> None:
        clips = (clip for dataset in datasets.values() for clip in clips_of(dataset))
        self.labels = find_labels(vars(self.hparams), self.plan.teacher, clips)

    def before_training(self, train_set: auricle.Dataset, valid_set: auricle.Dataset | None) -> None:
        if self.budget is not None and valid_set is None:
            raise auricle.InputError(
                "min_agreement is checked on validation data, and there is none. Set valid_share, or --min_agreement=0."
            )
        beside = self.plan.source.path.parent
        note_dependency(self.hparams.model, [beside / Path(name).name for name in self.hparams.copied_files])
        if self.deployment.converts:
            self.ranks.on_main(lambda: self._save_calibration(train_set))

    def _save_calibration(self, train_set: auricle.Dataset) -> None:
        clips = list(clips_of(train_set.sample(self.hparams.calibration_examples)))
        batches = [batch for _, batch in self.batches(clips, "Reading")]
        if not batches:
            raise auricle.InputError("None of the examples to calibrate int8 on can be read. Mend the training data.")
        with self.outputs.file(CALIBRATION) as file:
            np.savez(file, *(np.concatenate([batch[name] for batch in batches]) for name in self.plan.source.inputs))

    def batches(self, clips: list[auricle.Clip], purpose: str) -> Iterator[Batch]:
        count = -(-len(clips) // BATCH_SIZE)
        batches = self.inputs.batches(clips, self.stop.check)
        yield from progress_bar(purpose, count, "batch", transient=True, iterable=batches)

    def report_on(
        self, rewritten: Graph, card: str, stage: Stage, clips: list[auricle.Clip], ends: tuple[str, str] | None = None
    ) -> dict[str, float]:
        """Save a whole model in models/, compare it with the original, and return its errors."""
        name = f"models/step-{self.step:08d}"
        if stage == Stage.VALID or not (self.outputs.folder / name).exists():
            with self.outputs.subfolder(name) as staging:
                self.write_model(staging, rewritten, card)

        batches = self.batches(clips, "Comparing")
        errors = compare(self.plan.reference, rewritten, ends[1] if ends else None, batches, self.labels)
        columns = self._costs_beside(rewritten, ends, clips[0])
        report = {"step": self.step, "examples": len(clips), **errors, **columns}
        report |= {"runtime": self.deployment.runtime, "new_operators": new_operators(self.plan.original, rewritten)}
        self.outputs.write_json(f"{name}/report_{self.split_of(stage)}.json", report)
        self.last_report = report
        self.needs = describe_needs(self.plan.original, rewritten)

        before = columns["before"]
        after = columns["after"]
        rows = [{"cost": key} | {title: column[key] for title, column in columns.items()} for key in before]
        self.log_table(f"Before and after, step {self.step}", rows)
        auricle.log.info("%s: %s", name, ", ".join(f"{key} {before[key]:,} -> {after[key]:,}" for key in before))
        self.tested = errors if stage == Stage.TEST else {}
        return errors

    def _costs_beside(self, rewritten: Graph, ends: tuple[str, str] | None, clip: auricle.Clip) -> dict[str, Any]:
        """`plain` has no layer replaced. It is there if int8 or a faster front end make it differ from the original."""
        graphs = {"before": self.plan.original, "plain": self.deployment.plain, "after": rewritten}
        if graphs["plain"] is graphs["before"]:
            del graphs["plain"]
        times = self.deployment.seconds(list(graphs.values()), self.inputs.read(clip))
        return {title: costs(graphs[title], ends, seconds) for title, seconds in zip(graphs, times, strict=True)}

    def with_costs(self, verdict: Verdict) -> Verdict:
        """With what the model that was last reported on takes of a device."""
        if not self.last_report:
            return verdict
        wants_speed = self.hparams.minimise in ("operations", "latency") and self.hparams.structure == "plain"
        verdict = with_speed(verdict, self.last_report, wants_speed)
        return Verdict(verdict.word, f"{verdict.reason} {self.needs}")

    def write_model(self, folder: Path, rewritten: Graph, card: str) -> None:
        (folder / rewritten.file_name).write_bytes(rewritten.to_bytes())
        for name in (Path(str(name)).name for name in self.hparams.copied_files):
            if (beside := self.plan.source.path.with_name(name)).is_file() and name != rewritten.file_name:
                shutil.copyfile(beside, folder / name)
        write_text(folder / "README.md", f"{card}\n{describe_needs(self.plan.original, rewritten)}\n")

    def write_no_model(self, folder: Path, verdict: Verdict) -> None:
        write_text(folder / "README.md", f"# No model was exported\n\n{verdict.reason}\n")
        auricle.log.warning("No model is exported. %s", verdict.reason)
