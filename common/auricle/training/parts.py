"""A typed view of the objects that the YAML builds for the loop."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from auricle.data.batching import Batching
from auricle.errors import InputError
from auricle.reporting.loggers.base import Logger
from auricle.run.context import RunContext
from auricle.training.accumulation import Accumulation
from auricle.training.checkpoint.checkpointer import Checkpointer
from auricle.training.guards import Guard
from auricle.training.parallel.ranks import Ranks
from auricle.training.step_counter import StepCounter
from auricle.view import View


class Parts(View):
    """`options.Options` has the plain values."""

    ranks: Ranks
    this_run: RunContext
    modules: Mapping[str, torch.nn.Module]
    step_counter: StepCounter
    accumulation: Accumulation
    batching: Batching
    optimizer: Callable[..., torch.optim.Optimizer]
    lr_schedule: Callable[[int], float]
    checkpointer: Checkpointer
    guards: Sequence[Guard]
    extra_loggers: Sequence[Callable[[Path], Logger]]

    def micro_batching(self) -> Batching:
        """With micro-batches no larger than an update."""
        return replace(self.batching, micro_batch_seconds=self.accumulation.limit(self.batching.micro_batch_seconds))


def _has(name: str) -> Callable[[object], bool]:
    return lambda part: hasattr(part, name) and not isinstance(part, type)


def _each(fits: Callable[[object], bool]) -> Callable[[object], bool]:
    return lambda parts: isinstance(parts, list | tuple) and all(map(fits, parts))


def _are_modules(parts: object) -> bool:
    return isinstance(parts, Mapping | torch.nn.ModuleDict) and all(
        isinstance(part, torch.nn.Module) for part in parts.values()
    )


#: How to tell that a part will do, and an example of one that does. A recipe's own look-alikes are welcome.
_EXPECTED: dict[str, tuple[Callable[[object], bool], str]] = {
    "ranks": (_has("on_main"), "!new:auricle.training.Ranks"),
    "this_run": (_has("began_with"), "!new:auricle.run.RunContext"),
    "modules": (_are_modules, "{model: !ref <model>}"),
    "step_counter": (_has("cursor"), "!new:auricle.training.StepCounter"),
    "accumulation": (_has("is_complete"), "!new:auricle.training.Accumulation"),
    "batching": (_has("micro_batch_seconds"), "!new:auricle.data.Batching"),
    "optimizer": (callable, "!name:torch.optim.Adam"),
    "lr_schedule": (callable, "!new:auricle.training.LearningRateSchedule"),
    "checkpointer": (_has("resume_point"), "!new:auricle.training.Checkpointer"),
    "guards": (_each(_has("observe")), "[!new:auricle.training.StallGuard {patience: 100}]"),
    "extra_loggers": (_each(callable), "[!name:my_module.MyLogger]"),
}


def check_parts(built: Mapping[str, object]) -> None:
    for key, (fits, example) in _EXPECTED.items():
        if key in built and not fits(built[key]):
            raise InputError(f"{key} cannot be {str(built[key])[:60]!r}. It takes an object, such as '{example}'.")
