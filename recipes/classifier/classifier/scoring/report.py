"""What a validation or test shows: metrics, each class's scores, confusions, and the worst errors to hear."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

import auricle
from auricle.reporting import save_sounds, sound_card

from ..data.labels import labels_of
from ..heads import Head
from .metrics import Scored, count_recordings, intervals, score_head, wilson
from .thresholds import Thresholds, best_threshold, save_thresholds
from .verdict import findings

ENOUGH_RECORDINGS = 5
_NOTHING = "(no class)"
_MOST_ERRORS = 3  # of each kind
_MOST_NAMED = 12
_SHOWN = ("head", "class", "positives", "negatives", "average_precision", "interval", "roc_auc", "threshold")


def too_few_held_out(datasets: dict[str, auricle.Dataset], head: Head) -> list[str]:
    """A sentence for each split that cannot judge some classes."""
    sentences = []
    for split in ("valid", "test"):
        if split not in datasets:
            continue
        manifest = datasets[split].manifest
        recordings = defaultdict(set)
        for clip in (manifest[row] for row in range(len(manifest))):
            for label in labels_of(clip):
                recordings[label].add(clip.path)
        counts = sorted((len(recordings[name]), name) for name in head.classes)
        if few := [f"{name} ({count})" for count, name in counts if count < ENOUGH_RECORDINGS]:
            more = f" and {len(few) - _MOST_NAMED} more" if len(few) > _MOST_NAMED else ""
            sentences.append(
                f"The {split} split has under {ENOUGH_RECORDINGS} recordings of these classes, so their scores say "
                f"little: {'; '.join(few[:_MOST_NAMED])}{more}."
            )
    return sentences


class Summary:
    """Of one split's records. Each is a clip, its loss per head, and its logits, present and annotated classes."""

    def __init__(self, brain: auricle.StepBrain, split: str, records: list[Any], design: dict[str, Any]) -> None:
        self.brain = brain
        self.design = design
        self.split = split
        self.heads = brain.hparams.heads
        self.clips, *columns = zip(*records, strict=True)
        self.losses, *parts = map(np.array, columns)
        bounds = np.cumsum([len(head.classes) for head in self.heads])[:-1]
        self.by_head = [Scored(*each) for each in zip(*(np.split(part, bounds, 1) for part in parts), strict=True)]
        self.recordings = np.array([clip.path for clip in self.clips])
        self.metrics: dict[str, float] = {}
        self.rows: list[dict[str, Any]] = []
        sets = np.array([clip.labels["set"] for clip in self.clips])
        for name in ["", *(sorted(set(sets.tolist())) if brain.hparams.datasets else [])]:  # "" is all sets together
            for place in range(len(self.heads)):
                self._score(name, place, (sets == name) | (name == ""))
        heard = sum(min(clip.duration, design["window_seconds"]) for clip in self.clips)
        self.metrics |= {f"label_{key}": value for key, value in findings(self.by_head[0], heard).items()}

    def _score(self, name: str, place: int, chosen: np.ndarray) -> None:
        head = self.heads[place]
        recordings = self.recordings[chosen]
        scored = Scored(*(part[chosen] for part in self.by_head[place]))
        found, per_class = score_head(scored)
        found |= intervals(scored, recordings, found) | {"loss": float(self.losses[chosen, place].mean())}
        self.metrics |= {f"{name}/{head.name}_{key}".lstrip("/").lower(): value for key, value in found.items()}
        counts = count_recordings(recordings, scored.present & scored.annotated).tolist()
        for index, (label, scores) in enumerate(zip(head.classes, per_class, strict=True)):
            row = {"set": name, "head": head.name, "class": label, **scores._asdict(), "recordings": counts[index]}
            row["average_precision_low"], row["average_precision_high"] = wilson(
                scores.average_precision, counts[index]
            )
            if self.split == "valid":
                row["threshold"] = None if name else best_threshold(*(part[:, index] for part in scored))
            self.rows.append(row)

    def write_classes(self) -> None:
        rounded = ([_rounded(key, cell) for key, cell in row.items()] for row in self.rows)
        self.brain.outputs.write_csv(f"classes_{self.split}.csv", self.rows[0], rounded)
        overall = [row for row in self.rows if not row["set"]]
        weakest = sorted((row for row in overall if row["positives"]), key=lambda row: row["average_precision"])
        self.brain.log_table(f"Classes, weakest first ({self.split})", map(_to_show, weakest))
        if self.split == "valid":
            thresholds: Thresholds = defaultdict(dict)
            for row in overall:
                if row["threshold"] is not None:
                    thresholds[row["head"]][row["class"]] = row["threshold"]
            save_thresholds(self.brain.outputs, self.brain.step, thresholds)

    def show_errors(self) -> None:
        """Of the first head. Where there is no error, the nearest to one can be heard."""
        classes = list(self.heads[0].classes)
        scored = self.by_head[0]
        self.brain.log_table(f"Confusions ({self.split})", confusions(scored, classes))
        cards = []
        for is_present, wrong, right in ((True, "Missed", "Weakest find:"), (False, "False", "Nearest to a false")):
            is_of_kind = scored.annotated & (scored.present == is_present)
            wrongness = np.where(is_of_kind, -scored.logits if is_present else scored.logits, -np.inf)
            for row in np.argsort(-wrongness.max(1), kind="stable")[: min(_MOST_ERRORS, is_of_kind.any(1).sum())]:
                index = wrongness[row].argmax()
                clip = self.clips[row]
                title = f"{wrong if (scored.logits[row, index] >= 0) != is_present else right} {classes[index]}"
                truth = "; ".join(labels_of(clip)) or _NOTHING
                detail = f"confidence {expit(scored.logits[row, index]):.2f}; labelled {truth}; {clip.id}"
                with suppress(auricle.AudioError):  # it was read a moment ago, and a run must not stop for a picture
                    cards.append(
                        sound_card(_first_window(clip, self.design), self.design["sample_rate"], title, detail)
                    )
        save_sounds(self.brain.outputs, f"Worst errors ({self.split})", self.brain.step, cards)


def confusions(scored: Scored, classes: list[str]) -> list[dict[str, object]]:
    """How often a class was taken for another, commonest first.

    A clip with a class is taken for its top one. A confidence of one half decides between some class and none.
    """
    counts: Counter[tuple[str, str]] = Counter()
    totals: Counter[str] = Counter()
    for logits, present, annotated in zip(*(part[scored.annotated.any(1)] for part in scored), strict=True):
        top = int(np.where(annotated, logits, -np.inf).argmax())
        truths = [classes[index] for index in np.flatnonzero(present & annotated)] or [_NOTHING]
        has_a_choice = truths != [_NOTHING] and annotated.sum() > 1
        guess = classes[top] if has_a_choice or logits[top] > 0 else _NOTHING
        totals.update(truths)
        if guess not in truths:
            counts.update((truth, guess) for truth in truths)
    return [
        {"class": truth, "taken for": guess, "clips": count, "share of the class": count / totals[truth]}
        for (truth, guess), count in counts.most_common()
    ]


def _first_window(clip: auricle.Clip, design: dict[str, Any]) -> np.ndarray:
    assert clip.stop is not None
    stop = min(clip.stop, clip.start + round(design["window_seconds"] * clip.rate))
    return replace(clip, stop=stop).read(design["sample_rate"])


def _to_show(row: dict[str, Any]) -> dict[str, object]:
    cells = row | {"interval": f"{row['average_precision_low']:.2f} to {row['average_precision_high']:.2f}"}
    return {name: cells[name] for name in _SHOWN if name in cells}


def _rounded(key: str, cell: object) -> object:
    """A threshold may lie very near 0 or 1."""
    return round(cell, 6) if isinstance(cell, float) and key != "threshold" else cell
