"""Helper processes that are spawned give what forked ones, or none, give."""

import operator
import os
import sqlite3
import time
from functools import partial

import numpy as np
import pytest
import torch

import auricle
from auricle import processes, systems
from auricle.commands.doctor.cases import CASES
from auricle.data.batching import MicroBatch
from auricle.data.loader import Dataset, Task
from auricle.data.parcel import Parcel
from auricle.data.workers import loading
from auricle.training import feed

MACHINE = {"device": "cpu", "precision": "fp32", "num_threads": 1, "num_workers": 0, "remember_splits": False}


class Compared(BaseException):
    """Ends a run that has shown its first batches."""


def plain(value):
    """Nested lists, which compare exactly."""
    if isinstance(value, torch.Tensor | np.ndarray):
        return [str(value.dtype), value.tolist()]
    if isinstance(value, dict):
        return [[key, plain(each)] for key, each in value.items()]
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, auricle.Clip):
        return repr(value)
    return plain(vars(value)) if hasattr(value, "__dict__") and not callable(value) else value


def compare_first_batches(recipe, folder, monkeypatch, *ways):
    def comparing(dataset, tasks, *_, **__):
        tasks = [task for task, _ in zip(tasks, range(3), strict=False)]
        if not tasks[0].training:
            return loading(dataset, tasks, 0, pin=False)
        for way in ways:
            found = way(dataset, tasks)
            assert all(each.ids for each in found) and plain(found) == plain([dataset[task] for task in tasks])
        raise Compared

    monkeypatch.setattr(feed, "loading", comparing)
    options = {**CASES[recipe].make_inputs(folder), **MACHINE, "output_folder": folder / "run"}
    with pytest.raises(Compared):
        auricle.train(recipe, "hparams/smoke.yaml", **options)


def unpacked_here(dataset, tasks):
    parcel = Parcel(dataset)
    return [parcel[task] for task in tasks]


def from_a_worker(dataset, tasks, forked=False):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(systems, "CAN_FORK", forked and systems.CAN_FORK)
        with loading(dataset, tasks, 1, pin=False) as batches:
            return list(batches)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", CASES)
def test_every_recipes_dataset_can_be_sent(recipe, folder, monkeypatch):
    """Linux never sends one, so there a real process is tried for one recipe only."""
    ways = [unpacked_here] if systems.CAN_FORK else [from_a_worker]
    if systems.CAN_FORK and recipe == "ctc":
        ways += [from_a_worker, partial(from_a_worker, forked=True)]
    compare_first_batches(recipe, folder, monkeypatch, *ways)


def test_what_cannot_be_sent_matters_only_if_it_is_used(tmp_path):
    np.arange(2**20, dtype=np.float32).tofile(tmp_path / "rows")
    held = {"rows": np.memmap(tmp_path / "rows", np.float32, "r", 8), "table": sqlite3.connect(":memory:")}
    task = Task(MicroBatch(np.array([0]), 1.0, 1.0), (0,), training=True)

    def sent(example):
        return Parcel(Dataset([auricle.Clip("a.wav", "a")], example, list))

    parcel = sent(lambda clip, draw: {"row": held["rows"][5]})
    assert parcel[task].batch == [{"id": "a", "row": 7.0}]
    assert len(parcel._content) < 10_000  # the map is opened again, and not copied
    with pytest.raises(auricle.InputError, match=r"uses a Connection.*--num_workers=0"):
        sent(lambda clip, draw: {"row": held["table"].execute("SELECT 1")})[task]
    held["table"].close()


def test_a_long_job_moves_on_to_spawned_helpers(monkeypatch):
    monkeypatch.setattr(systems, "CAN_FORK", False)
    monkeypatch.setattr(processes, "_SECONDS_TO_SPAWN", 1e-9)
    with processes.helper_pool(1) as pool:
        here, *others = pool.share_out(operator.call, [partial(time.sleep, 0.05), os.getpid, os.getpid], 1)
    assert here is None and others[0] == others[1] != os.getpid()
    monkeypatch.setattr(processes, "_SECONDS_TO_SPAWN", 600)
    with processes.helper_pool(1) as pool:
        assert list(pool.share_out(operator.call, [os.getpid] * 3, 1)) == [os.getpid()] * 3
