#!/usr/bin/env python3
"""The search and review loop on ESC-10, against as many random labels. The answers are simulated from its labels.

Folds 1 to 3 are the archive. From one example, two pages of hits are answered, and each yes joins the example. After
each page, precision is measured by likeness and with a head trained on the answers. It is that of the top hits in
folds 4 and 5, as many as those have clips of the class.
"""

import argparse
import csv
import math
import random
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import soundfile

from auricle.files import Outputs, new_folder

RECIPE = Path(__file__).resolve().parents[1]
#: One of each pair of like sounds is searched for. Unless a model is given, one is trained on the others.
TARGETS = ("Dog bark", "Sea waves", "Baby cry", "Clock tick", "Chainsaw")
ANSWERS = (1, 20, 50)
Answer = tuple[str, str, str]  # a file, and a start and an end in it


def run(command: list[object]) -> None:
    subprocess.run([sys.executable, *map(str, command)], check=True, stdout=subprocess.DEVNULL)


class Result(NamedTuple):
    yes: float  # answers
    likeness: float  # the precision by it
    head: float


class Trial:
    """One class, from one example."""

    def __init__(self, model: str, target: str, classes: dict[str, str], held_out: list[str], folder: Path) -> None:
        self.model = model
        self.target = target
        self.classes = classes
        self.held_out = held_out
        self.folder = folder
        self.archive = [path for path in classes if path not in held_out]
        self.shared = ["--num_threads=1", f"--embedding_folder={folder.parent / 'embeddings'}"]

    def search(self, model: object, files: list[str], *options: str) -> list[Answer]:
        page = self.folder / "review.html"
        command = [RECIPE / "search.py", model, *files, f"--label={self.target}", f"--output={page}"]
        run([*command, *self.shared, *options])
        return [(row["file"], row["start_time"], row["end_time"]) for row in read(page.with_suffix(".csv"))]

    def answer(self, name: str, windows: list[Answer]) -> Path:
        rows = [(*window, self.target, "yes" if self.is_right(window) else "no") for window in windows]
        Outputs(self.folder).write_csv(name, ("file", "start_time", "end_time", "label", "answer"), rows)
        return self.folder / name

    def train(self, answers: Path) -> Path:
        options = [f"--embedder={self.model}", f"--train_csv={answers}", "--valid_share=0"]
        options += [f"--output_folder={answers.with_suffix('')}", *self.shared]
        run([RECIPE / "train.py", "hparams/embedder.yaml", *options])
        return answers.with_suffix("")

    def first_window(self, path: str) -> Answer:
        return path, "0", f"{min(5, soundfile.info(path).duration):.3f}"

    def is_right(self, window: Answer) -> bool:
        return self.classes[window[0]] == self.target

    def precision(self, model: object, *options: str) -> float:
        count = sum(self.classes[path] == self.target for path in self.held_out)
        hits = self.search(model, self.held_out, f"--count={count}", "--random=0", *options)
        return statistics.mean(map(self.is_right, hits[-count:]))  # an example comes before the hits

    def run(self, rng: random.Random) -> dict[tuple[str, int], Result]:
        """By way and number of answers."""
        like = f"--like={rng.choice([path for path in self.archive if self.classes[path] == self.target])}"
        first = Result(1, self.precision(self.model, like), math.nan)
        results = {("loop", 1): first, ("random", 1): first}

        def measure(way: str, windows: list[Answer]) -> Path:
            answers = self.answer(f"{way}{len(windows)}.csv", windows)
            by_likeness = self.precision(self.model, like, f"--answers={answers}")
            yes = sum(map(self.is_right, windows))
            results[way, len(windows)] = Result(yes, by_likeness, self.precision(self.train(answers)))
            return answers

        asked = self.search(self.model, self.archive, like, f"--count={ANSWERS[1] - 1}")
        more = [like, f"--answers={measure('loop', asked)}", f"--count={ANSWERS[2] - ANSWERS[1]}"]
        measure("loop", asked + self.search(self.model, self.archive, *more))
        others = rng.sample([path for path in self.archive if path != asked[0][0]], ANSWERS[2] - 1)
        for count in ANSWERS[1:]:
            measure("random", [asked[0], *(self.first_window(path) for path in others[: count - 1])])
        return results


def read(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def train_on_other_classes(classes: dict[str, str], held_out: list[str], folder: Path) -> str:
    rows = [(path, name) for path, name in classes.items() if name not in TARGETS and path not in held_out]
    Outputs(folder).write_csv("others.csv", ("file", "label"), rows)
    options = [f"--train_csv={folder / 'others.csv'}", "--valid_share=0", "--test_share=0", "--max_steps=200"]
    command = [RECIPE / "train.py", "hparams/tiny.yaml", f"--output_folder={folder / 'cnn'}", "--num_threads=1"]
    run([*command, *options])
    return str(folder / "cnn")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path, help="a CSV with the columns filename, fold and category")
    parser.add_argument("--embedder", help="default: a small CNN, trained on the five classes that are not searched")
    parser.add_argument("--examples", type=int, default=2, help="tried for each class (default: 2)")
    parser.add_argument("--folder", type=Path, default=Path("results/esc10_search"), help="new, for the runs")
    options = parser.parse_args()
    rows = {str((options.table.parent / row["filename"]).resolve()): row for row in read(options.table)}
    classes = {path: row["category"] for path, row in rows.items()}
    held_out = [path for path, row in rows.items() if row["fold"] in ("4", "5")]
    folder = new_folder(options.folder)
    model = options.embedder or train_on_other_classes(classes, held_out, folder)

    results = defaultdict(list)
    for number in range(options.examples):
        for target in TARGETS:
            trial = Trial(model, target, classes, held_out, folder / f"{target} {number}")
            for key, result in trial.run(random.Random(f"{target} {number}")).items():
                results[key].append(result)
                print(f"{target}, example {number + 1}:", *key, result, flush=True)
    print("\n| answers | chosen by | yes | precision by likeness | precision of a head |\n|---|---|---|---|---|")
    for (way, count), each in sorted(results.items(), key=lambda item: item[0][1]):
        mean = Result(*map(statistics.mean, zip(*each, strict=True)))
        print(f"| {count} | {way} | {mean.yes:.1f} | {mean.likeness:.2f} | {mean.head:.2f} |")


if __name__ == "__main__":
    main()
