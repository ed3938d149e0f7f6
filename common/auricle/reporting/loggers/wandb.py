"""Weights & Biases, under one run ID across restarts."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from auricle.errors import InputError, import_extra
from auricle.options import Options
from auricle.reporting.loggers.base import Logger


class WeightsAndBiases(Logger):
    def __init__(self, folder: Path, run_id: str, values: Mapping[str, object]) -> None:
        super().__init__()
        wandb = import_extra("wandb", "wandb")
        options = Options(values)
        try:
            self.run = wandb.init(
                project=options.wandb_project,
                entity=options.wandb_entity,
                name=options.wandb_name,
                id=run_id,
                resume="allow",
                dir=os.path.abspath(folder),
                config=dict(values),
                allow_val_change=True,
                settings=wandb.Settings(console="off"),
            )
        except Exception as error:
            raise InputError(
                f"Weights & Biases did not start: {error}\nRun `wandb login`, set WANDB_MODE=offline on a node "
                "with no network, or leave out --wandb_project."
            ) from error
        # Our step is the axis: theirs only moves forward, and a resumed run goes back to its checkpoint.
        self.run.define_metric("*", step_metric="step")

    def log(self, step: int, stage: str, metrics: Mapping[str, float]) -> None:
        self.run.log({"step": step, **{f"{stage}/{name}": value for name, value in metrics.items()}})

    def log_image(self, step: int, name: str, pixels: np.ndarray) -> None:
        self.run.log({"step": step, name: import_extra("wandb", "wandb").Image(pixels)})

    def close(self, exit_status: int) -> None:
        self.run.finish(exit_code=exit_status)
