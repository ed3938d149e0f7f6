"""One start of a recipe: what every mode needs, and nothing of what any one mode does."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from auricle import devices
from auricle.config.keys import library_keys, recipe_keys
from auricle.config.settings import Settings
from auricle.config.tracking import Tracked
from auricle.console import LogFile
from auricle.console import log as root_log
from auricle.data.loader import Dataset
from auricle.errors import InputError, RunEnded
from auricle.export.pretrained import fetch_model
from auricle.files.dependencies import Dependencies
from auricle.files.reading import assuming_encoding
from auricle.options import Options
from auricle.reporting.loggers.base import Logger
from auricle.run.folder import Record, RunFolder
from auricle.run.preparation import Prepare
from auricle.run.signals import StopRequest
from auricle.run.stored_settings import StoredSettings
from auricle.seeds import seed_globals
from auricle.training.brain import StepBrain
from auricle.training.parts import Parts, check_parts

log = logging.getLogger(__name__)

MakeDatasets = Callable[[dict[str, Any]], dict[str, Dataset]]
ChooseBrain = Callable[[dict[str, Any]], type[StepBrain]]
_UNFITTED_SECONDS = 60.0  # stands in for micro_batch_seconds=auto until a training start has fitted it
_UNPLANNED_STEPS = 1000  # the same for max_steps=auto


Datasets = dict[str, Dataset]


class Recipe(NamedTuple):
    brain: type[StepBrain] | ChooseBrain
    prepare: Prepare
    dataio_prepare: MakeDatasets


class Job:
    """A mode may change `settings` first, and then calls `start`. What `resources` holds ends with the job."""

    def __init__(self, recipe: Recipe, settings: Settings, resources: ExitStack) -> None:
        self.recipe = recipe
        self.settings = settings
        self.resources = resources
        self.run = RunFolder(self.options.output_folder, self.options.overwrite)
        self.keys = recipe_keys(settings.recipe_folder, recipe.brain)
        self.logger = Logger()
        self.log_file = LogFile()
        self.dependencies = Dependencies(self.run.path)
        self.read_keys: set[str] = set()
        self.reports_to: RunFolder | None = None  # set once this job has the right to write its status
        self.reports_stops_to: RunFolder | None = None  # before that, a cluster must still learn of a stop
        self.before_ending: Callable[[], None] = lambda: None
        self.choose_data: Callable[[StepBrain, Datasets], Datasets] = lambda _, datasets: datasets
        self.has_started = False
        self.started_at = time.monotonic()
        root_log.addHandler(self.log_file)
        resources.callback(root_log.removeHandler, self.log_file)
        self.has_typed_steps = "max_steps" in settings.overridden and not settings.holds("max_steps", "auto")
        self._fill_added_keys()
        self._take_from_run()

    @property
    def options(self) -> Options:
        return self.settings.plain

    @property
    def brain_class(self) -> type[StepBrain]:
        brain = self.recipe.brain
        return brain if isinstance(brain, type) else brain(self.settings.values())

    def start(self) -> None:
        """Check the settings, meet the other ranks, and begin to listen for signals."""
        self.settings.check()
        if "modules" not in self.settings.options:
            names = ", ".join(sorted(path.name for path in self.settings.recipe_folder.glob("hparams/*.yaml")))
            raise InputError(
                f"{self.settings.path} builds no `modules`. Start it with `extends: NAME`, naming one of {names}."
            )
        options = self.options
        self.resources.enter_context(assuming_encoding(options.encoding))
        self.resources.enter_context(self.dependencies.in_use())
        self.stop = StopRequest(options.max_minutes)
        check_parts(built := self.settings.build("ranks"))
        self.ranks = Parts(built).ranks
        self.has_started = True
        self.precision = devices.choose_precision(options.precision, self.ranks.device)
        devices.set_threads(options.num_threads, self.ranks.count_on_node)
        self.resources.enter_context(self.stop.listening())

    def end(self, status: str, reason: str, exit_status: int, alone: bool = False) -> None:
        """Record how the job ended. With `alone`, the other ranks may not know, so this one writes it."""
        if not self.has_started:
            return
        folder = self.reports_to or (self.reports_stops_to if status == "interrupted" else None)
        if folder is not None and (self.ranks.is_main or alone):
            if not alone or folder.status().get("status") == "running":  # the first to fail knows why
                folder.set_status(status, reason, exit_status)
            self.before_ending()
        elif not self.ranks.is_main and exit_status:
            time.sleep(1)  # torchrun ends all ranks when one exits, and the main one is still writing
        self.logger.close(exit_status)

    def fail(self, ended: RunEnded, alone: bool) -> None:
        self.log_file.handle(logging.makeLogRecord({"msg": str(ended), "levelname": "ERROR"}))
        with suppress(OSError):  # a full disk must not hide the message
            self.end(ended.status, str(ended), ended.exit_status, alone)

    def begun(self) -> StoredSettings | None:
        """The settings that the run began with, if it has checkpoints."""
        return (
            StoredSettings(self.run, self.settings, self.keys.before, self.keys.renamed)
            if self.run.has_begun()
            else None
        )

    def plan(self, steps: int) -> None:
        """Give a new run so many updates, and schedules of that length."""
        self.settings.set("max_steps", steps)
        if self.schedule_follows_steps:
            self.settings.set("schedule_steps", steps)

    def use_cpu(self) -> None:
        self.settings.set("device", "cpu")
        self.settings.set("precision", "fp32")

    def use_runs_model(self) -> None:
        """For a mode that loads the run's weights, and does not train them."""
        if begun := self.begun():
            begun.take_model_settings(self.keys.free | self.keys.data)
            self.dependencies.add_kept(self.run.record().get("dependencies", {}))  # a watcher may be there first

    def lock(self, folder: RunFolder) -> None:
        self.resources.enter_context(folder.locked())

    def begin_reporting(self, folder: RunFolder) -> None:
        """On the main rank."""
        self.reports_to = folder
        folder.set_status("running")
        self.log_file.write_to(folder.path / "train_log.txt")

    def fetch_models(self) -> None:
        values = self.settings.values()
        for key, option in self.settings.options.items():
            if "model" in option.rule.alternatives and values.get(key):
                fetch_model(str(values[key]))

    def build(self, manifests: Path, results: RunFolder) -> Tracked:
        seed_globals(self.options.seed)  # modules draw their first weights as they are built
        built = self.settings.build(*(key for key in self.settings.options if key != "ranks"))
        check_parts(built)
        folders = {"manifest_folder": str(manifests), "results_folder": str(results.path)}
        return Tracked(built | folders | {"ranks": self.ranks}, self.read_keys)

    def make_brain(self, hparams: Tracked, results: RunFolder) -> StepBrain:
        brain = self.brain_class(hparams, self.stop)
        brain.harness.outputs = results.outputs
        return brain

    def build_with_data(self, manifests: Path, results: RunFolder) -> tuple[StepBrain, dict[str, Dataset]]:
        hparams = self.build(manifests, results)
        datasets = self.recipe.dataio_prepare(hparams)
        brain = self.make_brain(hparams, results)
        datasets = self.choose_data(brain, datasets)
        brain.before_reading(datasets)
        return brain, datasets

    def _fill_added_keys(self) -> None:
        """A YAML that stands alone, such as a run's hyperparams.yaml, lacks the keys that came after it."""
        for key, old_behaviour in self.keys.before.items():
            if key not in self.settings.options:
                self.settings.set(key, old_behaviour)

    def _take_from_run(self) -> None:
        """Fill in what the first start decided: its defaults, the schedules' length and the micro-batches' size."""
        begun = self.begun()
        record = self.run.record() if begun else Record()
        self.dependencies.add_kept(record.get("dependencies", {}))
        if begun:
            self._take_fitted_size(begun)
            self._take_planned_steps(begun)
            self._take_encoding(begun)
            begun.keep_defaults(harmless=library_keys().free - library_keys().rescoring - {"precision"})
        self.must_fit_micro_batches = self.settings.holds("micro_batch_seconds", "auto")
        if self.must_fit_micro_batches:
            self.settings.set("micro_batch_seconds", _UNFITTED_SECONDS)
        self.must_size_run = self.settings.holds("max_steps", "auto")
        if self.must_size_run:
            self.settings.set("max_steps", _UNPLANNED_STEPS)
        self.schedule_follows_steps = self.settings.holds("schedule_steps", None)
        if self.schedule_follows_steps:
            self.settings.set("schedule_steps", record.get("schedule_steps") or self.options.max_steps)

    def _take_planned_steps(self, begun: StoredSettings) -> None:
        was_fitted = begun.written.get("fit_schedule") and self.settings.holds("fit_schedule", True)
        keeps_fit = was_fitted and not self.has_typed_steps
        if (keeps_fit or self.settings.holds("max_steps", "auto")) and "max_steps" in begun.written:
            begun.take("max_steps")

    def _take_encoding(self, begun: StoredSettings) -> None:
        """The run's tables must read as they did. For runs from before `hold_out`, the default was cp1252."""
        if self.settings.holds("encoding", None):
            self.settings.set(
                "encoding", begun.written.get("encoding") or ("cp1252" if "hold_out" in begun.lacked else None)
            )

    def _take_fitted_size(self, begun: StoredSettings) -> None:
        if self.run.record().get("fitted_accumulation") and self.settings.holds("fixed_accumulation", None):
            begun.take("fixed_accumulation")
        if self.settings.holds("micro_batch_seconds", "auto") and "micro_batch_seconds" in begun.written:
            begun.take("micro_batch_seconds")
            log.info("Keeping micro_batch_seconds=%s, which the run began with.", self.options.micro_batch_seconds)
