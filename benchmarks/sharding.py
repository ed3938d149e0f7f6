#!/usr/bin/env python3
"""What a rank needs in memory with each strategy, and how long a save holds up training. Both use real runs.

Other options go to the wav2vec recipe's pretrain.yaml, such as --num_layers=24.
"""

import argparse
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from auricle import devices, run_script
from auricle.api import importing_from
from auricle.commands.doctor.samples import noise_clips
from auricle.runner.modes import train
from auricle.runner.modes.steps.start import Start
from auricle.shipped import find_recipe
from auricle.training.loop import TrainingLoop

_AS_RANK = "--as_rank"
#: What is measured, as the function that does it.
_PHASES: dict[str, tuple[object, str]] = {
    "building": (Start, "build"),
    "loading": (TrainingLoop, "_resume"),
    "an update": (TrainingLoop, "_update"),
    "saving": (TrainingLoop, "_save"),
    "exporting": (train, "write_export"),
}


def _measured(phase: str, work: Callable[..., Any], log: Path, *arguments: Any, **keywords: Any) -> Any:
    device = torch.device("cuda" if torch.cuda.is_initialized() else "cpu")
    devices.keep_freed_memory(False)  # or each phase would show the largest before it
    devices.forget_peak_memory(device)
    result = work(*arguments, **keywords)
    _note(log, phase=phase, bytes=devices.peak_memory(device))
    return result


def _measure_phases(log: Path) -> None:
    """In each rank."""
    for phase, (owner, name) in _PHASES.items():
        measured = partial(_measured, phase, getattr(owner, name), log)
        setattr(owner, name, lambda *arguments, measured=measured, **keywords: measured(*arguments, **keywords))


def _time_pauses(log: Path) -> None:
    """In each rank. The save before has time to end, as it has at a real run's intervals."""
    save = TrainingLoop._save

    def timed(loop: TrainingLoop, observe: bool = True) -> None:
        loop.saver.wait()
        started = time.perf_counter()
        save(loop, observe)
        _note(log, seconds=time.perf_counter() - started)

    TrainingLoop._save = timed  # type: ignore[assignment, method-assign]


def _note(log: Path, **facts: object) -> None:
    with log.open("a") as file:
        print(json.dumps(facts | {"is_main": os.environ.get("RANK", "0") == "0"}), file=file)


def run(folder: Path, options: list[str], ranks: int, watch: Callable[[Path], None]) -> list[dict[str, Any]]:
    """What `watch` noted in that start."""
    log = Path(tempfile.mkstemp(dir=folder.parent)[1])
    command = [find_recipe("wav2vec") / "train.py", "hparams/pretrain.yaml", f"--output_folder={folder}"]
    command += [f"--data_folder={folder.parent / 'audio'}", "--valid_share=0", "--test_share=0", "--probe_folder=null"]
    command += ["--micro_batch_seconds=1", "--fixed_accumulation=1", "--layer_drop=0", "--schedule_steps=100"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", f"--nproc_per_node={ranks}"]
    rank = ["-m", "benchmarks.sharding", _AS_RANK, watch.__name__, log, *command, "--keep_checkpoints=1", *options]
    subprocess.run([*torchrun, *map(str, rank)], check=True, stdout=subprocess.DEVNULL)
    return [json.loads(line) for line in log.read_text().splitlines()]


def print_memory(scratch: Path, counts: list[int], options: list[str]) -> None:
    """Each start carries on from the checkpoint of the one before."""
    run(scratch / "run", [*options, "--max_steps=1"], 1, _measure_phases)
    print(f"| peak GB of the main rank, and of any other | {' | '.join(_PHASES)} |\n|---|{'---|' * len(_PHASES)}")
    for step, (parallel, ranks) in enumerate([("ddp", min(counts)), *(("fsdp", count) for count in counts)], 2):
        lines = run(
            scratch / "run", [*options, f"--parallel={parallel}", f"--max_steps={step}"], ranks, _measure_phases
        )
        cells = [f"{_peak(lines, phase, True):.2f}, {_peak(lines, phase, False):.2f}" for phase in _PHASES]
        print(f"| {parallel}, {ranks} ranks | {' | '.join(cells)} |", flush=True)


def _peak(lines: list[dict[str, Any]], phase: str, of_main: bool) -> float:
    return (
        max((each["bytes"] for each in lines if (each["phase"], each["is_main"]) == (phase, of_main)), default=0) / 1e9
    )


def print_pauses(scratch: Path, counts: list[int], options: list[str]) -> None:
    print("| strategy | save_in_background | median pause in seconds | against the first |\n|---|---|---|---|")
    cases = [("ddp", 1, False), ("ddp", 1, True), *[("fsdp", min(counts), True)] * (min(counts) > 1)]
    pauses = []
    for number, (parallel, ranks, in_background) in enumerate(cases):
        own = [
            f"--parallel={parallel}",
            f"--save_in_background={in_background}",
            "--max_steps=3",
            "--checkpoint_every=1",
        ]
        lines = run(scratch / str(number), [*options, *own], ranks, _time_pauses)
        pauses.append(statistics.median(each["seconds"] for each in lines if each["is_main"]))
        print(
            f"| {parallel}, {ranks} | {in_background} | {pauses[-1]:.3f} | {pauses[-1] / pauses[0]:.0%} |", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["memory", "pause"])
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 4], help="default: 2 4")
    options, for_recipe = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        noise_clips(Path(folder, "audio"), 8, 1.0)
        (print_memory if options.what == "memory" else print_pauses)(Path(folder), options.ranks, for_recipe)


def train_as_rank(watch: str, log: str, *command: str) -> None:
    globals()[watch](Path(log))
    sys.argv = list(command)
    with importing_from(Path(command[0]).parent):
        runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    if sys.argv[1:2] == [_AS_RANK]:
        train_as_rank(*sys.argv[2:])
    else:
        run_script(main)
