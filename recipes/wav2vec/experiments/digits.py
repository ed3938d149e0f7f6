#!/usr/bin/env python3
"""Does pre-training help? Fine-tune on a tenth of the spoken digits' labels, with and without it.

The Free Spoken Digit Dataset names its clips {digit}_{speaker}_{index}.wav. Indices 0 to 4 are its official
test set, and nothing here trains on them or chooses by them. 5 and 6 validate.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from auricle.files import Outputs

RECIPES = Path(__file__).resolve().parents[2]
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
INDICES = {"test": range(5), "valid": range(5, 7), "train": range(7, 1000), "tenth": range(7, 9)}


def write_tables(fsdd: Path, folder: Path) -> None:
    for name, indices in INDICES.items():
        clips = [path for path in sorted(fsdd.resolve().glob("*.wav")) if int(path.stem.split("_")[2]) in indices]
        rows = ((path, DIGITS[int(path.name[0])]) for path in clips)
        Outputs(folder).write_csv(f"{name}.csv", ("wav", "wrd"), rows)


def train(recipe: str, folder: Path, *options: str) -> dict[str, dict[str, float]]:
    command = [sys.executable, str(RECIPES / recipe / "train.py"), "hparams/tiny.yaml", f"--output_folder={folder}"]
    subprocess.run([*command, *options], check=True, stdout=sys.stderr)
    return json.loads((folder / "results.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fsdd", type=Path, help="the folder of its recordings")
    parser.add_argument("models", nargs="*", help="pre-trained exports to compare with random weights")
    parser.add_argument("--folder", type=Path, default=Path("results/digits"), help="for the tables and the runs")
    parser.add_argument("--seeds", type=int, default=3)
    options, fine_tuning = parser.parse_known_args()
    folder = options.folder
    write_tables(options.fsdd, folder)
    print(f"The tables are in {folder}.")
    if not options.models:
        return

    data = [f"--train_csv={folder}/tenth.csv", f"--valid_csv={folder}/valid.csv", f"--test_csv={folder}/test.csv"]
    print("| start | validation WER, mean | test WER per seed | mean |\n|---|---|---|---|")
    for model in [None, *options.models]:
        name = Path(model).resolve().parent.name if model else "random"
        results = [
            train("ctc", folder / f"from_{name}_{seed}", *data, *fine_tuning, f"--init_from={model}", f"--seed={seed}")
            for seed in range(1, options.seeds + 1)
        ]
        valid, test = ([result[split]["wer"] for result in results] for split in ("valid", "test"))
        listed = ", ".join(f"{rate:.3f}" for rate in test)
        print(f"| {name} | {statistics.mean(valid):.3f} | {listed} | {statistics.mean(test):.3f} |", flush=True)


if __name__ == "__main__":
    main()
