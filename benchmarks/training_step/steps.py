"""One training step of each contender in the benchmark, on the same sizes, batch, masks and optimizer."""

import importlib
import sys
from collections.abc import Callable

import numpy as np
import torch
from speechbrain import Stage
from speechbrain.dataio.batch import PaddedBatch

from auricle import devices
from auricle.config.command_line import parse_command_line
from auricle.shipped import find_recipe
from auricle.training.brain import StepBrain
from auricle.training.parallel.gradients import Gradients, make_optimizer
from benchmarks.training_step.peers import bestrq, wav2vec
from benchmarks.training_step.workload import Workload

Step = Callable[[], object]
_PEERS = {"wav2vec": wav2vec, "bestrq": bestrq}


def make_step(name: str, work: Workload, folder: str, device: torch.device) -> Step:
    """For a process that does nothing else: the recipe's modules stay imported."""
    recipe = find_recipe(work.recipe)
    peers = _PEERS[work.recipe]
    sys.path.insert(0, str(recipe))
    options = ["--schedule_steps=1000", "--micro_batch_seconds=64", *work.recipe_options(folder)]
    settings = parse_command_line([work.yaml, *options], recipe)
    masking = settings.build("masking")["masking"]
    rng = np.random.default_rng(0)
    frames = work.frames  # this may read the YAML
    examples = [
        peers.masks(masking, frames, rng) | {"sig": rng.standard_normal(work.samples, np.float32)}
        for _ in range(work.clips)
    ]
    batch = PaddedBatch(examples).to(device)
    torch.manual_seed(0)
    if name == "auricle":
        return _auricle(importlib.import_module("train").Pretrain(settings.build()), batch)

    mask = torch.zeros(work.clips, frames, dtype=torch.bool, device=device).scatter(1, batch.masked.data, True)
    model, loss = getattr(peers, name)(settings, batch, mask)
    optimizer = make_optimizer(settings.build("optimizer")["optimizer"], model.to(device).train())
    precision = devices.choose_precision(settings.plain.precision, device)
    scaler = torch.GradScaler(device.type, 128.0, enabled=precision == "fp16")
    for group in optimizer.param_groups:
        group["lr"] = 1e-5

    def step() -> None:
        with devices.autocast(precision, device):
            total = loss()
        scaler.scale(total).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()

    return step


def _auricle(brain: StepBrain, batch: PaddedBatch) -> Step:
    brain.modules.train()
    optimizer = make_optimizer(brain.opt_class, brain.modules)
    gradients = Gradients(brain.harness.parallel, optimizer, scale_loss=brain.precision == "fp16")

    def step() -> object:
        brain.on_step_start(1)
        gradients.start()
        gradients.accumulate(lambda: brain.compute_loss(batch, Stage.TRAIN), last=True)
        return gradients.apply(1e-5)

    return step
