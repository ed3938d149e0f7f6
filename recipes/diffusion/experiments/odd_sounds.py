#!/usr/bin/env python3
"""Finding odd recordings in ESC-10: a model of spectrograms learns one group of classes, and all others are odd.

Folds 1 to 3 train, and are the ordinary recordings. Oddness was designed on fold 4, and fold 5 is the test.
Other options go to the recipe.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from auricle.files import Outputs
from diffusion.model import DataFormat, load_export
from diffusion.prepare import examples_of
from experiments.likelihood import RECIPE

GROUPS = {
    "animals": ["Dog bark", "Rooster"],
    "nature": ["Rain", "Sea waves", "Fire crackling"],
    "people": ["Baby cry", "Person sneeze"],
    "machines": ["Clock tick", "Helicopter", "Chainsaw"],
}
PATCHES = ["--sample_rate=16000", "--frame_samples=1024", "--hop_samples=512", "--patch_overlap=0.9"]
TRAINING = ["--valid_share=0", "--test_share=0", "--max_steps=600"]
SCORES = ("bits_per_dimension", "oddness", "from_mean_spectrum", "from_nearest_spectrum")


def mean_spectra(paths: list[str], data: DataFormat) -> np.ndarray:
    """Of the very patches that the model sees."""
    return np.array([np.mean([data.read(clip) for clip in examples_of(path, data)], (0, 1, 3)) for path in paths])


def scores_of(run: Path, ordinary: list[str], ranked: list[str]) -> pd.DataFrame:
    table = run.with_name(f"{run.name}_scores.csv")
    command = [sys.executable, str(RECIPE / "score.py"), str(run), *ranked, "--draws=8", f"--output={table}"]
    command += ["--oddness=bits"]
    subprocess.run([*command, "--ordinary", *ordinary], check=True, stdout=sys.stderr)
    scores = pd.read_csv(table, index_col="file").loc[ranked]
    data = load_export(str(run)).data
    known = mean_spectra(ordinary, data)
    spectra = mean_spectra(ranked, data)
    scores["from_mean_spectrum"] = np.linalg.norm(spectra - known.mean(0), axis=1)
    scores["from_nearest_spectrum"] = np.linalg.norm(spectra[:, None] - known, axis=2).min(1)
    return scores


def areas(scores: dict[str, pd.DataFrame], clips: pd.DataFrame) -> np.ndarray:
    """ROC-AUC on these clips, as [groups, scores]."""
    found = []
    for group, classes in GROUPS.items():
        is_odd = ~clips.category.isin(classes)
        own = scores[group].loc[clips.path]
        found.append([roc_auc_score(is_odd, own[name]) for name in SCORES])
    return np.array(found)


def resampled(clips: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Within each class, by source recording: clips that were cut from one are alike."""
    drawn = []
    for _, of_class in clips.groupby("category"):
        sources = [rows for _, rows in of_class.groupby("src_file")]
        drawn += [sources[number] for number in rng.integers(len(sources), size=len(sources))]
    return pd.concat(drawn)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path, help="a CSV with the columns filename, fold, category and src_file")
    parser.add_argument("--folder", type=Path, default=Path("results/odd"), help="for the runs")
    parser.add_argument("--fold", type=int, choices=[4, 5], default=5, help="to rank (default: 5)")
    options, more = parser.parse_known_args()
    clips = pd.read_csv(options.table)
    clips["path"] = [str(options.table.absolute().parent / name) for name in clips.filename]
    ranked = clips[clips.fold == options.fold]
    scores = {}
    for group, classes in GROUPS.items():
        ordinary = list(clips.path[(clips.fold <= 3) & clips.category.isin(classes)])
        run = options.folder / group
        table = options.folder / f"{group}.csv"
        Outputs(table.parent).write_csv(table.name, ["wav"], ([path] for path in ordinary))
        command = [sys.executable, str(RECIPE / "train.py"), "hparams/tiny.yaml", f"--train_csv={table}"]
        subprocess.run([*command, f"--output_folder={run}", *PATCHES, *TRAINING, *more], check=True, stdout=sys.stderr)
        scores[group] = scores_of(run, ordinary, list(ranked.path))

    found = areas(scores, ranked)
    rng = np.random.default_rng(0)
    errors = np.std([areas(scores, resampled(ranked, rng)).mean(0) for _ in range(200)], axis=0)
    print(f"| ordinary | {' | '.join(SCORES)} |\n{'|---' * (len(SCORES) + 1)}|")
    for name, row in zip([*GROUPS, "mean", "its standard error"], [*found, found.mean(0), errors], strict=True):
        print(f"| {name} |", *(f"{value:.2f} |" for value in row))


if __name__ == "__main__":
    main()
