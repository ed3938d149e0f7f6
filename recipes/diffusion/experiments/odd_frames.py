#!/usr/bin/env python3
"""Finding odd recordings in ESC-10 from an encoder's stored frames: by neighbours, and by a diffusion model of them.

Folds 1 to 3 of a group of classes are ordinary, and all other classes are odd. Folds 1 to 4 chose the neighbours'
settings, fold 4 chooses the noise level, and fold 5 is the test. Other options go to the recipe.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler, normalize

from auricle.inference import Strict
from diffusion.frames import Frames, Heard, add_encoder_options
from diffusion.model import load_export
from diffusion.neighbours import rank
from diffusion.process import from_levels
from experiments.likelihood import RECIPE
from experiments.odd_sounds import GROUPS, resampled

GAMMAS = (-7, -5.5, -4, -2.5, -1)  # noise from an eighth of the frames' own spread to over twice it
TRAINING = "--valid_share=0 --test_share=0 --max_steps=600 --fold=1 --channels=8 --depth=0 --overview_width=128"
TRAINING += " --fourier_cycles=[] --batch_size=64 --micro_batch_size=64 --num_workers=0"
_COMPONENTS = 32
_DRAWS = 8
_RARE_TRIALS = 20


def part(heard: Heard, rows: pd.Index | np.ndarray) -> Heard:
    return Heard([heard.windows[row] for row in rows], heard.vectors[rows])


def plain_neighbours(ranked: Heard, ordinary: Heard) -> np.ndarray:
    """Standardised over the ranked clips, the cosine to the three nearest ordinary ones."""
    scaler = StandardScaler().fit(ranked.vectors)
    own, others = (normalize(scaler.transform(each.vectors)) for each in (ranked, ordinary))
    return 1 - np.sort(own @ others.T)[:, -3:].mean(1)


def neighbours(ranked: Heard, ordinary: Heard) -> np.ndarray:
    return rank(ranked, ordinary).oddness


def as_pictures(frames: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """[clips, seconds, 1, components] in 8 bits, half whitened as for the neighbours."""
    known = np.concatenate(frames[is_known])
    scaler = StandardScaler().fit(known)
    analysis = PCA(_COMPONENTS, random_state=0).fit(scaler.transform(known))
    values = analysis.transform(scaler.transform(np.concatenate(frames))) / analysis.explained_variance_**0.25
    values = values.reshape(*frames.shape[:2], 1, -1)
    return (128 + 32 * values / values[is_known].std()).clip(0, 255).astype(np.uint8)


@torch.no_grad()
def denoising_errors(run: Path, pictures: np.ndarray) -> dict[str, np.ndarray]:
    """Each clip's, at each level of noise."""
    process = load_export(str(run)).eval().process
    clean = from_levels(torch.from_numpy(pictures)).repeat(1, _DRAWS, 1, 1).flatten(0, 1)[:, None]
    errors = {}
    torch.manual_seed(0)
    for level in GAMMAS:
        gamma = torch.full((len(clean),), float(level))
        alpha, sigma = process.alpha_sigma(level)
        noise = torch.randn_like(clean)
        found = process.network(alpha * clean + sigma * noise, gamma, torch.zeros_like(gamma))
        wanted = process.schedule.velocity(clean, noise, gamma.view(-1, 1, 1, 1))
        errors[f"denoising at {level}"] = (found - wanted).square().view(len(pictures), -1).mean(1).numpy()
    return errors


def areas(scores: dict[str, pd.DataFrame], clips: pd.DataFrame) -> pd.Series:
    """The groups' mean ROC-AUC on these clips, by score."""
    found = []
    for group, classes in GROUPS.items():
        is_odd = ~clips.category.isin(classes)
        found.append({name: roc_auc_score(is_odd, own) for name, own in scores[group].loc[clips.index].items()})
    return pd.DataFrame(found).mean()


def when_rare(heard: Heard, clips: pd.DataFrame, fold: int) -> dict[str, float]:
    """As in the field: only two of the ranked clips are odd. `alone` has no ordinary clips but the ranked ones."""
    rng = np.random.default_rng(0)
    found = []
    for classes in GROUPS.values():
        is_usual = clips.category.isin(classes)
        ordinary = clips.index[is_usual & (clips.fold <= 3)]
        for _ in range(_RARE_TRIALS):
            odd = rng.choice(clips.index[~is_usual & (clips.fold == fold)], 2, replace=False)
            ranked = np.concatenate([clips.index[is_usual & (clips.fold == fold)], odd])
            ways = (plain_neighbours, neighbours)
            scores = {way.__name__: way(part(heard, ranked), part(heard, ordinary)) for way in ways}
            scores["alone"] = rank(part(heard, np.concatenate([ordinary, ranked]))).oddness[len(ordinary) :]
            found.append({name: roc_auc_score(np.isin(ranked, odd), own) for name, own in scores.items()})
    return pd.DataFrame(found).mean().round(3).to_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path, help="a CSV with the columns filename, fold, category and src_file")
    parser.add_argument("--folder", type=Path, default=Path("results/odd_frames"), help="for the runs")
    parser.add_argument("--no_diffusion", action="store_true", help="only the neighbours, which need no training")
    add_encoder_options(parser)
    options, more = parser.parse_known_args()
    clips = pd.read_csv(options.table)
    frames = Frames(options.encoder, options.layer, options.frames_folder, "auto")
    heard = frames.hear([str(options.table.parent / name) for name in clips.filename], Strict())
    heard = part(heard, np.flatnonzero([window.start == 0 for window in heard.windows]))
    seconds = np.array([np.resize(frames.read([window])[0], (5, frames.store.width)) for window in heard.windows])
    pictures = as_pictures(seconds, (clips.fold <= 4).to_numpy())

    scores = {}
    held_out = clips.index[clips.fold > 3]
    for group, classes in GROUPS.items():
        ordinary = clips.index[(clips.fold <= 3) & clips.category.isin(classes)]
        own = scores[group] = pd.DataFrame(index=held_out)
        for ranked in (clips.index[clips.fold == fold] for fold in (4, 5)):
            for way in (plain_neighbours, neighbours):
                own.loc[ranked, way.__name__] = way(part(heard, ranked), part(heard, ordinary))
        if not options.no_diffusion:
            (data := options.folder / f"{group}_data").mkdir(parents=True, exist_ok=True)
            np.save(data / "frames.npy", np.concatenate(pictures[ordinary]))
            command = [sys.executable, str(RECIPE / "train.py"), "hparams/tiny.yaml", f"--data_folder={data}"]
            command += [f"--output_folder={options.folder / group}", *TRAINING.split(), *more]
            subprocess.run(command, check=True, stdout=sys.stderr)
            scores[group] = own.assign(**denoising_errors(options.folder / group, pictures[held_out]))

    tested = clips[clips.fold == 5]
    rng = np.random.default_rng(0)
    draws = pd.DataFrame([areas(scores, resampled(tested, rng)) for _ in range(50)])
    table = {"fold 4": areas(scores, clips[clips.fold == 4]), "fold 5": areas(scores, tested), "error": draws.std()}
    table["error of the gap to plain"] = draws.sub(draws.plain_neighbours, axis=0).std()
    print(pd.DataFrame(table).round(3).to_string())
    print("With two odd clips, on fold 5:", when_rare(heard, clips, 5))


if __name__ == "__main__":
    main()
