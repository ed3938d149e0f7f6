"""The one training loop, and the parts that a YAML builds for it."""

from auricle.nn.digests import digest
from auricle.training.accumulation import Accumulation
from auricle.training.checkpoint.checkpointer import Checkpointer
from auricle.training.checkpoint.trained_only import TrainedOnly
from auricle.training.guards import CollapseGuard, Guard, StallGuard
from auricle.training.optim.averaging import WeightAverage
from auricle.training.optim.heads import fit_head
from auricle.training.optim.muon import Muon
from auricle.training.optim.schedules import GumbelTemperature, LearningRateSchedule
from auricle.training.parallel.gradients import set_lr_share
from auricle.training.parallel.ranks import Ranks
from auricle.training.pretraining import PretrainingBrain
from auricle.training.probe import Probe
from auricle.training.step_counter import StepCounter
from auricle.training.update_hook import UpdateHook

__all__ = [
    "Accumulation",
    "Checkpointer",
    "CollapseGuard",
    "Guard",
    "GumbelTemperature",
    "LearningRateSchedule",
    "Muon",
    "PretrainingBrain",
    "Probe",
    "Ranks",
    "StallGuard",
    "StepCounter",
    "TrainedOnly",
    "UpdateHook",
    "WeightAverage",
    "digest",
    "fit_head",
    "set_lr_share",
]
