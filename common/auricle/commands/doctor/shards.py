"""Data in shards: that packing keeps every sample, and that loader processes read them."""

from collections.abc import Iterator

import numpy as np

from auricle.commands.doctor.check import Finding, Visit, verdict
from auricle.commands.doctor.short_runs import ShortRuns, Stop, compare
from auricle.commands.pack.command import pack
from auricle.config.command_line import load_settings
from auricle.data.clip import Clip
from auricle.data.scanning import scan
from auricle.shipped import find_recipe


def pack_and_train(visit: Visit) -> Iterator[Finding]:
    runs = ShortRuns("ctc", visit)
    tars = visit.scratch / "tars"
    pack([str(runs.options["data_folder"]), str(tars), "--shard_mb=0.1", "--workers=2"])
    loose = _clips(runs.options["data_folder"])
    packed = _clips(tars)
    same = sum(name in packed and _are_equal(clip, packed[name]) for name, clip in loose.items())
    text = f"{same} of {len(loose)} clips came out of {len(list(tars.glob('*.tar')))} tars as they went in"
    yield Finding("pack", verdict(same == len(loose) == len(packed)), text)

    options = {**runs.no_dropout, "data_folder": tars, "shards_at_once": 2, "precision": "fp32"}
    alone, helped = (runs.train(runs.new_folder(), Stop, {**options, "num_workers": count}) for count in (0, 2))
    yield compare("train", helped, alone, "a run with no loader processes", "fp32")


def _clips(folder: object) -> dict[str, Clip]:
    settings = load_settings("hparams/tiny.yaml", find_recipe("ctc"), [("data_folder", str(folder))])
    return {clip.id: clip for clip in scan(settings.values())}


def _are_equal(loose: Clip, packed: Clip) -> bool:
    is_alike = (loose.split, loose.labels) == (packed.split, packed.labels)
    return is_alike and np.array_equal(loose.read(loose.rate), packed.read(loose.rate))
