"""`--mode=check`: what a run will cost, and what looks unwise about it."""

import logging
import time

from auricle.data.cleaning.advice import cleaning_advice
from auricle.errors import import_extra
from auricle.inference.store import counting_fills
from auricle.runner.job import Job
from auricle.runner.modes.steps.forecast import Besides, describe, forecast
from auricle.runner.modes.steps.sample import Sample
from auricle.runner.modes.steps.start import Start
from auricle.training.checkpoint.warm_start import warm_start
from auricle.training.loop import TrainingLoop

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    job.settings.set("mode", "train")  # which is what the recipe must rehearse
    has_begun = job.run.has_begun()
    if has_begun:  # its settings, manifests and status must stay as they are
        job.run = job.run.inside("check")
        job.settings.set("output_folder", str(job.run.path))
    job.start()
    options = job.options
    start = Start(job, is_new=not has_begun)
    for is_wanted, package in ((options.tensorboard, "tensorboard"), (options.wandb_project, "wandb")):
        if is_wanted:
            import_extra(package, package)
    start.prepare()
    with job.stop.at_once():
        sample = Sample()
        job.choose_data = sample.choose
        with counting_fills() as filling:
            brain, datasets = start.build()
        rest = sample.rest_of(filling, job.ranks.count)
        starting = time.monotonic() - job.started_at + rest.seconds
        loop = TrainingLoop(brain, datasets["train"], datasets.get("valid"))
        loop.check_chosen_checkpoint()
        if options.warm_start and not has_begun:
            warm_start(brain.modules, options.warm_start)
        besides = Besides(starting, brain.seconds_to_finish(sample.whole), job.dependencies.size() + rest.size)
        facts = forecast(loop, datasets, sample.whole, besides)
        if facts.hours_of_audio:
            manifest = sample.whole["train"].manifest
            facts.warnings += job.ranks.on_main(lambda: list(cleaning_advice(manifest, job.settings.values())))
    log.info(describe(facts))
    for warning in facts.warnings:
        log.warning(warning)
    facts.warnings += job.ranks.on_main(start.check_keys)
    job.ranks.on_main(lambda: job.run.outputs.write_json("check.json", vars(facts)))
