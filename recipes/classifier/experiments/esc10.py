#!/usr/bin/env python3
"""The classifier on ESC-10's five official folds, with a second head for the broad category.

Each fold trains on the other four, and its last checkpoint is tested. Other options go to the recipe.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from auricle.files import Outputs

TRAIN = Path(__file__).resolve().parents[1] / "train.py"
KINDS = {
    "animal": ["Dog bark", "Rooster"],
    "nature": ["Rain", "Sea waves", "Fire crackling"],
    "human": ["Baby cry", "Person sneeze"],
    "indoor": ["Clock tick"],
    "outdoor": ["Helicopter", "Chainsaw"],
}
SHOWN = ("label_accuracy", "label_cmap", "label_roc_auc", "kind_accuracy")


def cpu_seconds() -> float:
    """Of the runs so far. Other work on the machine moves it less than it does the clock."""
    return os.times().children_user + os.times().children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path, help="a CSV with the columns filename, fold and category")
    parser.add_argument("--folder", type=Path, default=Path("results/esc10"), help="for the runs")
    parser.add_argument("--folds", nargs="+", default=list("12345"), help="default: all five")
    parser.add_argument("--yaml", default="hparams/tiny.yaml", help="default: hparams/tiny.yaml")
    options, more = parser.parse_known_args()
    taxonomy = options.folder / "kinds.csv"
    kinds = ((name, kind) for kind in KINDS for name in KINDS[kind])
    Outputs(taxonomy.parent).write_csv(taxonomy.name, ("label", "kind"), kinds)

    command = [sys.executable, str(TRAIN), options.yaml, f"--train_csv={options.table}", "--valid_share=0"]
    command += [f"--taxonomy={taxonomy}", "--head_weights={kind: 0.3}", *more]
    print(f"| fold | {' | '.join(SHOWN)} | CPU seconds |\n{'|---' * (len(SHOWN) + 2)}|")
    rows = []
    for fold in options.folds:
        run = options.folder / f"fold{fold}"
        started = cpu_seconds()
        subprocess.run([*command, f"--test_fold={fold}", f"--output_folder={run}"], check=True, stdout=sys.stderr)
        scores = json.loads((run / "results.json").read_text())["test"]
        rows.append([scores[name] for name in SHOWN])
        print(f"| {fold} |", *(f"{value:.3f} |" for value in rows[-1]), f"{cpu_seconds() - started:.0f} |", flush=True)
    print("| mean |", *(f"{statistics.mean(column):.3f} |" for column in zip(*rows, strict=True)), "|")


if __name__ == "__main__":
    main()
