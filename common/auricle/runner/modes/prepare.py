"""`--mode=prepare`: scan the data and fetch hub models. In a run that has begun, it changes nothing of the run's."""

import logging

from auricle.data.manifest import data_root
from auricle.run.data_page import write_data_page
from auricle.run.preparation import read_summary
from auricle.runner.job import Job
from auricle.runner.modes.steps.start import Start

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    job.use_cpu()  # a login node has no GPU
    job.start()
    start = Start(job)
    start.prepare()
    if start.has_begun:
        log.info("The run is as it was. Its next training start takes up any changes, and reads no file again.")
    else:
        log.info("The manifests are in %s.", job.run.manifests)
        job.ranks.on_main(lambda: _show_data(job))


def _show_data(job: Job) -> None:
    summary = read_summary(job.run.manifests)
    if summary and summary["kept"]["train"]["seconds"]:
        write_data_page(job.run.outputs, summary, data_root(job.settings.values()), job.options.channel)
        log.info("To see and hear what was kept and left out, open %s.", job.run.path / "data.html")
