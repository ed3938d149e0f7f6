#!/usr/bin/env python3
"""Cross-validate a recogniser, for a score to cite: each speaker or recording is tested by a model that never heard it.

python recipes/ctc/crossval.py hparams/best.yaml --data_folder=/my/labelled --by=speaker

Any other option goes to each training run. The same command carries on after a stop.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import auricle
from auricle.files import Outputs
from ctc.folds import Fold, make_folds, pooled_scores, read_clips, table_of, with_twice_the_labels

RECIPE = Path(__file__).resolve().parent
_FEW_GROUPS = 10
_DATA_KEYS = ("data_folder", "train_csv", "valid_csv", "test_csv")
# The folds' tables are Auricle's own, so nothing that says how to read the user's applies to them.
_FOR_TABLES = dict.fromkeys([*_DATA_KEYS, "audio_column", "text_column", "speaker_column", "group_column", "encoding"])


def parse_options() -> tuple[argparse.Namespace, dict[str, str]]:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("yaml", help="such as hparams/best.yaml")
    parser.add_argument("--by", choices=("speaker", "recording"), default="speaker", help="what a fold keeps together")
    parser.add_argument("--folds", type=int, default=5, help="the most that there are (default: %(default)s)")
    parser.add_argument("--curve", action="store_true", help="also train on half the labels, to foresee twice as many")
    parser.add_argument("--final", action="store_true", help="end with one model, trained on every fold")
    parser.add_argument("--output_folder", type=Path, default=Path("results/ctc/crossval"), help="default: %(default)s")
    options, others = parser.parse_known_args()
    if options.folds < 2:
        parser.error("--folds must be at least 2")
    if wrong := [each for each in others if not each.startswith("--") or "=" not in each or each.startswith("--mode=")]:
        parser.error(f"{wrong[0]} is no option of a training run. Write each as --key=value, and leave --mode out")
    return options, dict(each.removeprefix("--").split("=", 1) for each in others)


class Study:
    """The runs of one cross-validation. They share a folder, and the encoder's stored frames."""

    def __init__(self, yaml: str, folder: Path, settings: dict[str, str]) -> None:
        self.yaml = yaml
        self.folder = folder.resolve()
        self.outputs = Outputs(self.folder)
        self.settings = {"frames_folder": self.folder / "frames", **settings, "remember_splits": False}

    def clips(self) -> list[auricle.Clip]:
        """Of all splits: cross-validation makes its own."""
        scan = {"mode": "prepare", "output_folder": self.folder / "data", "score_speakers": True}
        run = auricle.train(RECIPE, self.yaml, **self.settings | scan | {"valid_share": 0, "test_share": 0})
        return read_clips(run.folder)

    def train(self, name: str, fold: Fold) -> Path:
        auricle.log.info("%s: %d clips to train on, and %d to test.", name, len(fold.train), len(fold.test))
        own: dict[str, object] = {**_FOR_TABLES, "output_folder": self.folder / name}
        own["language_column"] = "language" if "language" in fold.train[0].labels else None
        for split, clips in fold._asdict().items():
            if clips:
                self.outputs.write_csv(f"tables/{name}/{split}.csv", *table_of(clips))
                own[f"{split}_csv"] = self.folder / f"tables/{name}/{split}.csv"
        return auricle.train(RECIPE, self.yaml, **self.settings | own).folder

    def score(self, name: str, folds: list[Fold], by: str) -> dict[str, float]:
        runs = [self.train(f"{name}_{number}", fold) for number, fold in enumerate(folds, 1)]
        return pooled_scores(runs, [clip for fold in folds for clip in fold.test], by)


def describe(scores: dict[str, float], by: str) -> Iterator[str]:
    yield f"On {scores['clips']} clips of {scores['groups']} {by}s, each new to its model:"
    for name in ("cer", "wer"):
        interval = f"95%: {scores[f'{name}_low']:.3f} to {scores[f'{name}_high']:.3f}"
        whole = f", and {scores[f'{name}_whole']:.3f} as whole recordings" if f"{name}_whole" in scores else ""
        yield f"  {name.upper()} {scores[name]:.3f} ({interval}){whole}"
    if scores["groups"] < _FEW_GROUPS:
        yield f"With so few {by}s, the intervals are too narrow."


def main() -> None:
    options, settings = parse_options()
    study = Study(options.yaml, options.output_folder, settings)
    clips = study.clips()
    folds = make_folds(clips, options.by, options.folds)
    scores = study.score("fold", folds, options.by)
    results: dict[str, object] = {"by": options.by, "folds": len(folds), **scores}
    lines = list(describe(scores, options.by))
    if options.curve:
        half = study.score("half", [fold.halved() for fold in folds], options.by)
        twice = {name: with_twice_the_labels(half[name], scores[name]) for name in ("cer", "wer")}
        results |= {"half_the_labels": half, "twice_the_labels_foreseen": twice}
        lines.append(
            f"Half the labels gave CER {half['cer']:.3f}. By that trend, twice as many give {twice['cer']:.3f}."
        )
    study.outputs.write_json("crossval.json", results)
    if options.final:
        final = study.train("final", Fold.of(clips, [], options.by))
        lines.append(f"The model of all folds is in {final / 'export'}.")
    auricle.log.info("\n".join([*lines, f"The figures are in {options.output_folder / 'crossval.json'}."]))


if __name__ == "__main__":
    auricle.run_script(main)
