"""Run the doctor and the benchmarks that need no data or network, and write their tables into one file."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil
import torch

import auricle
from auricle.commands.doctor.checks import choose_checks
from auricle.errors import RunEnded
from auricle.files import Outputs
from auricle.inference import add_shared_options
from auricle.systems import usable_cores

_TIMED_CHECKS = ("attention", "speed", "base_run")  # which need the machine to themselves
_CORES_PER_CHECK = 2
_STEP = "benchmarks.training_step --only transformers+allocator"
_ON_GPU = " --clips 16 --seconds 15.6 --rounds 3 --steps 5"
_ON_CPU = " --rounds 2 --warmup 1"


def benchmarks(has_gpu: bool) -> Iterator[str]:
    """The most wanted first."""
    step = _STEP + (_ON_GPU if has_gpu else _ON_CPU)
    yield step
    yield "benchmarks.encoding"
    yield "benchmarks.small_steps"
    yield step + " --recipe bestrq"
    yield "benchmarks.start_up"
    if has_gpu:
        yield step + " --compile"


def run_module(command: str, deadline: float, *more: str) -> tuple[bool, str]:
    """Whether it went well, and what it printed."""
    if (seconds := deadline - time.monotonic()) <= 0:
        return False, "No time was left for it."
    print(f"Running {command}", file=sys.stderr)
    arguments = [sys.executable, "-m", *command.split(), *more]
    with psutil.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            output, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            for each in [*process.children(recursive=True), process]:
                each.kill()
            return False, "The time ran out before it ended."
    return (False, f"{output}{errors[-2000:]}") if process.returncode else (True, output)


def examine(check: str, deadline: float) -> list[dict]:
    """The doctor's findings for one check."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "doctor.json")
        threads = [] if check in _TIMED_CHECKS else ["--num_threads=1"]
        has_passed, output = run_module(f"auricle doctor --only {check}", deadline, f"--output={file}", *threads)
        findings = json.loads(file.read_bytes())["findings"] if file.exists() else []
    if not has_passed and all(each["status"] != "failed" for each in findings):
        findings.append({"check": check, "subject": "", "status": "failed", "text": output, "facts": {}})
    return findings


def as_table(findings: list[dict]) -> str:
    cells = ((each["check"], each["subject"], each["status"], " ".join(each["text"].split())) for each in findings)
    return "| check | part | result | finding |\n|---|---|---|---|\n" + "".join(
        f"| {' | '.join(row)} |\n" for row in cells
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(), help="for measured.md and findings.json")
    parser.add_argument("--minutes", type=float, default=9.5, help="what does not fit in them counts as failed")
    add_shared_options(parser, "overwrite")
    options = parser.parse_args()
    outputs = Outputs(options.folder, options.overwrite)
    outputs.check(["measured.md", "findings.json"])
    deadline = time.monotonic() + 60 * options.minutes

    untimed = [name for name in choose_checks([]) if name not in _TIMED_CHECKS]
    untimed.sort(key=lambda name: name != "compile")  # it takes the longest
    with ThreadPoolExecutor(max(2, usable_cores() // _CORES_PER_CHECK)) as pool:
        findings = [each for found in pool.map(partial(examine, deadline=deadline), untimed) for each in found]
    results = {command: run_module(command, deadline) for command in benchmarks(torch.cuda.is_available())}
    findings += [each for check in _TIMED_CHECKS for each in examine(check, deadline)]

    sections = [f"## `python -m {command}`\n\n{output.strip()}\n" for command, (_, output) in results.items()]
    page = "\n".join([*sections, f"## `auricle doctor`\n\n{as_table(findings)}"])
    outputs.write_text("measured.md", page)
    outputs.write_json("findings.json", findings)
    print(page)
    failed = sum(each["status"] == "failed" for each in findings) + sum(
        not went_well for went_well, _ in results.values()
    )
    if failed:
        raise RunEnded(f"{failed} failed. {options.folder / 'measured.md'} says which, and findings.json why.")


if __name__ == "__main__":
    auricle.run_script(main)
