#!/usr/bin/env python3
"""Does pre-training pay? Prints the test CER of each start, for each table of labels.

  auricle bestrq experiments/does_it_pay mboshi/train --labels 10min.csv 1h.csv --valid valid.csv --test test.csv

Every run has one thread. A preflight check turns its minutes into updates, and the table gives the minutes of a core
that it really took. Checkpoints are chosen on --valid. With the defaults it takes about 200 minutes of one core, and
the same command carries on after a stop.
"""

import argparse
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from auricle import InputError, run_script
from auricle.files import read_json, write_json
from auricle.inference import usable_cores
from auricle.run import load_settings

RECIPES = Path(__file__).resolve().parents[2]
_VALIDATIONS = 8  # in a fine-tuning run
_ONE_CHECK_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Start:
    """A row of the table. With no `pretraining` YAML, its `minutes` go to training on the labels."""

    name: str
    fine_tuning: str  # the ctc recipe's YAML
    pretraining: str | None = None  # recipe/YAML
    minutes: float = 0
    seed: int = 1
    sizes: tuple[str, ...] = ()  # options for a model from scratch


class Outcome(NamedTuple):
    valid_cer: float
    test_cer: float
    minutes: float  # with those of pre-training


def starts(short: float, long: float) -> list[Start]:
    """The longest first, so that the cores finish together. The short BEST-RQ row gets a second seed."""
    scratch = Start("conformer, from scratch", "small")
    bestrq = Start("BEST-RQ", "small", "bestrq/tiny", short)
    wav2vec = Start("wav2vec 2.0", "tiny", "wav2vec/tiny")
    return [
        replace(scratch, minutes=long, sizes=sizes_of_bestrq("small")),
        replace(bestrq, pretraining="bestrq/small", minutes=long),
        replace(wav2vec, minutes=long),
        replace(scratch, minutes=short),
        *(replace(bestrq, seed=seed) for seed in (1, 2)),
        replace(wav2vec, minutes=short),
        Start("wav2vec 2.0's model, from scratch", "tiny"),
    ]


def sizes_of_bestrq(yaml: str) -> tuple[str, ...]:
    values = load_settings(f"hparams/{yaml}.yaml", RECIPES / "bestrq", []).values()
    return tuple(f"--{key}={values[key]}" for key in ("hidden_size", "num_layers", "num_heads", "feed_forward_size"))


def call(yaml: str, run: Path, options: list[str]) -> float:
    """The minutes of a core that it took."""
    recipe, name = yaml.split("/")
    command = [sys.executable, str(RECIPES / recipe / "train.py"), f"hparams/{name}.yaml", f"--output_folder={run}"]
    command += ["--num_threads=1", "--num_workers=0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        output = "".join(process.stdout or ())
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise InputError(f"{run} ended with status {os.waitstatus_to_exitcode(status)}:\n{output[-2000:]}")
    return (usage.ru_utime + usage.ru_stime) / 60


def updates_per_minute(yaml: str, check: Path, options: list[str]) -> float:
    """Runs of one model share a `check`, so that two seeds get the same updates."""
    with _ONE_CHECK_AT_A_TIME:
        if not (check / "check.json").exists():
            call(yaml, check, [*options, "--mode=check", "--check_micro_batches=30", "--check_cleaning_minutes=0"])
    return 60 / read_json(check / "check.json")["seconds_per_update"]


def train(yaml: str, run: Path, check: Path, minutes: float, validations: int, options: list[str]) -> float:
    """Trains for about `minutes`, and returns those that it took. After a stop, only the last try's count."""
    timing = run / "minutes.json"
    if not timing.exists():
        steps = max(1, round(minutes * updates_per_minute(yaml, check, options)))
        every = -(-steps // validations)
        print(f"{run}: {steps} updates", file=sys.stderr)
        schedule = [f"--max_steps={steps}", f"--valid_every={every}", f"--checkpoint_every={every}"]
        write_json(timing, {"minutes": call(yaml, run / "run", [*options, *schedule])})
    return read_json(timing)["minutes"]


def measure(start: Start, options: argparse.Namespace) -> list[Outcome]:
    """For each table of labels."""
    yaml = start.pretraining or f"scratch/{start.fine_tuning}"
    model = yaml.replace("/", "_")
    name = f"{model}_{start.minutes:g}_seed{start.seed}"
    checks = options.folder / "checks" / model
    folder = options.folder / name
    shared = [f"--seed={start.seed}", f"--valid_csv={options.valid}"]
    minutes = options.finetune_minutes + start.minutes
    spent = 0.0
    source = "null"
    if start.pretraining:
        audio = [f"--data_folder={options.audio}", "--probe_folder=null"]
        spent = train(start.pretraining, folder / "audio", checks / "audio", start.minutes, 1, [*shared, *audio])
        minutes = options.finetune_minutes
        source = str(folder / "audio/run/export")
    outcomes = []
    for table in options.labels:
        labels = [f"--train_csv={table}", f"--test_csv={options.test}", f"--init_from={source}", *start.sizes]
        run = folder / f"labels_{table.stem}"
        check = checks / ("sized_labels" if start.sizes else "labels")
        taken = train(f"ctc/{start.fine_tuning}", run, check, minutes, _VALIDATIONS, [*shared, *labels])
        results = read_json(run / "run/results.json")
        outcomes.append(Outcome(results["valid"]["cer"], results["test"]["cer"], spent + taken))
    return outcomes


def print_table(measured: dict[Start, list[Outcome]], labels: list[Path]) -> None:
    columns = [f"{table.stem}: {what}" for table in labels for what in ("valid CER", "test CER", "minutes in all")]
    print("| " + " | ".join(["start", "minutes of pre-training", "seed", *columns]) + " |")
    print("|---" * (3 + len(columns)) + "|")
    for start in sorted(measured, key=lambda start: (start.fine_tuning, bool(start.pretraining), start.minutes)):
        before = f"{start.minutes:g}" if start.pretraining else f"none; {start.minutes:g} more on the labels"
        cells = [f"{each.valid_cer:.3f} | {each.test_cer:.3f} | {each.minutes:.0f}" for each in measured[start]]
        print("| " + " | ".join([start.name, before if start.minutes else "none", str(start.seed), *cells]) + " |")
    moves = [
        abs(first.test_cer - second.test_cer)
        for start, outcomes in measured.items()
        if start.seed != 1
        for first, second in zip(measured[replace(start, seed=1)], outcomes, strict=True)
    ]
    print(f"\nA second seed moves a test CER by {min(moves):.3f} to {max(moves):.3f}.")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("audio", type=Path, help="the folder to pre-train on; keep the test clips out of it")
    parser.add_argument("--labels", type=Path, nargs="+", required=True, help="tables of transcribed training clips")
    parser.add_argument("--valid", type=Path, required=True, help="the table that checkpoints are chosen on")
    parser.add_argument("--test", type=Path, required=True, help="the table that is scored")
    parser.add_argument("--minutes", type=float, nargs=2, default=[5, 30], help="of pre-training (default: 5 30)")
    parser.add_argument("--finetune_minutes", type=float, default=3, help="(default: 3)")
    parser.add_argument("--jobs", type=int, default=usable_cores(), help="runs at a time (default: one for each core)")
    parser.add_argument("--folder", type=Path, default=Path("results/pretraining"), help="for the runs")
    options = parser.parse_args()
    if min(*options.minutes, options.finetune_minutes, options.jobs) <= 0:
        parser.error("--minutes, --finetune_minutes and --jobs must be above 0")
    if options.minutes[0] >= options.minutes[1]:
        parser.error("give the shorter of --minutes first")
    if len({table.stem for table in options.labels}) < len(options.labels):
        parser.error("give the tables of --labels different names")
    return options


def refuse_other_experiment(options: argparse.Namespace) -> None:
    """Finished runs are not started again, so they must have been made for the same question."""
    paths = (options.audio, options.valid, options.test, *options.labels)
    asked = {"paths": [str(path.resolve()) for path in paths], "finetune_minutes": options.finetune_minutes}
    record = options.folder / "experiment.json"
    if record.exists() and read_json(record) != asked:
        raise InputError(f"{options.folder} holds runs with other data or --finetune_minutes. Choose another --folder.")
    write_json(record, asked)


def main() -> None:
    options = parse_options()
    refuse_other_experiment(options)
    rows = list(dict.fromkeys(starts(*options.minutes)))
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = list(pool.map(lambda start: measure(start, options), rows))
    print_table(dict(zip(rows, outcomes, strict=True)), options.labels)


if __name__ == "__main__":
    run_script(main)
