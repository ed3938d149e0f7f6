"""`auricle doctor`: does this machine train, and how fast?"""

import argparse
from pathlib import Path

from auricle.commands.doctor.cases import CASES
from auricle.commands.doctor.checks import CHECKS, choose_checks
from auricle.commands.doctor.ranks import rank_and_count
from auricle.commands.doctor.report import Report
from auricle.commands.doctor.runner import MINUTES, Runner
from auricle.devices import record_mps_check
from auricle.errors import InputError, RunEnded
from auricle.inference.scripts import add_shared_options


def doctor(arguments: list[str]) -> None:
    about = "Check that this machine trains correctly, and measure how fast. It needs no data and no network."
    parser = argparse.ArgumentParser("auricle doctor", description=about)
    parser.add_argument("--only", nargs="+", default=[], metavar="CHECK", help=f"some of {', '.join(CHECKS)}")
    parser.add_argument("--output", type=Path, default=Path("doctor.json"), help="default: doctor.json")
    parser.add_argument("--minutes", type=float, default=MINUTES, help=f"the most it takes (default: {MINUTES:g})")
    add_shared_options(parser, "device", "num_threads", "overwrite")
    options = parser.parse_args(arguments)
    if not 0 < options.minutes <= 1440:
        raise InputError(f"--minutes must be above 0 and at most 1440, not {options.minutes:g}.")
    if options.output.is_dir():
        raise InputError(f"--output names a file, and {options.output} is a folder. Try {options.output}/doctor.json.")
    checks = choose_checks(options.only)
    (rank, _) = rank_and_count()
    report = Report(options.output, options.overwrite, rank)
    Runner(report, options.device, options.num_threads, options.minutes).run(checks)
    summary = report.end()
    if options.device == "mps":
        _judge_mps(report)
    if rank > 0:
        return  # torchrun would answer a failure here by ending the main rank's checks
    if report.counts["failed"]:
        raise RunEnded(summary)
    print(summary)


def _judge_mps(report: Report) -> None:
    """`auto` takes an Apple GPU once the encoders and every installed recipe have given the CPU's results on it."""
    needed = {*CASES, "encoders"}
    rows = [row for row in report.rows if row["check"] in needed]
    if any(row["status"] == "failed" for row in rows):
        record_mps_check(False)
        print("device=auto does not take this Apple GPU.")
    elif {row["check"] for row in rows} == needed:
        record_mps_check(True)
        print("device=auto now takes this Apple GPU, until torch or macOS is updated.")
