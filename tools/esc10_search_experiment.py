#!/usr/bin/env python3
"""The search and review loop on ESC-10, against as many random labels. The answers are simulated from its labels.

Folds 1 to 3 are the archive. From one example, 19 hits are answered, a head is trained, and its 30 most doubtful
windows are answered. Precision is measured on folds 4 and 5, among as many top hits as they have clips of the class.
"""

import argparse
import csv
import random
import statistics
from collections import defaultdict
from pathlib import Path

from drill_processes import Started
from tool_files import new_folder, write_table

RECIPE = Path(__file__).resolve().parent.parent / "recipes/classifier"
#: One of each pair of like sounds is searched for. Unless a model is given, one is trained on the others.
TARGETS = ("Dog bark", "Sea waves", "Baby cry", "Clock tick", "Chainsaw")
ANSWERS = (1, 20, 50)
Answer = tuple[str, str, str]  # a file, and a start and an end in it


class Trial:
    """One class, from one example."""

    def __init__(self, model: str, target: str, classes: dict[str, str], held_out: list[str], folder: Path) -> None:
        self.model, self.target, self.classes, self.held_out, self.folder = model, target, classes, held_out, folder
        self.archive = [path for path in classes if path not in held_out]
        self.shared = ["--num_threads=1", f"--embedding_folder={folder.parent / 'embeddings'}"]

    def search(self, model: object, files: list[str], *options: str) -> list[Answer]:
        page = self.folder / "review.html"
        command = [RECIPE / "search.py", model, *files, f"--label={self.target}", f"--output={page}"]
        Started([*command, *self.shared, *options]).finish()
        return [(row["file"], row["start_time"], row["end_time"]) for row in read(page.with_suffix(".csv"))]

    def train(self, name: str, windows: list[Answer]) -> Path:
        rows = [(*window, self.target, "yes" if self.is_right(window) else "no") for window in windows]
        write_table(self.folder / f"{name}.csv", [("file", "start_time", "end_time", "label", "answer"), *rows])
        options = [f"--embedder={self.model}", f"--train_csv={self.folder / name}.csv", "--valid_share=0"]
        options += [f"--output_folder={self.folder / name}", *self.shared]
        Started([RECIPE / "train.py", "hparams/embedder.yaml", *options]).finish()
        return self.folder / name

    def is_right(self, window: Answer) -> bool:
        return self.classes[window[0]] == self.target

    def precision(self, model: object, *options: str) -> float:
        count = sum(self.classes[path] == self.target for path in self.held_out)
        hits = self.search(model, self.held_out, f"--count={count}", "--random=0", *options)
        return statistics.mean(map(self.is_right, hits[-count:]))  # an example comes before the hits

    def run(self, rng: random.Random) -> dict[tuple[str, int], tuple[float, int]]:
        """By way and number of answers: the precision, and how many of the answers were yes."""
        like = f"--like={rng.choice([path for path in self.archive if self.classes[path] == self.target])}"
        asked = self.search(self.model, self.archive, like, f"--count={ANSWERS[1] - 1}")
        results = {(way, 1): (self.precision(self.model, like), 1) for way in ("loop", "random")}

        def record(way: str, windows: list[Answer]) -> Path:
            head = self.train(f"{way}{len(windows)}", windows)
            results[way, len(windows)] = self.precision(head), sum(map(self.is_right, windows))
            return head

        head = record("loop", asked)
        more = [f"--answers={head}.csv", "--doubtful", f"--count={ANSWERS[2] - ANSWERS[1]}"]
        record("loop", asked + self.search(head, self.archive, *more))
        others = rng.sample([path for path in self.archive if path != asked[0][0]], ANSWERS[2] - 1)
        for count in ANSWERS[1:]:
            record("random", [asked[0], *((path, "", "") for path in others[: count - 1])])
        return results


def read(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def train_on_other_classes(classes: dict[str, str], held_out: list[str], folder: Path) -> str:
    rows = [(path, name) for path, name in classes.items() if name not in TARGETS and path not in held_out]
    write_table(folder / "others.csv", [("file", "label"), *rows])
    options = [f"--train_csv={folder / 'others.csv'}", "--valid_share=0", "--test_share=0", "--max_steps=200"]
    command = [RECIPE / "train.py", "hparams/tiny.yaml", f"--output_folder={folder / 'cnn'}", "--num_threads=1"]
    Started([*command, *options]).finish(seconds=3600)
    return str(folder / "cnn")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path, help="a CSV with the columns filename, fold and category")
    parser.add_argument("--embedder", help="default: a small CNN, trained on the five classes that are not searched")
    parser.add_argument("--examples", type=int, default=3, help="tried for each class (default: 3)")
    parser.add_argument("--folder", type=Path, default=Path("results/esc10_search"), help="new, for the runs")
    options = parser.parse_args()
    rows = {str((options.table.parent / row["filename"]).resolve()): row for row in read(options.table)}
    classes = {path: row["category"] for path, row in rows.items()}
    held_out = [path for path, row in rows.items() if row["fold"] in ("4", "5")]
    folder = new_folder(options.folder)
    model = options.embedder or train_on_other_classes(classes, held_out, folder)

    results = defaultdict(list)
    for target in TARGETS:
        for number in range(options.examples):
            trial = Trial(model, target, classes, held_out, folder / f"{target} {number}")
            found = trial.run(random.Random(f"{target} {number}"))
            shown = (f"{way} {count}: {precision:.2f}" for (way, count), (precision, _) in found.items())
            print(f"{target}, example {number + 1}:", "; ".join(shown), flush=True)
            for key, result in found.items():
                results[key].append(result)
    print("\n| answers | loop: precision | yes | random: precision | yes |\n|---|---|---|---|---|")
    for count in ANSWERS:
        means = [list(map(statistics.mean, zip(*results[way, count], strict=True))) for way in ("loop", "random")]
        print(f"| {count} |", *(f"{precision:.2f} | {yes:.1f} |" for precision, yes in means))


if __name__ == "__main__":
    main()
