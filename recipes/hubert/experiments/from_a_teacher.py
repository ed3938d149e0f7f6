#!/usr/bin/env python3
"""Does a teacher pay? Prints the CER of a fine-tuned student, beside the same model from scratch.

  auricle hubert experiments/from_a_teacher audio.csv --labels 10min.csv --valid valid.csv --test test.csv

Each run has one thread of a CPU, and its minutes are those of that core. Checkpoints are chosen on --valid, and
neither that nor --test is pre-trained on. The same command carries on after a stop.
"""

import argparse
import time
from pathlib import Path

import auricle
from auricle.files import read_json, write_json
from auricle.run import load_settings

_RECIPE = Path(__file__).resolve().parents[1]
_VALIDATIONS = 3  # in a run on labels, whose best checkpoint is tested
_ONE_CORE = {"device": "cpu", "num_threads": 1, "num_workers": 0}
_REGULARISED = {"dropout": 0.1, "time_mask_prob": 0.4, "channel_mask_prob": 0.1, "channel_mask_length": 4}
_ONLY_SCORES = {"whole_minutes": 0, "check_minutes": 0}


def train(recipe: str, folder: Path, **options: object) -> float:
    """Runs its small.yaml, and returns the minutes that it took. After a stop, only the last try's count."""
    timing = folder / "minutes.json"
    if not timing.exists():
        started = time.process_time()
        auricle.train(recipe, "hparams/small.yaml", output_folder=folder / "run", **_ONE_CORE, **options)
        write_json(timing, {"minutes": (time.process_time() - started) / 60})
    return read_json(timing)["minutes"]


def pretrain(folder: Path, updates: int, seed: int, options: argparse.Namespace) -> float:
    audio = {"data_folder" if options.audio.is_dir() else "train_csv": options.audio}
    held_out = {"valid_csv": options.valid, "test_csv": options.test, "probe_folder": None}
    models = {"teacher": options.teacher, "init_from": options.init_from, "frames_folder": options.folder / "frames"}
    return train(str(_RECIPE), folder, max_steps=updates, seed=seed, **audio, **held_out, **models)


def scores(folder: Path, updates: int, seed: int, options: argparse.Namespace, **start: object) -> tuple[str, float]:
    """The cells for a run on the labels, and its minutes."""
    tables = {"train_csv": options.labels, "valid_csv": options.valid, "test_csv": options.test}
    every = -(-updates // _VALIDATIONS)
    schedule = {"max_steps": updates, "valid_every": every, "checkpoint_every": every}
    minutes = train("ctc", folder, seed=seed, **tables, **schedule, **_REGULARISED, **_ONLY_SCORES, **start)
    results = read_json(folder / "run/results.json")
    return f"{results['valid']['cer']:.3f} | {results['test']['cer']:.3f}", minutes


def rows_of(seed: int, teachers_minutes: float, options: argparse.Namespace) -> list[str]:
    folder = options.folder / f"seed{seed}"
    spent = pretrain(folder / "student", options.updates, seed, options)
    cells, minutes = scores(folder / "tuned", options.finetune_updates, seed, options, init_from=folder / "student/run")
    rows = [f"| student | {seed} | {cells} | {spent + minutes:.1f} | {teachers_minutes:.1f} |"]
    if options.scratch_updates:
        student = load_settings("hparams/small.yaml", _RECIPE, []).values()
        sizes = {key: student[key] for key in ("architecture", "hidden_size", "num_layers")}
        cells, minutes = scores(folder / "scratch", options.scratch_updates, seed, options, **sizes)
        rows.append(f"| from scratch | {seed} | {cells} | {minutes:.1f} | 0 |")
    return rows


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("audio", type=Path, help="the folder or table to pre-train on")
    parser.add_argument("--labels", type=Path, required=True, help="the table of transcribed training clips")
    parser.add_argument("--valid", type=Path, required=True, help="the table that checkpoints are chosen on")
    parser.add_argument("--test", type=Path, required=True, help="the table that is scored")
    parser.add_argument("--teacher", default="facebook/w2v-bert-2.0", help="(default: %(default)s)")
    parser.add_argument("--init_from", help="an earlier student to go on from, whose minutes are not counted")
    parser.add_argument("--updates", type=int, default=1200, help="of pre-training (default: %(default)s)")
    parser.add_argument("--finetune_updates", type=int, default=600, help="(default: %(default)s)")
    parser.add_argument("--scratch_updates", type=int, default=3000, help="0 skips that row (default: %(default)s)")
    parser.add_argument("--seeds", type=int, default=1, help="how many (default: %(default)s)")
    parser.add_argument("--folder", type=Path, default=Path("results/teacher"), help="for the runs")
    options = parser.parse_args()
    if min(options.updates, options.finetune_updates, options.seeds) < 1 or options.scratch_updates < 0:
        parser.error("--updates, --finetune_updates and --seeds must be at least 1, and --scratch_updates at least 0")
    return options


def refuse_other_experiment(options: argparse.Namespace) -> None:
    """Finished runs are not started again, so they must have been made for the same question."""
    asked = {name: str(value) for name, value in vars(options).items() if name not in ("seeds", "folder")}
    record = options.folder / "experiment.json"
    if record.exists() and read_json(record) != asked:
        raise auricle.InputError(f"{options.folder} holds runs with other data or options. Choose another --folder.")
    write_json(record, asked)


def main() -> None:
    options = parse_options()
    refuse_other_experiment(options)
    teachers_minutes = pretrain(options.folder / "teacher", 0, 1, options)  # which only stores the frames
    rows = [row for seed in range(1, options.seeds + 1) for row in rows_of(seed, teachers_minutes, options)]
    print(
        "| start | seed | valid CER | test CER | minutes | the teacher's minutes |", "|---" * 6 + "|", *rows, sep="\n"
    )


if __name__ == "__main__":
    auricle.run_script(main)
