"""Run a shipped recipe, or hand out a copy of one.

auricle wav2vec hparams/pretrain.yaml --data_folder=/my/audio    a recipe's train.py
auricle ctc transcribe EXPORT talk.mp3                           another of its scripts
auricle copy wav2vec DIR [--name NAME]                           a copy to edit
auricle compare RUN RUN ...                                      runs side by side, on one page
auricle pack FOLDER TARGET                                       many small files into tar shards
auricle doctor [--only CHECK ...]                                does this machine train, and how fast?
torchrun --nproc_per_node=8 -m auricle wav2vec hparams/...       on several GPUs
"""

import argparse
import runpy
import sys
from pathlib import Path

from auricle.doctor.checks import CHECKS, choose_checks
from auricle.doctor.ranks import rank_and_count
from auricle.doctor.report import Report
from auricle.doctor.runner import MINUTES, Runner
from auricle.errors import InputError, RunEnded
from auricle.files.ownership import Outputs
from auricle.inference.scripts import add_shared_options
from auricle.launch import run_script
from auricle.packing.command import pack
from auricle.reporting.comparison import comparison_page, differing_settings
from auricle.shipped import copy_recipe, find_recipe, shipped_recipes
from auricle.text.clip_scores import Row
from auricle.text.paired_tests import paired_tests


def main() -> None:
    run_script(_dispatch)


def _dispatch() -> None:
    command, *arguments = sys.argv[1:] or ["--help"]
    if command in ("-h", "--help"):
        print(f"{__doc__}\nThe recipes: {', '.join(shipped_recipes())}. `auricle RECIPE --help` lists its options.")
    elif command in _COMMANDS:
        _COMMANDS[command](arguments)
    else:
        _run_recipe(command, arguments)


def _run_recipe(name: str, arguments: list[str]) -> None:
    folder = find_recipe(name)
    scripts = {path.stem for path in folder.glob("*.py") if not path.name.startswith(f"{name}_")}
    script = arguments.pop(0) if arguments and arguments[0].removesuffix(".py") in scripts else "train"
    sys.argv = [str((folder / script).with_suffix(".py")), *arguments]
    sys.path.insert(0, str(folder))
    runpy.run_path(sys.argv[0], run_name="__main__")


def copy(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("auricle copy", description="Copy a recipe into a new or empty folder.")
    parser.add_argument("recipe", choices=shipped_recipes())
    parser.add_argument("folder", type=Path)
    parser.add_argument("--name", help="for its modules, in place of the recipe's")
    options = parser.parse_args(arguments)
    print(copy_recipe(options.recipe, options.folder, options.name))


def compare(arguments: list[str]) -> None:
    about = "Overlay the curves of several runs on one page, with their scores and the settings in which they differ."
    about += " Recognisers are also tested against the first: do they differ by more than chance?"
    parser = argparse.ArgumentParser("auricle compare", description=about)
    parser.add_argument("runs", nargs="+", type=Path, help="run folders")
    parser.add_argument("--metrics", nargs="+", default=[], help="default: all")
    parser.add_argument("--output", type=Path, default=Path("comparison.html"), help="default: comparison.html")
    add_shared_options(parser, "overwrite")
    options = parser.parse_args(arguments)
    baseline, *others = options.runs
    tests = [row for run in others for row in paired_tests(baseline, run)]
    page = comparison_page(options.runs, options.metrics, tests)
    Outputs(options.output.parent, options.overwrite).write_text(options.output.name, page)
    for key, by_run in differing_settings(options.runs).items():
        print(f"{key:<24}{'  |  '.join(str(value)[:40] for value in by_run.values())}")
    _print_tests(options.runs, tests)
    print(f"Wrote {options.output}.")


def _print_tests(runs: list[Path], tests: list[Row]) -> None:
    baseline, *others = runs
    for run in others if any(any(run.glob("errors_*.csv")) for run in runs) else ():
        print(f"{run} against {baseline}:")
        own = [row for row in tests if row["run"] == str(run)]
        for row in own:
            print("  {metric:<16}{difference} ({95% interval}), p = {p} on {clips} clips: {verdict}".format_map(row))
        if not own:
            print("  No paired test: they share no scored clip. Score both on the same data, with --mode=evaluate.")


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
    checks, (rank, _) = choose_checks(options.only), rank_and_count()
    report = Report(options.output, options.overwrite, rank)
    Runner(report, options.device, options.num_threads, options.minutes).run(checks)
    summary = report.end()
    if rank > 0:
        return  # torchrun would answer a failure here by ending the main rank's checks
    if report.counts["failed"]:
        raise RunEnded(summary)
    print(summary)


_COMMANDS = {"copy": copy, "compare": compare, "pack": pack, "doctor": doctor}
