#!/usr/bin/env python3
"""Overlay the curves of several runs on one page, with their scores and the settings in which they differ."""

import argparse
from pathlib import Path

import auricle
from auricle.reporting.report import compare_runs, read_metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="run folders")
    parser.add_argument("--metrics", nargs="+", default=[], help="default: all")
    parser.add_argument("--output", type=Path, default=Path("comparison.html"), help="default: comparison.html")
    options = parser.parse_args()
    known = set()
    for run in options.runs:
        if not run.is_dir() or not (lines := read_metrics(run)):
            raise auricle.InputError(f"{run} has no metrics.jsonl with metrics in it. Give a run's output_folder.")
        known |= {name for line in lines for name in line} - {"step", "stage"}
    if unknown := set(options.metrics) - known:
        raise auricle.InputError(f"No run has the metric {min(unknown)}. They have: {', '.join(sorted(known))}.")
    auricle.write_text(options.output, compare_runs(options.runs, options.metrics))
    print(f"Wrote {options.output}.")


if __name__ == "__main__":
    auricle.run_script(main)
