"""The class that a recipe subclasses: SpeechBrain's vocabulary, on Auricle's loop."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import speechbrain
import torch
from speechbrain import Stage
from speechbrain.utils.checkpoints import Checkpoint

from auricle.data.loader import Dataset
from auricle.reporting.exhibits import save_image, save_table
from auricle.reporting.loggers import Logger
from auricle.reporting.report import write_report
from auricle.reporting.summaries import describe_parameters
from auricle.training import hardware
from auricle.training.averaging import WeightAverage
from auricle.training.distributed import Ranks
from auricle.training.evaluation import evaluate
from auricle.training.loop import TrainingLoop
from auricle.training.signals import StopRequest
from auricle.training.statistics import Loss

log = logging.getLogger(__name__)


class StepBrain(speechbrain.Brain):
    """Write `compute_forward`, `compute_objectives` and `export`. The other hooks are optional.

    `self.step` is the number of the update being made, counted from 1; in evaluation, of the last one made.
    It is 0 in the trial of the largest micro-batch, which should take as much memory as any later step.
    """

    #: The recipe's own keys that may differ between restarts, because they do not touch the weights.
    free_keys: frozenset[str] = frozenset()
    #: Its keys that only say which data to read. Evaluation may change them, and takes all others from the run.
    data_keys: frozenset[str] = frozenset()

    def __init__(self, hparams: dict[str, Any], stop: StopRequest | None = None) -> None:
        self.ranks: Ranks = hparams["ranks"]
        self.stop = stop or StopRequest()
        super().__init__(
            hparams["modules"], hparams["optimizer"], None, {"device": str(self.ranks.device)}, hparams["checkpointer"]
        )
        self.hparams = SimpleNamespace(**hparams)
        self.precision = hardware.choose_precision(hparams["precision"], self.ranks.device)
        self.num_workers = hardware.choose_workers(hparams["num_workers"], self.ranks.device, self.ranks.count_on_node)
        self.checkpointer.add_recoverables(dict(self.modules))
        self.logger = Logger()
        self.setup()
        self.average: WeightAverage | None = None
        if hparams["ema_decay"]:  # after `setup`, which may freeze weights
            self.average = WeightAverage(self.modules, hparams["ema_decay"], hparams["ema_warm_up"])
            self.checkpointer.add_recoverable("average", self.average, optional_load=True)

    def setup(self) -> None:
        """Called once, with the modules on their device and before any checkpoint is loaded."""

    def on_step_start(self, step: int) -> dict[str, float] | None:
        """Called before each update, and with 0 before the trial. Set schedules here; what it returns is logged."""

    def compute_forward(self, batch: Any, stage: Stage) -> Any:
        """The batch is already on the device."""
        raise NotImplementedError

    def compute_objectives(self, predictions: Any, batch: Any, stage: Stage) -> Loss:
        raise NotImplementedError

    def validates_at(self, step: int) -> bool:
        """Whether to validate after `step` updates. The last step always is."""
        return step > 0 and self.hparams.valid_every > 0 and step % self.hparams.valid_every == 0

    def summarise(self, stage: Stage, metrics: dict[str, float], records: list[Any]) -> dict[str, float]:
        """The metrics of a whole validation or test, given its means and records. Runs on the main rank only."""
        return metrics

    def export(self, folder: Path) -> None:
        """Write the model for use elsewhere into an empty folder. Runs on the main rank only."""

    def log_image(self, name: str, pixels: np.ndarray) -> None:
        """Show a uint8 picture, grey or [height, width, 3], in the report and the trackers. For `summarise`."""
        save_image(Path(self.hparams.results_folder), name, self.step, pixels)
        self.logger.log_image(self.step, name, pixels)

    def log_table(self, name: str, rows: Iterable[Mapping[str, Any]]) -> None:
        """Show the first 100 rows, each a dictionary of texts and numbers, in the report. For `summarise`."""
        save_table(Path(self.hparams.results_folder), name, self.step, rows)

    def compiled(self, function: Callable) -> Callable:
        """`function`, through `torch.compile` if the run asks for it. Weights keep their names either way."""
        return torch.compile(function, dynamic=True) if self.hparams.compile else function

    def compute_loss(self, batch: Any, stage: Stage) -> Loss:
        with hardware.autocast(self.precision, self.ranks.device):
            loss = self.compute_objectives(self.compute_forward(batch, stage), batch, stage)
        if not isinstance(loss, Loss):
            raise TypeError("compute_objectives must return auricle.Loss(total, count), with a summed total.")
        return loss

    def fit(self, train_set: Dataset, valid_set: Dataset | None = None) -> None:
        """Train from the last checkpoint, or the start, to the end of the step counter."""
        log.info(describe_parameters(self.modules))
        TrainingLoop(self, train_set, valid_set).run()

    def evaluate(self, dataset: Dataset, stage: Stage = Stage.TEST) -> dict[str, float]:
        """Score the present weights on a split, each example once."""
        with self.averaged():
            return evaluate(self, dataset, stage)

    def averaged(self) -> AbstractContextManager[None]:
        """The block in which evaluation and export run: with `ema_decay`, the modules have the averaged weights."""
        return self.average.in_place() if self.average else nullcontext()

    def load_weights(self, checkpoint: Checkpoint) -> None:
        """The modules and their average, without the state of the loop."""
        self.checkpointer.load(checkpoint, only=[*self.modules, *(["average"] if self.average else [])])
        if self.average and "average" not in checkpoint.paramfiles:
            self.average.restart()
        self.step = checkpoint.meta["step"]

    def refresh_report(self) -> None:
        hparams = self.hparams
        alarms = {guard.verdict: guard.complaint() for guard in hparams.guards if guard.has_lost_patience}
        if self.ranks.is_main:
            write_report(Path(hparams.output_folder), alarms, hparams.best_metric, hparams.best_is)

    def print_trainable_parameters(self) -> None:
        """`fit` prints the overview, once `setup` has frozen what it freezes."""
