"""`--mode=export`: write the export from one of the run's checkpoints."""

import logging

from auricle.errors import InputError
from auricle.runner.job import Job
from auricle.runner.modes.steps.ending import require_model
from auricle.runner.modes.steps.results import load_chosen_checkpoint, protect_export, write_export

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    job.start()
    run = job.run
    if not run.has_begun():
        raise InputError(f"{run.path} has no checkpoint to export. Give the output_folder of a training run.")
    job.ranks.on_main(lambda: job.lock(run))
    job.ranks.on_main(lambda: protect_export(run))
    job.use_runs_model()
    brain = job.make_brain(job.build(run.manifests, run), run)
    load_chosen_checkpoint(brain)
    write_export(brain, run)
    require_model(run)
    log.info("The model of step %d is in %s.", brain.step, run.export)
