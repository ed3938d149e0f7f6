"""`--mode=train`: prepare, train or carry on, test, and export."""

import logging

from auricle.reporting.loggers import make_logger
from auricle.reporting.loggers.base import Logger
from auricle.runner.job import Job
from auricle.runner.modes.steps.ending import require_model
from auricle.runner.modes.steps.results import (
    get_ready_to_score,
    load_chosen_checkpoint,
    protect_export,
    score,
    write_export,
    write_results,
)
from auricle.runner.modes.steps.start import Start
from auricle.training.brain import StepBrain

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    job.start()
    run = job.run
    start = Start(job)
    if start.prepare():
        job.reports_to = run
        require_model(run)
        log.info("This run has already finished. Its results are in %s, and its model in %s.", run.results, run.export)
        return
    job.ranks.on_main(lambda: protect_export(run))
    brain, datasets = start.build()
    if "valid" not in datasets:
        log.warning("There is nothing to validate on. Add recordings, or give --valid_csv.")
    brain.harness.when_ready = lambda: _begin(job, start, brain)
    brain.fit(datasets["train"], datasets.get("valid"))

    valid = load_chosen_checkpoint(brain)
    if get_ready_to_score(brain, datasets) or not valid:
        valid = score(brain, datasets, "valid", Logger())
    write_results(brain, run, {"valid": valid, "test": score(brain, datasets, "test", job.logger)})
    write_export(brain, run)
    job.ranks.on_main(
        lambda: run.update_record(warnings=start.check_keys(at_end=True), finished=start.restart.what_decides_results())
    )
    require_model(run)
    log.info("Finished. The results are in %s, and the export in %s. See also report.html.", run.results, run.export)


def _begin(job: Job, start: Start, brain: StepBrain) -> None:
    """The weights are loaded and the trial has passed, so from here on this start speaks for the run."""

    def on_main() -> None:
        warnings = start.check_keys()
        extra = brain.harness.parts.extra_loggers
        job.logger = make_logger(job.run.path, start.restart.id, job.settings.values(), extra)
        job.begin_reporting(job.run)
        start.write_down(brain, warnings)

    job.ranks.on_main(on_main)
    job.reports_to = job.run
    job.before_ending = brain.refresh_report
    brain.logger = job.logger
    brain.harness.keeps_rejections = True
