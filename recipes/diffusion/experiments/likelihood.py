#!/usr/bin/env python3
"""The tiny diffusion model against a histogram per pixel, on MNIST's test file or on spoken digits.

For the digits, it also measures how well `score.py` tells held-out digits from other sounds. Other options go to
the recipe.
"""

import argparse
import csv
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from auricle.files import Outputs

RECIPE = Path(__file__).resolve().parents[1]
MNIST = [
    "--test_last=1000",
    "--valid_share=0.01",
    "--max_steps=3500",
    "--valid_every=700",
    "--test_ode_examples=null",
    "--overview_width=192",
    "--high_noise_share=0.4",
]


def histogram_bits(run: Path, data_folder: Path) -> float:
    """Each place has its own histogram of the training data."""
    from auricle.data.manifest import Manifest
    from diffusion.model import load_export

    data = load_export(str(run)).data
    manifests = (Manifest(run / f"manifests/{split}.csv", str(data_folder)) for split in ("train", "test"))
    train, test = (np.stack([data.read(each[row]).ravel() for row in range(len(each))]) for each in manifests)
    counts = np.stack([np.bincount(place, minlength=256) for place in train.T])
    best = min(
        -np.log2((counts + prior) / (len(train) + 256 * prior))[np.arange(test.shape[1]), test].mean()
        for prior in (0.001, 0.01, 0.1, 1.0, 10.0)  # the baseline may pick its smoothing on the test set
    )
    return float(best)


def scores(run: Path, files: list[Path], name: str) -> list[float]:
    table = run.parent / f"{name}.csv"
    subprocess.run([sys.executable, RECIPE / "score.py", run, *files, "--draws=4", f"--output={table}"], check=True)
    with open(table, encoding="utf-8-sig", newline="") as file:
        return [float(row["bits_per_dimension"]) for row in csv.DictReader(file)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", choices=["mnist", "digits"])
    parser.add_argument("data_folder", type=Path, help="with the IDX file, or the Free Spoken Digit Dataset's clips")
    parser.add_argument("--others", type=Path, help="for the digits: ESC-10, whose fifth fold they are told from")
    parser.add_argument("--folder", type=Path, default=Path("results/likelihood"), help="for the run")
    options, more = parser.parse_known_args()
    run = options.folder / options.data
    started = time.monotonic()
    command = [sys.executable, str(RECIPE / "train.py"), "hparams/tiny.yaml", f"--data_folder={options.data_folder}"]
    held_out = sorted(options.data_folder.resolve().glob("*_[0-4].wav"))  # the official test set
    if options.data == "digits":
        table = options.folder / "test.csv"
        Outputs(table.parent).write_csv(table.name, ["wav"], ([path] for path in held_out))
    settings = MNIST if options.data == "mnist" else [f"--test_csv={table}"]
    subprocess.run([*command, f"--output_folder={run}", *settings, *more], check=True, stdout=sys.stderr)
    print(f"Trained and tested in {time.monotonic() - started:.0f} s.")
    print(json.dumps(json.loads((run / "results.json").read_text())["test"], indent=2))
    print(f"A histogram per place: {histogram_bits(run, options.data_folder.resolve()):.3f} bits per dimension.")
    if options.others:
        from sklearn.metrics import roc_auc_score

        digits = scores(run, held_out, "digits")
        others = scores(run, sorted(options.others.rglob("5-*")), "others")
        area = roc_auc_score([0] * len(digits) + [1] * len(others), digits + others)
        print(f"ROC-AUC of the score, {len(others)} other sounds against {len(digits)} digits: {area:.3f}")


if __name__ == "__main__":
    main()
