"""Mixing the data sets of one manifest by weight."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from auricle.data.loader import Dataset
from auricle.data.manifest import read_label
from auricle.data.sets import DataSet
from auricle.errors import InputError
from auricle.seeds import derive_rng

MAX_EPOCH_ROWS = 50_000_000


def mix(datasets: dict[str, Dataset], sets: Sequence[DataSet]) -> dict[str, Dataset]:
    """Give each set, by the manifest's `set` column, a share of the training examples in proportion to its weight."""
    return mix_by(datasets, "set", {each.name: each.weight for each in sets})


def mix_by(datasets: dict[str, Dataset], column: str, weights: Mapping[str, float]) -> dict[str, Dataset]:
    """Give the clips with each value of a manifest's column a share of the training examples, by its weight.

    An epoch still holds every clip: those that are too few for their share are repeated.
    """
    if "train" not in datasets or len(weights) == 1:
        return datasets
    dataset = datasets["train"]
    names = np.array([name for _, name in read_label(dataset.manifest.path, column)])
    members = {name: rows for name in weights if len(rows := np.flatnonzero(names == name))}
    scale = max(len(rows) / weights[name] for name, rows in members.items())
    if scale * sum(weights[name] for name in members) > max(MAX_EPOCH_ROWS, len(names)):
        raise InputError(f"The weights {dict(weights)} need an epoch of over {MAX_EPOCH_ROWS:,} clips. Even them out.")
    repeated = [
        np.resize(derive_rng("mix", name).permutation(rows), round(scale * weights[name]))
        for name, rows in members.items()
    ]
    return datasets | {"train": replace(dataset, manifest=dataset.manifest.select(np.sort(np.concatenate(repeated))))}
