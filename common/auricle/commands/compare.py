"""`auricle compare RUN RUN ...`: runs side by side, on one page."""

import argparse
from pathlib import Path

from auricle.files.ownership import Outputs
from auricle.inference.scripts import add_shared_options
from auricle.reporting.comparison import comparison_page, differing_settings
from auricle.text.clip_scores import Row
from auricle.text.paired_tests import paired_tests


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
