#!/usr/bin/env python3
"""Time a pre-training step (forward, backward, optimizer) in Auricle, transformers and SpeechBrain.

Each contender has a process of its own and takes turns with Auricle's, so that each ratio compares steps
that ran moments apart. Run it on an idle machine.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, fields
from pathlib import Path

import auricle
from auricle.commands.doctor.samples import noise_clips
from auricle.errors import RunEnded
from auricle.files import Outputs
from auricle.inference import add_shared_options
from auricle.shipped import find_recipe
from benchmarks.training_step import timing
from benchmarks.training_step.workload import SIZES, STYLES, Workload

#: "+allocator" gives a peer Auricle's glibc settings. "train.py" is a real run on FLAC files.
CONTENDERS = ["train.py", "transformers", "transformers+allocator", "speechbrain", "speechbrain+allocator"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--recipe", choices=SIZES, default="wav2vec", help="the method")
    parser.add_argument("--size", choices=SIZES["wav2vec"], default="base", help="the model")
    parser.add_argument("--style", choices=STYLES, default="group", help="the norm in wav2vec's convolutions")
    parser.add_argument("--precision", choices=["auto", "fp32", "bf16", "fp16"], default="auto", help="for all")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument("--clips", type=int, default=4, help="per step")
    parser.add_argument("--seconds", type=float, default=8.0, help="per clip")
    parser.add_argument("--rounds", type=int, default=5, help="turns per contender")
    parser.add_argument("--warmup", type=int, default=2, help="untimed steps at the start")
    parser.add_argument("--steps", type=int, default=1, help="steps per turn; take 20 or so on a GPU")
    parser.add_argument(
        "--only", nargs="+", choices=CONTENDERS, default=CONTENDERS, help="who takes turns with Auricle"
    )
    parser.add_argument("--compile", action="store_true", help="compile Auricle's step")
    parser.add_argument("--profile", action="store_true", help="print where a step spends its time, and stop")
    parser.add_argument("--worker", choices=["auricle", *CONTENDERS[1:]], default="auricle", help="who is profiled")
    parser.add_argument("--json", nargs="?", const="-", metavar="FILE", help="write the results as JSON, or print them")
    add_shared_options(parser, "num_threads", "overwrite")
    options = parser.parse_args()
    if min(options.clips, options.rounds, options.warmup, options.steps, options.seconds) < 1:
        parser.error("--clips, --seconds, --rounds, --warmup and --steps must each be at least 1")
    if options.recipe != "wav2vec" and options.style != "group":
        parser.error("--style is for --recipe=wav2vec")
    return options


class RealRun:
    """`train.py` by the wall clock between its log lines, so reading, masking and logging all count."""

    peak_bytes = 0

    def __init__(self, work: Workload) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        audio = noise_clips(Path(self.scratch.name, "audio"), work.clips * 8, work.seconds)
        update = work.clips * work.seconds
        options = [*work.recipe_options(self.scratch.name), f"--data_folder={audio}", f"--crop_seconds={work.seconds}"]
        options += [f"--update_seconds={update}", f"--micro_batch_seconds={update}"]
        options += ["--log_every=1", "--valid_share=0", "--test_share=0"]
        self.process = subprocess.Popen(
            [sys.executable, str(find_recipe(work.recipe) / "train.py"), work.yaml, *options],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def turn(self, steps: int) -> float:
        started = time.perf_counter()
        os.killpg(self.process.pid, signal.SIGCONT)
        for _ in range(steps):
            self._wait_for_step()
        os.killpg(self.process.pid, signal.SIGSTOP)  # loaders too: they get no time for free
        return (time.perf_counter() - started) / steps

    def close(self) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.scratch.cleanup()

    def _wait_for_step(self) -> None:
        line = ""
        for line in self.process.stdout or ():
            if re.match(r"step \d+ train", line):
                return
        raise RunEnded(f"train.py ended early: {line.strip()}")


def start_contender(work: Workload, name: str) -> timing.Contender:
    print(f"Timing {name}", file=sys.stderr)
    return RealRun(work) if name == "train.py" else timing.StepProcess(work, name)


def print_table(work: Workload, machine: timing.Machine, results: dict[str, timing.Summary]) -> None:
    style = f", {work.style} norm" if work.recipe == "wav2vec" else ""
    print(
        f"{work.recipe} {work.size}{style}, {work.clips} x {work.seconds:g} s, {machine.precision}; "
        f"{machine.device}; matrix products reach {machine.matmul_flops / 1e9:.0f} GFLOP/s\n"
    )
    print("| | seconds a step | time against Auricle | audio s/s | peak GB | share of that rate |")
    print("|---|---|---|---|---|---|")
    spread = "{median:.2f} ({min:.2f} to {max:.2f})".format_map
    for name, row in results.items():
        memory = f"{row['peak_memory_gb']:.2f}" if row["peak_memory_gb"] else ""
        ratio = "1" if name == "auricle" else spread(row["time_against_auricle"])
        speed = row["audio_seconds_per_second"]
        share = row["matmul_share"]
        print(f"| {name} | {spread(row['seconds'])} | {ratio} | {speed:.1f} | {memory} | {share:.0%} |")


def main() -> None:
    options = parse_options()
    work = Workload(**{each.name: getattr(options, each.name) for each in fields(Workload)})
    if options.profile:
        print(timing.profile(work, options.worker))
        return
    file = None if options.json in (None, "-") else Path(options.json)
    if file:
        Outputs(file.parent, options.overwrite).check([file.name])

    machine = timing.measure_machine(work)
    timings = timing.take_turns(work, options.only, start_contender)
    results = {name: timing.summarise(work, machine, each) for name, each in timings.items()}
    report = {"options": vars(options), "machine": asdict(machine), "results": results}
    if options.json == "-":
        print(json.dumps(report, indent=2))
        return
    print_table(work, machine, results)
    if file:
        Outputs(file.parent, options.overwrite).write_json(file.name, report)


if __name__ == "__main__":
    auricle.run_script(main)
