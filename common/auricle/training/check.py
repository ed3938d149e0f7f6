"""`--mode=check`: what a run will cost, and what looks unwise about it."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from auricle.data.batching import Epochs
from auricle.data.loader import Dataset
from auricle.errors import import_extra
from auricle.files import read_json
from auricle.training.loop import TrainingLoop
from auricle.training.rehearsal import Rehearsal, rehearse
from auricle.training.warm_start import warm_start

_MANY_EPOCHS = 1000  # wav2vec 2.0 Base made under 700 over LibriSpeech


def check_run(brain: Any, datasets: Mapping[str, Dataset]) -> dict[str, Any]:
    hparams, folder = brain.hparams, Path(brain.hparams.output_folder)
    loop = TrainingLoop(brain, datasets["train"], None)
    for key, package in (("tensorboard", "tensorboard"), ("wandb_project", "wandb")):
        if getattr(hparams, key):
            import_extra(package, package)
    if hparams.warm_start:
        warm_start(brain.modules, hparams.warm_start)
    tried = rehearse(loop, datasets.get("valid") or datasets.get("test"))
    batches = {
        split: min(len(Epochs(each.manifest.durations, loop.epochs.batching, 0)), hparams.max_eval_batches or 10**18)
        for split, each in datasets.items()
        if split != "train"
    }
    validations = 1 + ((tried.steps - 1) // hparams.valid_every if hparams.valid_every else 0)
    scored = (validations * batches.get("valid", 0) + batches.get("test", 0)) / brain.ranks.count
    workers = brain.num_workers
    a_round = max(tried.computing, tried.loading / workers) if workers else tried.computing + tried.loading
    # The best one and the one being written come on top of the recent ones.
    checkpoints = (
        hparams.keep_checkpoints + 2 + (tried.steps // hparams.milestone_every if hparams.milestone_every else 0)
    )
    present = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    data = read_json(folder / "manifests/summary.json")
    facts = {
        "examples": data["kept"]["train"]["clips"],
        "hours_of_audio": data["kept"]["train"]["seconds"] / 3600,
        "steps": tried.steps,
        "epochs": tried.epochs,
        "micro_batches_per_update": tried.micro_batches,
        "ranks": brain.ranks.count,
        "device": brain.ranks.device.type,
        "peak_memory_bytes": tried.peak_bytes,
        "seconds_per_update": tried.rounds * a_round + tried.optimizing,
        "evaluation_seconds": scored * tried.evaluating,
        "disk_bytes": present + checkpoints * tried.checkpoint_bytes + tried.weight_bytes,
    }
    facts["seconds"] = tried.steps * facts["seconds_per_update"] + facts["evaluation_seconds"]
    return facts | {"warnings": list(_warnings(facts, tried, a_round, data, brain))}


def describe_check(facts: Mapping[str, Any]) -> str:
    rows = {
        "training data": _amount_of_data(facts),
        "schedule": f"{facts['steps']:,} updates of {facts['micro_batches_per_update']:.1f} micro-batches",
        "epochs": f"{facts['epochs']:,.1f}",
        "peak memory": f"{_size(facts['peak_memory_bytes'])} per rank",
        "time": f"about {_duration(facts['seconds'])} on {facts['ranks']} x {facts['device']}: "
        f"{_duration(facts['seconds_per_update'])} an update, {_duration(facts['evaluation_seconds'])} of evaluation",
        "disk": f"about {_size(facts['disk_bytes'])}",
    }
    lines = ["What this run would take, from its start:", *(f"  {name:<16}{text}" for name, text in rows.items())]
    return "\n".join([*lines, "Not counted: communication, saving, caches, probes, samples and ODE solves."])


def _warnings(
    facts: dict[str, Any], tried: Rehearsal, a_round: float, data: dict[str, Any], brain: Any
) -> Iterator[str]:
    hparams, device = brain.hparams, brain.ranks.device
    if not tried.is_finite:
        yield "The loss or its gradient was not finite. Look at the data, or try --precision=fp32."
    if tried.epochs > _MANY_EPOCHS:
        yield (
            f"The schedule makes {tried.epochs:,.0f} passes over {_amount_of_data(facts)}: it may be meant for far "
            "more data. Lower max_steps, take a smaller YAML, or adapt a trained model with init_from."
        )
    if tried.epochs < 1:
        yield f"The run sees only {tried.epochs:.0%} of the training data. Raise max_steps to use it all."
    if not data["kept"]["valid"]["clips"]:
        yield "There is nothing to validate on, so overfitting will not show. Set valid_share, or give valid_csv."
    left_out = sum(entry["clips"] for entry in data["rejected"].values())
    if left_out > 0.1 * (left_out + sum(entry["clips"] for entry in data["kept"].values())):
        yield f"{left_out:,} inputs are left out, over a tenth. manifests/rejected.csv says why."
    if facts["disk_bytes"] > (free := shutil.disk_usage(hparams.output_folder).free):
        yield f"The disk has only {_size(free)} free. Lower keep_checkpoints, or choose another output_folder."
    on_host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / brain.ranks.count_on_node
    if tried.peak_bytes > 0.9 * (
        torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else on_host
    ):
        yield "Memory is over 90% full. Make micro-batches smaller, or set gradient_checkpointing."
    if a_round > 1.4 * tried.computing:
        yield f"{1 - tried.computing / a_round:.0%} of the time would go to waiting for examples. Raise num_workers."
    if facts["seconds"] > 30 * 86400:
        yield f"It would take {_duration(facts['seconds'])} here. Use GPUs or more ranks, or a smaller YAML."
    if tried.micro_batches < brain.ranks.count:
        yield "An update has fewer micro-batches than there are ranks, so some would idle. Make micro-batches smaller."


def _amount_of_data(facts: Mapping[str, Any]) -> str:
    hours = f"{facts['hours_of_audio']:,.2f} hours of audio in " if facts["hours_of_audio"] else ""
    return f"{hours}{facts['examples']:,} examples"


def _size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _duration(seconds: float) -> str:
    units = ((365 * 86400, "years"), (86400, "days"), (3600, "hours"), (60, "minutes"))
    size, name = next(((size, name) for size, name in units if seconds >= 2 * size), (1, "s"))
    return f"{seconds / size:,.{2 if seconds < 1 else 1}f} {name}"
