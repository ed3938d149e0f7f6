"""The `datasets` key: several data sets inside the data folder, each with a weight and settings of its own."""

import os
from collections import ChainMap
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from auricle.data.clip import SPLITS
from auricle.errors import InputError
from auricle.options import Options
from auricle.systems import common_folder

_KEYS = ("folder", "name", "table", "weight", "split")


@dataclass
class DataSet:
    name: str
    weight: float
    split: str | None  # where all of it goes, if the entry says
    hparams: Mapping[str, Any]  # the run's settings as this set sees them: scan it with these


def data_sets(hparams: Mapping[str, Any], own_keys: Collection[str]) -> list[DataSet]:
    """One set per entry, or with no entries all the data as one. An entry may set any of `own_keys`."""
    entries = hparams.get("datasets") or []  # a key of the recipes that call this
    sets: list[DataSet] = []
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict) or not entry.get("folder") or set(entry) - {*_KEYS, *own_keys}:
            allowed = ", ".join([*_KEYS[1:], *own_keys])
            raise InputError(f"datasets, entry {number}: it needs a folder, and may have {allowed}.")
    named_splits = {str(entry.get("split")) for entry in entries}
    for number, entry in enumerate(entries, 1):
        name = str(entry.get("name") or entry["folder"])
        weight = entry.get("weight", 1.0)
        split = entry.get("split")
        if type(weight) not in (int, float) or weight <= 0 or split not in (None, *SPLITS):
            raise InputError(f"datasets, entry {number}: weight must be above 0, and split train, valid or test.")
        if name in [each.name for each in sets]:
            raise InputError(f"datasets, entry {number}: another set is called '{name}'. Give each its own name.")
        own = {key: _text_or_list(entry[key]) for key in own_keys if key in entry} | _locations(hparams, entry, name)
        if split == "train" or "valid" in named_splits:
            own["valid_share"] = 0.0
        if split == "train" or named_splits & {"valid", "test"}:
            own["test_share"] = 0.0
        sets.append(DataSet(name, weight, split, ChainMap(own, hparams)))  # type: ignore[arg-type]
    return sets or [DataSet("data", 1.0, None, hparams)]


def _text_or_list(value: object) -> object:
    return value if value is None or isinstance(value, list) else str(value)


def _locations(hparams: Mapping[str, object], entry: dict[str, object], name: str) -> dict[str, object]:
    options = Options(hparams)
    if not options.data_folder or options.tables:
        raise InputError("With datasets, give the data_folder that holds them, and name tables in their entries.")
    root = os.path.abspath(options.data_folder)
    folder = os.path.normpath(os.path.join(root, str(entry["folder"]).replace("\\", "/")))
    table = None
    if entry.get("table"):
        table = os.path.normpath(os.path.join(folder, str(entry["table"]).replace("\\", "/")))
    # Only what lies in data_folder is checked for changes when a run restarts.
    if any(common_folder([root, path]) != root for path in (folder, table or folder)):
        raise InputError(f"The data set '{name}' must lie in {root}. A symbolic link there will do.")
    return {"data_folder": folder, "train_csv": table}
