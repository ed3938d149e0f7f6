"""A threshold for each class: chosen on validation, carried by the export, and used by predict.py."""

from pathlib import Path

import numpy as np
from scipy.special import expit

import auricle
from auricle.data import Table, parse_number
from auricle.files import Outputs, read_json
from auricle.inference import Classifier

from ..data.labels import class_name

Thresholds = dict[str, dict[str, float]]  # confidences, by head and class
FEWEST = 3  # positives, and negatives, to choose a threshold on


def best_threshold(logits: np.ndarray, present: np.ndarray, annotated: np.ndarray) -> float | None:
    """The confidence with the best F1. It lies halfway between the logits on its two sides."""
    logits = logits[annotated].astype(float)
    present = present[annotated]
    if min(present.sum(), (~present).sum()) < FEWEST:
        return None
    levels = np.unique(logits)
    cuts = np.concatenate([levels[:1] - 1, (levels[:-1] + levels[1:]) / 2])
    found = len(logits) - np.searchsorted(np.sort(logits), cuts)
    right = present.sum() - np.searchsorted(np.sort(logits[present]), cuts)
    return float(expit(cuts[np.argmax(right / (found + present.sum()))]))


def save_thresholds(outputs: Outputs, step: int, thresholds: Thresholds) -> None:
    """An export reads no data, so each validation leaves its own."""
    outputs.write_json(f"thresholds/{step:08d}.json", thresholds)


def load_thresholds(outputs: Outputs, step: int) -> Thresholds:
    return read_json(outputs.folder / f"thresholds/{step:08d}.json")


def thresholds_for(model: Classifier, head: str, usual: float, chosen: str | None) -> list[float]:
    """For each class in turn, as `--thresholds` asks. A class that has none gets the `usual` one."""
    if chosen is None:
        return model.thresholds_of(head, usual, {}).tolist()
    own = model.thresholds.get(head, {}) if chosen == "validation" else read_thresholds(Path(chosen), head)
    if not own:
        raise auricle.InputError(
            f"--thresholds={chosen} gives no class of '{head}' a threshold. One is chosen where validation has "
            f"{FEWEST} clips with a class and {FEWEST} without. Train with more, or give a table of your own."
        )
    if chosen == "validation":
        auricle.log.warning(
            "These thresholds may rest on as few as %d clips. For counts, keep them low, and choose with review.py.",
            FEWEST,
        )
    if others := [name for name in model.classes[head] if name not in own]:
        auricle.log.warning("%d classes have no threshold, and get %g: %s", len(others), usual, "; ".join(others[:30]))
    return model.thresholds_of(head, usual, own).tolist()


def read_thresholds(path: Path, head: str) -> dict[str, float]:
    """Such as a run's classes_valid.csv, which also has rows for other heads and for single data sets."""
    table = Table(path, ("class", "label", "threshold"))
    found = dict[str, float]()
    column = "class" if "class" in table.columns else "label"
    if not {column, "threshold"} <= set(table.columns):
        raise auricle.InputError(f"{path} needs the columns class and threshold. It has {', '.join(table.columns)}.")
    for line, cells in table:
        if cells.get("set") or cells.get("head", head) != head or not cells["threshold"]:
            continue
        name = class_name(cells[column])
        threshold = parse_number(cells["threshold"])
        if threshold is None or not 0 <= threshold <= 1:
            raise auricle.InputError(f"{path}, line {line}: '{cells['threshold']}' is not from 0 to 1. Correct it.")
        if found.setdefault(name, threshold) != threshold:
            raise auricle.InputError(f"{path}, line {line}: '{name}' has another threshold above. Keep one row.")
    return found
