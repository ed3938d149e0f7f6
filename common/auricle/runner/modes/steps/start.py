"""From a claimed run folder to a Brain that is ready to train. A run's record changes only once all has gone well."""

import gc
import logging
import time
from dataclasses import replace

import numpy as np
import torch

from auricle.config.document import LIBRARY_DEFAULTS, keys_in
from auricle.config.tracking import Tracked
from auricle.config.unread import unread_keys
from auricle.data.loader import Dataset
from auricle.errors import InputError
from auricle.export.sizes import model_sizes
from auricle.run.folder import Record
from auricle.run.preparation import Preparation, read_summary, settle_manifests
from auricle.run.restart import Restart
from auricle.runner.job import Job
from auricle.runner.modes.steps.schedule import steps_that_fit
from auricle.training.brain import StepBrain
from auricle.training.parts import Parts
from auricle.training.sizing import fit_to_ranks, largest_that_fits
from auricle.training.speechbrain_hooks import uncalled_hooks

log = logging.getLogger(__name__)

_ENOUGH_ROWS = 10**6  # to size micro-batches by
_LONGEST_REBUILD = 20.0  # seconds; the first build may also fill a store, which the second finds full


class Start:
    """`restart` exists on the main rank only."""

    def __init__(self, job: Job, is_new: bool | None = None) -> None:
        self.job = job
        self.run = job.run
        self.has_begun = job.ranks.on_main(job.run.has_begun)
        self.is_new = not self.has_begun if is_new is None else is_new  # a run that has begun is refused nothing new
        self.warnings: list[str] = []
        self.fitted = Record() if self.has_begun else Record(fitted_accumulation=False)
        self._objections(uncalled_hooks(job.brain_class))
        if job.options.fit_schedule and not self.has_begun:
            if job.options.max_minutes is None:
                raise InputError("fit_schedule needs the time to fit into. Add --max_minutes.")
            if job.options.max_epochs or not job.schedule_follows_steps or job.has_typed_steps:
                raise InputError(
                    "fit_schedule chooses the run's length. Leave out --max_steps, and set max_epochs and "
                    "schedule_steps to null."
                )

    def prepare(self) -> bool:
        """Claim the folder, and bring the manifests up to date. Returns whether the run had finished already."""
        job = self.job
        has_finished = job.ranks.on_main(self._prepare_on_main)
        if not self.has_begun:
            job.reports_to = self.run
        return has_finished

    def _prepare_on_main(self) -> bool:
        job = self.job
        run = self.run
        job.lock(run)
        self.restart = Restart(run, job.settings, job.begun(), job.keys.free)
        if not self.has_begun:
            job.begin_reporting(run)
        elif job.options.mode == "train":
            job.reports_stops_to = run
        settle_manifests(run)
        job.resources.callback(settle_manifests, run)
        with job.stop.at_once():
            preparation = Preparation(job.recipe.prepare, job.settings.values(), run)
            summary = preparation.refresh(self.restart if self.has_begun else None)
            job.read_keys |= summary["settings"].keys()
            job.fetch_models()
        if not self.has_begun:
            self.restart.write_down(Record())
        return self.restart.has_finished()

    def build(self) -> tuple[StepBrain, dict[str, Dataset]]:
        """A new run also gets its length here, where that is left to Auricle."""
        job = self.job
        if job.must_size_run:
            summary = read_summary(self.run.manifests)
            assert summary is not None
            hours = summary["kept"]["train"]["seconds"] / 3600
            values = Tracked(job.settings.values() | {"ranks": job.ranks}, job.read_keys)
            job.plan(job.brain_class.steps_for(values, hours))
            if not job.options.fit_schedule:
                log.info("max_steps=%d, for %.0f minutes of training audio.", job.options.max_steps, 60 * hours)
        if job.options.fit_schedule and not self.has_begun:
            job.plan(self._rehearse())
            gc.collect()  # the rehearsal's model must not stay in memory
        return self._build()

    def _rehearse(self) -> int:
        started = time.monotonic()
        brain, datasets = self._build()
        seconds_to_build = min(time.monotonic() - started, _LONGEST_REBUILD)
        return steps_that_fit(self.job, brain, datasets, seconds_to_build)

    def _build(self) -> tuple[StepBrain, dict[str, Dataset]]:
        brain, datasets = self.job.build_with_data(self.run.manifests, self.run)
        if "train" not in datasets:
            raise InputError(f"{self.run.manifests}/train.csv has no rows. Delete it, and the run writes it anew.")
        brain.before_training(datasets["train"], datasets.get("valid"))
        if self.job.must_fit_micro_batches:
            self._fit_micro_batches(brain, datasets["train"])
            self.job.must_fit_micro_batches = False
        return brain, datasets

    def check_keys(self, at_end: bool = False) -> list[str]:
        """On the main rank, once the recipe has had its chance to read them. Returns all warnings so far."""
        read = self.job.read_keys | keys_in(LIBRARY_DEFAULTS) | Parts.__annotations__.keys()
        unread = unread_keys(self.job.settings, read)
        if at_end:
            warnings = self.warnings + [each.message for each in unread]
            for warning in warnings:
                log.warning(warning)
            return warnings
        if self.is_new and (mistakes := [each.message for each in unread if each.is_mistake]):
            raise InputError("\n".join(mistakes))
        suspects = [each.message for each in unread if each.is_suspect]
        for warning in suspects:
            log.warning(warning)
        return self.warnings + suspects

    def write_down(self, brain: StepBrain, warnings: list[str]) -> None:
        """On the main rank: everything that the first checkpoint will depend on."""
        job = self.job
        parts = brain.harness.parts
        for name, facts in parts.this_run.new_facts.items():
            self.run.outputs.write_json(f"{name}.json", facts)
        hardware = {"device": job.ranks.device.type, "precision": job.precision}
        hardware |= {"ranks": str(job.ranks.count), "num_threads": str(torch.get_num_threads())}
        hardware["parallel"] = "fsdp" if brain.harness.parallel.is_sharded else "ddp"
        parts.checkpointer.kept_steps |= set(self.restart.milestones())
        kept = job.dependencies.keep(self.run.outputs)
        sizes = _sizes(brain, is_from_elsewhere=bool(kept))
        self.restart.write_down(
            Record(hardware=hardware, dependencies=kept, sizes=sizes, warnings=warnings) | self.fitted
        )
        settle_manifests(self.run, is_recorded=True)

    def _objections(self, messages: list[str]) -> None:
        if messages and self.is_new:
            raise InputError("\n".join(messages))
        for message in messages:
            log.warning(message)
        self.warnings += messages

    def _fit_micro_batches(self, brain: StepBrain, dataset: Dataset) -> None:
        job = self.job
        parts = brain.harness.parts
        ranks = self.job.ranks
        log.info("Finding the largest micro-batch that fits. If the job is killed here, give micro_batch_seconds.")
        if (rows := len(dataset.manifest)) > _ENOUGH_ROWS:
            dataset = replace(dataset, manifest=dataset.manifest.select(np.arange(0, rows, rows // _ENOUGH_ROWS)))
        largest = largest_that_fits(brain, dataset, parts.accumulation.limit(float("inf")))
        fit = ranks.on_main(
            lambda: fit_to_ranks(dataset.manifest.durations, parts.batching, parts.accumulation, ranks.count, largest)
        )
        log.info(
            "micro_batch_seconds=%g: the busiest rank has %.2f times the mean load.", fit.micro_batch_seconds, fit.load
        )
        self.fitted = Record(fitted_accumulation=fit.fixed_accumulation != parts.accumulation.fixed)
        if self.fitted["fitted_accumulation"]:
            log.warning(
                "To keep %d ranks busy, an update is %d micro-batches. That is about %.0f s of audio, and "
                "update_seconds asks for %.0f. To have that size, use fewer ranks or give micro_batch_seconds.",
                ranks.count,
                fit.fixed_accumulation,
                fit.update_seconds,
                parts.accumulation.update_seconds,
            )
            job.settings.set("fixed_accumulation", fit.fixed_accumulation)
        job.settings.set("micro_batch_seconds", fit.micro_batch_seconds)
        rebuilt = job.settings.build("batching", "accumulation")
        for key in ("micro_batch_seconds", "fixed_accumulation", "batching", "accumulation"):
            setattr(brain.hparams, key, rebuilt[key])


def _sizes(brain: StepBrain, is_from_elsewhere: bool) -> dict[str, object]:
    sizes: dict[str, object] = {}
    for module in brain.modules.modules() if is_from_elsewhere else ():
        config = getattr(module, "config", None)
        config = getattr(config, "__dict__", config)
        if isinstance(config, dict):
            sizes |= model_sizes(config)
    return sizes | {"parameters": sum(parameter.numel() for parameter in brain.modules.parameters())}
