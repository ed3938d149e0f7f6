"""The classes of each head: the labels themselves, and what a taxonomy groups them into."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import auricle
from auricle.data import SPLITS, Table, column_name, read_label
from auricle.run import RunContext

from .data.labels import LABEL_COLUMNS, class_name
from .start import open_start

_RANKS = ("genus", "family", "order")
_RANK_WEIGHT = 0.001
_ENOUGH_ANSWERS = 40


@dataclass
class Head:
    name: str
    weight: float
    class_of: dict[str, str]  # by label

    @cached_property
    def classes(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(sorted(set(self.class_of.values())))}

    def encode(self, labels: Iterable[str]) -> np.ndarray:
        """True at the class of each label. Labels that the model does not know are passed over."""
        present = np.zeros(len(self.classes), bool)
        present[[self.classes[self.class_of[label]] for label in labels if label in self.class_of]] = True
        return present


def labels_by_set(manifests: Path, splits: Iterable[str] = SPLITS, column: str = "label") -> dict[str, set[str]]:
    found: dict[str, set[str]] = defaultdict(set)
    for path in (manifests / f"{split}.csv" for split in splits):
        for _, name, labels in read_label(path, "set", column):
            found[name].update(json.loads(labels or "[]"))
    return found


def choose_heads(
    run: RunContext, taxonomy: str | None, weights: dict[str, Any] | None, init_from: str | None = None
) -> list[Head]:
    """A run that has checkpoints keeps the classes it began with, and an export that is only evaluated its own."""
    if not run.trains and not run.has_begun and (start := open_start(init_from)):
        return [Head(**head) for head in start.design["heads"]]
    heads = _heads_of_data(run.manifests, taxonomy, weights) if run.trains else []
    facts = run.began_with("heads", lambda: {"heads": [asdict(head) for head in heads]})
    first = [Head(**head) for head in facts["heads"]]
    if not first:
        raise auricle.InputError(f"{run.folder} has no trained classifier. Give the output_folder of a training run.")
    if heads and [head.class_of for head in heads] != [head.class_of for head in first]:
        raise auricle.InputError(
            f"The classes or the taxonomy differ from those in {run.folder / 'heads.json'}, which the model was "
            "trained on. Restore them, or choose another output_folder."
        )
    return heads or first


def _heads_of_data(manifests: Path, taxonomy: str | None, weights: dict[str, Any] | None) -> list[Head]:
    labels = sorted(set().union(*labels_by_set(manifests).values()))
    _check_labels(labels, manifests)
    if weights and taxonomy is None:
        raise auricle.InputError("head_weights names columns of a table. Give that table as --taxonomy.")
    groupings = _taxonomy_heads(Path(taxonomy), labels, weights) if taxonomy else []
    return [Head("label", 1.0, {label: label for label in labels}), *groupings]


def _check_labels(labels: list[str], manifests: Path) -> None:
    if len({cell for _, cell in read_label(manifests / "train.csv", "label")}) < 2:
        if any(labels_by_set(manifests, ["train"], "about").values()):
            raise auricle.InputError(
                f"No training window was answered with {'no' if labels else 'yes'}, and a head needs both answers. "
                "Answer more windows: search.py draws some with --random, and takes earlier --answers."
            )
        raise auricle.InputError(
            f"All training clips have the same labels ({', '.join(labels[:5]) or 'none'}), so there is nothing to tell "
            "apart. Use a folder per class, or give a table of labels with --train_csv and --label_column."
        )
    auricle.log.info("%d classes: %s", len(labels), "; ".join(labels[:30]))
    spellings = Counter(label.casefold() for label in labels)
    trained = set().union(*labels_by_set(manifests, ["train"]).values())
    asked = [about for _, about in read_label(manifests / "train.csv", "about")]
    if all(asked) and len(asked) < _ENOUGH_ANSWERS:
        auricle.log.warning(
            "A head on only %d answers may rank worse than the example did. Answer more first: search.py's --like "
            "takes --answers too.",
            len(asked),
        )
    never_absent = set(labels)
    for present, about in {row[1:] for row in read_label(manifests / "train.csv", "label", "about")}:
        never_absent -= set(json.loads(about) if about else never_absent) - set(json.loads(present))
    for doubt, names in {
        "are absent from no training clip, and will be heard everywhere": sorted(never_absent),
        "have no training clip, and cannot be learnt": [label for label in labels if label not in trained],
        "differ only in letter case": [label for label in labels if spellings[label.casefold()] > 1],
        "hold a comma, and if they are lists need --label_separator=','": [label for label in labels if "," in label],
    }.items():
        if names:
            auricle.log.warning("These classes %s: %s", doubt, "; ".join(names[:30]))


def _taxonomy_heads(path: Path, labels: list[str], weights: dict[str, Any] | None) -> list[Head]:
    if not isinstance(weights, dict | None) or not all(
        type(w) in (int, float) and w >= 0 for w in (weights or {}).values()
    ):
        raise auricle.InputError("head_weights must give each column a weight of 0 or more, such as {genus: 0.1}.")
    weights = {column_name(name): weight for name, weight in (weights or {}).items()}
    table = Table(path, {*LABEL_COLUMNS, *_RANKS, *weights})
    rows = list(table)
    columns = [name for name in table.columns if name]
    wanted = set(labels)
    key = max(columns, key=lambda name: len({class_name(cells[name]) for _, cells in rows} & wanted))
    others = [name for name in columns if name not in (key, "label")]
    weights = weights or dict.fromkeys([name for name in _RANKS if name in others] or others, _RANK_WEIGHT)
    if not weights or set(weights) - set(others):
        raise auricle.InputError(
            f"{path} has the labels in '{key}', and can give heads for: {', '.join(others) or 'nothing'}. "
            "Add a column, or correct head_weights."
        )
    known: dict[str, dict[str, str]] = {}
    for line, cells in rows:
        classes = {name: class_name(cells[name]) for name in weights}
        if (label := class_name(cells[key])) in wanted and known.setdefault(label, classes) != classes:
            raise auricle.InputError(f"{path}, line {line}: '{cells[key]}' was placed elsewhere above. Keep one row.")
    if absent := [label for label in labels if label not in known]:
        raise auricle.InputError(
            f"{path} lacks {len(absent)} labels, such as {', '.join(absent[:5])}. Add their rows; cells may be empty."
        )
    heads = [
        Head(name, weight, {label: known[label][name] for label in labels if known[label][name]})
        for name, weight in weights.items()
    ]
    return [head for head in heads if head.class_of]
