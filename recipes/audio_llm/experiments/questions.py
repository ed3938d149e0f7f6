#!/usr/bin/env python3
"""One tiny audio LLM that says which digit is spoken, who speaks it, and which ESC-10 sound it hears.

It is tested on the digits' official test set and on ESC-10's fold 5, with their own audio and with that shuffled among
the examples. Other options go to the recipe.
"""

import argparse
import csv
import json
import subprocess
import sys
import time
from pathlib import Path

TRAIN = Path(__file__).resolve().parents[1] / "train.py"
DIGITS = "zero one two three four five six seven eight nine".split()
QUESTIONS = {
    "digit": "Which digit is said? | What number do you hear? | Name the digit.",
    "speaker": "Who speaks? | Whose voice is this? | Name the speaker.",
    "sound": "Which sound is it? | What makes this noise? | Name the sound.",
}


def write_tables(fsdd: Path, esc10: Path, data: Path) -> None:
    rows: dict[str, list[tuple[Path, str, str]]] = {name: [] for name in QUESTIONS}
    for path in sorted(fsdd.glob("*.wav")):
        digit, speaker, take = path.stem.split("_")
        unless_test = "valid" if int(take) < 7 else "train"
        split = "test" if int(take) < 5 else unless_test
        rows["digit"].append((path, DIGITS[int(digit)], split))
        rows["speaker"].append((path, speaker, split))
    with open(esc10 / "meta.csv", newline="") as file:
        for row in csv.DictReader(file):
            is_valid = row["fold"] == "4" and int(row["src_file"]) % 2
            unless_test = "valid" if is_valid else "train"
            split = "test" if row["fold"] == "5" else unless_test
            rows["sound"].append((esc10 / row["filename"], row["category"], split))
    data.mkdir(parents=True)
    for name, question in QUESTIONS.items():
        with open(data / f"{name}.csv", "w", newline="") as file:
            csv.writer(file).writerows(
                [("audio", "answer", "split", "question"), *((*row, question) for row in rows[name])]
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fsdd", type=Path, help="the Free Spoken Digit Dataset's recordings")
    parser.add_argument("esc10", type=Path, help="a folder whose meta.csv has filename, fold, category and src_file")
    parser.add_argument("--folder", type=Path, default=Path("results/questions"), help="for the tables and the run")
    options, more = parser.parse_known_args()
    data = options.folder / "data"
    run = options.folder / "run"
    started = time.monotonic()
    if not data.exists():
        write_tables(options.fsdd.resolve(), options.esc10.resolve(), data)
    sets = [
        {"folder": ".", "name": name, "table": f"{name}.csv", "weight": 1 if name == "sound" else 3}
        for name in QUESTIONS
    ]
    command = [sys.executable, str(TRAIN), "hparams/tiny.yaml", f"--data_folder={data}", f"--output_folder={run}"]
    command += [f"--datasets={json.dumps(sets)}", *more]
    subprocess.run(command, check=True, stdout=sys.stderr)
    print(f"Trained and tested in {time.monotonic() - started:.0f} s.")
    scores = json.loads((run / "results.json").read_text())["test"]
    print(f"| audio | {' | '.join(QUESTIONS)} |\n|---|---|---|---|")
    for name, metric in (("its own", "accuracy"), ("shuffled", "shuffled_accuracy")):
        print(f"| {name} |", *(f"{scores[f'{task}/{metric}']:.3f} |" for task in QUESTIONS))


if __name__ == "__main__":
    main()
