"""One start of a recipe: claim the run folder, prepare the data, build the Brain, and do what `mode` asks."""

import logging
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from speechbrain import Stage

from auricle.data.loader import Dataset
from auricle.errors import InputError
from auricle.export.pretrained import fetch_model
from auricle.files import staged_folder, write_json
from auricle.hparams.settings import Settings
from auricle.reporting.console import copy_console_to
from auricle.reporting.loggers import Logger, MetricsFile, finite_or_null, make_logger
from auricle.seeds import seed_globals
from auricle.training import hardware
from auricle.training.brain import StepBrain
from auricle.training.changes import take_model_settings
from auricle.training.check import check_run, describe_check
from auricle.training.checkpoints import MissingCheckpoint
from auricle.training.distributed import Ranks
from auricle.training.preparation import Preparation, Prepare
from auricle.training.restart import Restart, data_locations, what_decides_results
from auricle.training.run_folder import RunFolder
from auricle.training.signals import StopRequest
from auricle.training.watch import load_checkpoint, wait_for_checkpoint

log = logging.getLogger(__name__)

MakeDatasets = Callable[[dict[str, Any]], dict[str, Dataset]]


class Recipe(NamedTuple):
    brain: type[StepBrain]
    prepare: Prepare
    dataio_prepare: MakeDatasets


class Job:
    def __init__(self, recipe: Recipe, settings: Settings) -> None:
        self.recipe, self.settings = recipe, settings
        self.mode, self.run_folder = settings.values()["mode"], RunFolder(settings.values()["output_folder"])
        if self.mode == "check":
            settings.set("mode", "train")  # which is what the recipe must rehearse
            if self.run_folder.has_begun():  # its settings, manifests and status must stay as they are
                self.run_folder = RunFolder(self.run_folder.path / "check")
                settings.set("output_folder", str(self.run_folder.path))
        self._fix_schedule_length()
        self._leave_gpus_alone()
        self.training: StepBrain | None = None
        settings.check()
        self.values = settings.values()
        self.stop = StopRequest(self.values["max_minutes"])
        self.logger = Logger()
        self.reports_to: RunFolder | None = None  # set once this job has the right to write its status
        self.ranks: Ranks = settings.build("ranks")["ranks"]
        self.precision = hardware.choose_precision(self.values["precision"], self.ranks.device)
        hardware.set_threads(self.values["num_threads"], self.ranks.count_on_node)
        self.stop.listen()

    def run(self) -> None:
        modes = {
            "train": self._train,
            "prepare": self._prepare,
            "check": self._check,
            "evaluate": self._evaluate,
            "export": self._export,
            "watch": self._watch,
        }
        modes[self.mode]()

    def end(self, status: str, reason: str, exit_status: int, alone: bool = False) -> None:
        """Record how the job ended. With `alone`, the other ranks may not know, so this one writes it."""
        if self.reports_to is not None and (self.ranks.is_main or alone):
            if not alone or self.reports_to.status().get("status") == "running":  # the first to fail knows why
                self.reports_to.set_status(status, reason, exit_status)
            if self.training is not None:
                self.training.refresh_report()
        elif not self.ranks.is_main and exit_status:
            time.sleep(1)  # torchrun ends all ranks when one exits, and the main one is still writing
        self.logger.close(exit_status)

    def _leave_gpus_alone(self) -> None:
        """A login node has none, and beside a watcher the training job may need all their memory."""
        values = self.settings.values()
        if values["mode"] == "prepare" or (values["mode"], values["device"]) == ("watch", "auto"):
            self.settings.set("device", "cpu")
            self.settings.set("precision", "fp32")

    def _fix_schedule_length(self) -> None:
        values, run = self.settings.values(), self.run_folder
        if values["schedule_steps"] is None:
            first = run.record().get("schedule_steps") if run.has_begun() else None
            self.settings.set("schedule_steps", first or values["max_steps"])

    def _take_model_settings(self) -> None:
        if self.run_folder.has_begun():
            brain = self.recipe.brain
            take_model_settings(self.run_folder, self.settings, brain.free_keys | brain.data_keys)
            self.values = self.settings.values()

    def _prepare(self) -> None:
        if not self._claim_and_prepare() and self.run_folder.has_begun():
            self.ranks.on_main(lambda: self.run_folder.set_status("interrupted", "Prepared, and not yet finished."))
            self.reports_to = None
        log.info("The manifests are in %s.", self.run_folder.manifests)

    def _check(self) -> None:
        run = self.run_folder
        self._claim_and_prepare()
        hparams = self._build(run.manifests, run.path)
        datasets = self.recipe.dataio_prepare(hparams)
        with self.stop.at_once():
            facts = check_run(self.recipe.brain(hparams, self.stop), datasets)
        self.ranks.on_main(lambda: write_json(run.path / "check.json", facts))
        log.info(describe_check(facts))
        for warning in facts["warnings"]:
            log.warning(warning)

    def _train(self) -> None:
        run = self.run_folder
        if self._claim_and_prepare():
            log.info(
                "This run has already finished. Its results are in %s, and its model in %s.", run.results, run.export
            )
            return
        hparams = self._build(run.manifests, run.path)
        datasets = self.recipe.dataio_prepare(hparams)
        if "valid" not in datasets:
            log.warning("There is nothing to validate on. Add recordings, or give --valid_csv.")
        brain = self.recipe.brain(hparams, self.stop)
        self.ranks.on_main(self._start_loggers)
        brain.logger, self.training = self.logger, brain
        brain.fit(datasets["train"], datasets.get("valid"))

        valid = self._load_chosen_checkpoint(brain)
        results = self._score(brain, datasets, valid)
        self.ranks.on_main(lambda: write_json(run.results, results))
        self.ranks.on_main(lambda: self._write_export(brain))
        self.ranks.on_main(lambda: run.update_record(finished=what_decides_results(self.values)))
        log.info("Finished. The results are in %s, and the model in %s. See also report.html.", run.results, run.export)

    def _evaluate(self) -> None:
        """Scores a checkpoint, or with none the model of `init_from`. It writes nothing into a run's own files."""
        self._take_model_settings()
        path, manifests = self.ranks.on_main(self._prepare_evaluation)
        self.reports_to = self.reports_to or RunFolder(path)
        hparams = self._build(manifests, path)
        brain = self.recipe.brain(hparams, self.stop)
        if self.run_folder.has_begun():
            self._load_chosen_checkpoint(brain)
        results = self._score(brain, self.recipe.dataio_prepare(hparams), None)
        self.ranks.on_main(lambda: write_json(RunFolder(path).results, results))
        log.info("The results are in %s.", RunFolder(path).results)

    def _export(self) -> None:
        run = self.run_folder
        if not run.has_begun():
            raise InputError(f"{run.path} has no checkpoint to export. Give the output_folder of a training run.")
        self.ranks.on_main(run.lock)
        self._take_model_settings()
        brain = self.recipe.brain(self._build(run.manifests, run.path), self.stop)
        self._load_chosen_checkpoint(brain)
        self.ranks.on_main(lambda: self._write_export(brain))
        log.info("The model of step %d is in %s.", brain.step, run.export)

    def _watch(self) -> None:
        """Reads the run's manifests and checkpoints, and writes only into a folder of its own."""
        run, own = self.run_folder, RunFolder(self.run_folder.path / "watch")
        step, brain = self.ranks.on_main(lambda: self._begin_watching(own)), None
        self.reports_to = own
        while (
            found := self.ranks.on_main(partial(wait_for_checkpoint, run, step, self.values, self.stop))
        ) is not None:
            step = found
            if brain is None:  # only now is it sure that there are manifests
                self._take_model_settings()
                hparams = self._build(run.manifests, own.path)
                brain, datasets = self.recipe.brain(hparams, self.stop), self.recipe.dataio_prepare(hparams)
            try:
                load_checkpoint(brain, step)
            except MissingCheckpoint:
                log.warning("Step %d is passed over: its checkpoint is damaged, or was pruned first.", step)
                continue
            for split, stage in (("valid", Stage.VALID), ("test", Stage.TEST)):
                if split in datasets and (split == "valid" or self.values["watch_test"]):
                    self.logger.log(step, split, brain.evaluate(datasets[split], stage))
            if self.values["watch_export"]:
                self.ranks.on_main(partial(self._write_export, brain, own.path / f"export-{step:08d}"))
            self.ranks.on_main(partial(own.update_record, watched_step=step))
        log.info("The run has ended. The scores of its checkpoints are in %s.", own.path / "metrics.jsonl")

    def _begin_watching(self, own: RunFolder) -> int:
        """Returns the last step that an earlier watcher dealt with."""
        own.lock()
        self._begin_reporting(own)
        step, metrics = own.record().get("watched_step", -1), MetricsFile(own.path / "metrics.jsonl")
        metrics.keep_until({"valid": step, "test": step})
        self.logger = Logger([metrics])
        return step

    def _claim_and_prepare(self) -> bool:
        """Returns whether the run had finished already."""
        finished = self.ranks.on_main(self._check_and_record)
        self.reports_to = self.run_folder
        return finished

    def _check_and_record(self) -> bool:
        run = self.run_folder
        run.lock()
        restart = Restart(run, self.settings, self.recipe.brain.free_keys)
        if not restart.begun:
            self._begin_reporting(run)
        with self.stop.at_once():
            preparation = Preparation(self.recipe.prepare, self.values, run.manifests)
            preparation.refresh(restart.consent if restart.begun else None)
            self._fetch_models()
        if restart.has_finished():
            return True
        if restart.begun:
            self._begin_reporting(run)
        machine = {"device": self.ranks.device.type, "precision": self.precision}
        machine |= {"ranks": str(self.ranks.count), "num_threads": str(torch.get_num_threads())}
        restart.write_down(machine if self.mode == "train" else None)
        return False

    def _prepare_evaluation(self) -> tuple[Path, Path]:
        """Where the evaluation writes, and the manifests it reads: the run's own, unless given other data."""
        run = own = self.run_folder
        if not run.has_begun() and not self.values["init_from"]:
            raise InputError(f"{run.path} has no checkpoint to evaluate. Give a run's output_folder, or --init_from.")
        if run.record():
            own = RunFolder(run.path / "evaluations" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")
        own.lock()
        self._begin_reporting(own)
        self.logger = Logger([MetricsFile(own.path / "metrics.jsonl")])
        self.logger.rewind(-1, -1)
        with self.stop.at_once():
            self._fetch_models()
            stored = Preparation(self.recipe.prepare, self.values, run.manifests)
            values, same_settings = self.values, own is not run and not stored.changed_settings()
            if same_settings and stored.is_current():
                return own.path, run.manifests
            if same_settings and run.record().get("data") == data_locations(self.values):
                values = values | {"mode": "prepare"}  # the run's data was edited: split it as the run did
            Preparation(self.recipe.prepare, values, own.manifests).refresh()
        return own.path, own.manifests

    def _begin_reporting(self, folder: RunFolder) -> None:
        self.reports_to = folder
        folder.set_status("running")
        copy_console_to(folder.path / "train_log.txt")

    def _start_loggers(self) -> None:
        self.logger = make_logger(self.run_folder.path, self.run_folder.record()["id"], self.values)

    def _fetch_models(self) -> None:
        for key, option in self.settings.options.items():
            if "model" in option.rule.alternatives and self.values.get(key):
                fetch_model(self.values[key])

    def _build(self, manifests: Path, results: Path) -> dict[str, Any]:
        seed_globals(self.values["seed"])  # modules draw their first weights as they are built
        keys = [key for key in self.settings.options if key != "ranks"]
        folders = {"manifest_folder": str(manifests), "results_folder": str(results)}
        return self.settings.build(*keys) | folders | {"ranks": self.ranks}

    def _load_chosen_checkpoint(self, brain: StepBrain) -> dict[str, float] | None:
        """Returns its validation metrics, if it has any."""
        reached, checkpoint = brain.step, load_checkpoint(brain, self.values["checkpoint"])
        if brain.step < reached and self.values["checkpoint"] == "last":
            log.warning("The model collapsed after step %d, so that checkpoint is used.", brain.step)
        log.info("Using the checkpoint of step %d.", brain.step)
        return checkpoint.meta["valid"]

    def _score(self, brain: StepBrain, datasets: dict[str, Dataset], valid: dict[str, float] | None) -> dict[str, Any]:
        scores = {"valid": valid or {}, "test": {}}
        for split, stage in (("valid", Stage.VALID), ("test", Stage.TEST)):
            if split in datasets and not scores[split]:
                scores[split] = brain.evaluate(datasets[split], stage)
                if scores[split] and (split == "test" or self.values["mode"] == "evaluate"):
                    self.logger.log(brain.step, split, scores[split])
        return {"step": brain.step, **{split: finite_or_null(metrics) for split, metrics in scores.items()}}

    def _write_export(self, brain: StepBrain, folder: Path | None = None) -> None:
        brain.modules.eval()
        with staged_folder(folder or self.run_folder.export) as staging, brain.averaged():
            brain.export(staging)
