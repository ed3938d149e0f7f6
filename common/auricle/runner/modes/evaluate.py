"""`--mode=evaluate`: score a checkpoint, or with none the model of `init_from`. A run's own files stay as they are."""

import itertools
import logging
import os
import time
from pathlib import Path

from auricle.data.clip import TRAINED_ON
from auricle.errors import InputError
from auricle.reporting.loggers.metrics_file import MetricsFile
from auricle.run.folder import RunFolder
from auricle.run.preparation import Preparation
from auricle.run.restart import data_locations
from auricle.runner.job import Job
from auricle.runner.modes.steps.results import get_ready_to_score, load_chosen_checkpoint, score, write_results

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    job.start()
    job.use_runs_model()
    path, manifests = job.ranks.on_main(lambda: _prepare(job))
    job.reports_to = own = job.reports_to or RunFolder(path, job.run.overwrite)
    brain, datasets = job.build_with_data(manifests, own)
    if job.run.has_begun():
        load_chosen_checkpoint(brain)
    get_ready_to_score(brain, datasets)
    splits = ("valid", "test", TRAINED_ON) if TRAINED_ON in datasets else ("valid", "test")
    write_results(brain, own, {split: score(brain, datasets, split, job.logger) for split in splits})
    log.info("The results are in %s.", own.results)


def _prepare(job: Job) -> tuple[Path, Path]:
    """Where the evaluation writes, and the manifests it reads."""
    run = own = job.run
    if not run.has_begun() and not job.options.init_from:
        raise InputError(f"{run.path} has no checkpoint to evaluate. Give a run's output_folder, or --init_from.")
    if run.record():
        own = run.inside(_new_name(run))
    job.lock(own)
    job.begin_reporting(own)
    job.logger = MetricsFile(own.path / "metrics.jsonl")
    job.logger.rewind(-1, -1)
    with job.stop.at_once():
        job.fetch_models()
        return own.path, _manifests(job, own)


def _new_name(run: RunFolder) -> str:
    stem = f"evaluations/{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if not (run.path / name).exists())


def _manifests(job: Job, own: RunFolder) -> Path:
    """The run's own, unless it is given other data."""
    values = job.settings.values()
    stored = Preparation(job.recipe.prepare, values, job.run)
    if own is not job.run and not stored.changed_settings():
        if stored.is_current():
            return job.run.manifests
        if job.run.record().get("data") == data_locations(job.options):
            values["mode"] = "prepare"  # the run's data was edited: split it as the run did
    Preparation(job.recipe.prepare, values, own, _run_of_model(job)).refresh()
    return own.manifests


def _run_of_model(job: Job) -> RunFolder | None:
    """The one that knows what the model has learnt from. An export that has left its run does not."""
    if job.run.has_begun():
        return job.run
    source = Path(os.path.realpath(str(job.options.init_from)))
    runs = (RunFolder(folder) for folder in (source, source.parent) if (folder / "manifests/summary.json").is_file())
    return next(runs, None)
