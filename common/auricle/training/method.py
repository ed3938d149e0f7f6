"""All that the loop knows of a recipe. `StepBrain` provides it, and knows nothing of the loop's insides in turn."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import Enum
from typing import Protocol

import torch
from speechbrain import Stage

from auricle.data.loader import Batch, Dataset
from auricle.files.ownership import Outputs
from auricle.options import Options
from auricle.reporting.loggers.base import Logger
from auricle.run.signals import StopRequest
from auricle.training.parallel.ranks import Ranks
from auricle.training.parallel.strategy import Parallel
from auricle.training.parts import Parts
from auricle.training.statistics import Loss
from auricle.training.update_hook import UpdateHook

Metrics = dict[str, float]


class Phase(Enum):
    """What is going on, as `StepBrain.phase` tells a recipe."""

    TRIAL = "the largest micro-batch is tried: take as much memory as any update will"
    TRAIN = "an update is made"
    VALIDATE = "a validation on the way"
    SCORE = "results are taken: the last validation, the test, an evaluation or an export"


@dataclass
class Harness:
    """What the job and the loop hold for a Brain. It stands apart, so that no recipe's attribute can hide it."""

    options: Options
    parts: Parts
    outputs: Outputs
    parallel: Parallel
    phase: Phase = Phase.SCORE
    when_ready: Callable[[], None] = lambda: None  # called once a start is known to be sound, before any update
    scored_split: str | None = None  # while results are taken
    keeps_rejections: bool = False  # whether this job owns the manifests
    update_hooks: dict[str, UpdateHook] = field(default_factory=dict)  # by their names in checkpoints


class Method(Protocol):
    harness: Harness
    ranks: Ranks
    stop: StopRequest
    logger: Logger
    modules: torch.nn.ModuleDict
    opt_class: Callable[..., torch.optim.Optimizer]
    optimizer: torch.optim.Optimizer
    precision: str
    num_workers: int
    step: int

    def on_step_start(self, step: int) -> Metrics | None: ...

    def learning_rate_at(self, step: int) -> float: ...

    def compute_loss(self, batch: Batch, stage: Stage) -> Loss: ...

    def validates_at(self, step: int) -> bool: ...

    def evaluate(self, dataset: Dataset, stage: Stage) -> Metrics: ...

    def summarise(self, stage: Stage, metrics: Metrics, records: list[object]) -> Metrics: ...

    def on_stage_start(self, stage: Stage, epoch: int | None) -> None: ...

    def on_stage_end(self, stage: Stage, stage_loss: float | None, epoch: int | None) -> None: ...

    def rehearsing(self, batches: int | None) -> AbstractContextManager[None]: ...

    def refresh_report(self) -> None: ...
