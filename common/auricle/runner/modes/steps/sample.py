"""For `mode=check`: a few minutes stand for all the data, where a recipe would first store outputs for every clip."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from auricle.data.loader import Dataset
from auricle.inference.store import Filling
from auricle.runner.job import Datasets
from auricle.training.brain import StepBrain

_TRAINING_SECONDS = 120.0
_HELD_OUT_SECONDS = 30.0
_MOST_REPEATS = 300


@dataclass
class Sample:
    whole: Datasets = field(default_factory=dict)
    taken: Datasets = field(default_factory=dict)

    def choose(self, brain: StepBrain, datasets: Datasets) -> Datasets:
        self.whole = datasets
        self.taken = dict(datasets)
        if not brain.stores_outputs or brain.harness.options.fit_schedule:  # which must see how long all of it takes
            return self.taken
        for split, dataset in datasets.items():
            seconds = brain.ranks.count * (_TRAINING_SECONDS if split == "train" else _HELD_OUT_SECONDS)
            self.taken[split] = dataset.sample(math.ceil(seconds / dataset.manifest.durations.mean()))
        return self.taken | {"train": _repeated(self.taken["train"], len(datasets["train"].manifest))}

    def rest_of(self, filling: Filling, ranks: int) -> Filling:
        """What storing the other clips will take, given what this rank's share of the sample took."""
        if not filling.size:
            return Filling()
        times = _seconds(self.whole) / _seconds(self.taken) - 1
        return Filling(times * filling.seconds, round(times * filling.size * ranks))


def _repeated(sample: Dataset, whole: int) -> Dataset:
    """So few clips would not fill the batches of each length, and updates would seem quicker than they are."""
    count = len(sample.manifest)
    rows = np.resize(np.arange(count), min(whole, _MOST_REPEATS * count))
    return replace(sample, manifest=sample.manifest.select(np.sort(rows)))


def _seconds(datasets: Datasets) -> float:
    return float(sum(dataset.manifest.durations.sum() for dataset in datasets.values()))
