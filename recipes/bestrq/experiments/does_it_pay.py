#!/usr/bin/env python3
"""Does pre-training without a teacher pay? Prints the CER of each method, beside its model from scratch.

  auricle bestrq experiments/does_it_pay mboshi/train --labels 10min.csv --valid valid.csv --test test.csv

A method pre-trains on the speech in the folder, and is fine-tuned on the labels. The same model from scratch then
spends about as much time on the labels alone. Each run has one thread, and the same command carries on after a stop.
"""

import argparse
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from auricle import InputError, run_script
from auricle.files import read_json, write_json

RECIPES = Path(__file__).resolve().parents[2]
_VALIDATIONS = 4  # in a run on labels, whose best checkpoint is tested
_SECONDS_BETWEEN_LOOKS = 0.2


class Method(NamedTuple):
    pretraining: str  # recipe/YAML
    fine_tuning: str
    options: tuple[str, ...] = ()  # of both


METHODS = {
    "bestrq50": Method("bestrq/tiny", "ctc/small", ("--frame_stack=2",)),
    "bestrq25": Method("bestrq/tiny", "ctc/small", ("--frame_stack=4",)),
    "wav2vec": Method("wav2vec/tiny", "ctc/tiny"),
}


def call(yaml: str, run: Path, options: list[str]) -> float:
    """The minutes of a core that it took."""
    recipe, name = yaml.split("/")
    command = [sys.executable, str(RECIPES / recipe / "train.py"), f"hparams/{name}.yaml", f"--output_folder={run}"]
    command += ["--device=cpu", "--num_threads=1", "--num_workers=0", *options]
    seconds = 0.0
    with tempfile.TemporaryFile("w+", encoding="utf-8") as log:
        process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):  # it may have ended just now
                times = process.cpu_times()
                seconds = times.user + times.system
                process.wait(_SECONDS_BETWEEN_LOOKS)
        if process.returncode:
            log.seek(0)
            raise InputError(f"{run} ended with status {process.returncode}:\n{log.read()[-2000:]}")
    return seconds / 60


def train(yaml: str, folder: Path, updates: int, validations: int, options: list[str]) -> float:
    """The minutes that it took. After a stop, only the last try's count."""
    timing = folder / "minutes.json"
    if not timing.exists():
        print(f"{folder}: {updates} updates", file=sys.stderr)
        every = -(-updates // validations)
        schedule = [f"--max_steps={updates}", f"--valid_every={every}", f"--checkpoint_every={every}"]
        write_json(timing, {"minutes": call(yaml, folder / "run", [*options, *schedule])})
    return read_json(timing)["minutes"]


def measure(name: str, options: argparse.Namespace) -> list[str]:
    """The method's two rows of the table."""
    method = METHODS[name]
    folder = options.folder / f"{name}_seed{options.seed}"
    shared = [f"--seed={options.seed}", f"--valid_csv={options.valid}", *method.options]
    audio = [*shared, f"--data_folder={options.audio}", "--speech_only=True", "--probe_folder=null"]
    labels = [*shared, f"--train_csv={options.labels}", f"--test_csv={options.test}", "--whole_minutes=0"]

    before = train(method.pretraining, folder / "audio", options.updates, 1, audio)
    source = f"--init_from={folder / 'audio/run/export'}"
    tuning = train(method.fine_tuning, folder / "tuned", options.finetune_updates, _VALIDATIONS, [*labels, source])
    as_long = round(options.finetune_updates * (before + tuning) / tuning)
    alone = train(method.fine_tuning, folder / "scratch", as_long, _VALIDATIONS, labels)
    return [row(name, folder / "tuned", before + tuning), row(f"{name}, from scratch", folder / "scratch", alone)]


def row(name: str, folder: Path, minutes: float) -> str:
    results = read_json(folder / "run/results.json")
    return f"| {name} | {results['valid']['cer']:.3f} | {results['test']['cer']:.3f} | {minutes:.1f} |"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("audio", type=Path, help="the folder to pre-train on; keep the test clips out of it")
    parser.add_argument("--labels", type=Path, required=True, help="a table of transcribed training clips")
    parser.add_argument("--valid", type=Path, required=True, help="the table that checkpoints are chosen on")
    parser.add_argument("--test", type=Path, required=True, help="the table that is scored")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS), help="default: all")
    parser.add_argument("--updates", type=int, default=2800, help="of pre-training (default: 2800)")
    parser.add_argument("--finetune_updates", type=int, default=1500, help="(default: 1500)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folder", type=Path, default=Path("results/pretraining"), help="for the runs")
    options = parser.parse_args()
    if min(options.updates, options.finetune_updates) < 1:
        parser.error("--updates and --finetune_updates must be above 0")
    return options


def refuse_other_experiment(options: argparse.Namespace) -> None:
    """Finished runs are not started again, so they must have been made for the same question."""
    paths = (options.audio, options.valid, options.test, options.labels)
    asked = {"paths": [str(path.resolve()) for path in paths], "updates": [options.updates, options.finetune_updates]}
    record = options.folder / "experiment.json"
    if record.exists() and read_json(record) != asked:
        raise InputError(f"{options.folder} holds runs with other data or updates. Choose another --folder.")
    write_json(record, asked)


def main() -> None:
    options = parse_options()
    refuse_other_experiment(options)
    rows = [each for name in options.methods for each in measure(name, options)]
    print("| start | valid CER | test CER | minutes in all |", "|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    run_script(main)
