"""Where metrics go: `metrics.jsonl` and the console always, TensorBoard and Weights & Biases on request."""

import json
import logging
import math
import mmap
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from auricle.errors import InputError, import_extra
from auricle.files import sync

log = logging.getLogger(__name__)


def finite_or_null(metrics: Mapping[str, float]) -> dict[str, float | None]:
    """JSON has no NaN."""
    return {name: float(value) if math.isfinite(value) else None for name, value in metrics.items()}


class Logger:
    """Passes everything on to its `parts`. With none, as on all ranks but the main one, it does nothing."""

    def __init__(self, parts: Sequence["Logger"] = ()) -> None:
        self.parts = parts

    def rewind(self, step: int, validated_step: int) -> None:
        """The run goes on from `step`, and will log again whatever came after it."""
        for part in self.parts:
            part.rewind(step, validated_step)

    def log(self, step: int, stage: str, metrics: Mapping[str, float]) -> None:
        for part in self.parts:
            part.log(step, stage, metrics)

    def log_image(self, step: int, name: str, pixels: np.ndarray) -> None:
        for part in self.parts:
            part.log_image(step, name, pixels)

    def sync(self) -> None:
        for part in self.parts:
            part.sync()

    def close(self, exit_status: int) -> None:
        for part in self.parts:
            part.close(exit_status)


class MetricsFile(Logger):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        path.touch()

    def rewind(self, step: int, validated_step: int) -> None:
        self.keep_until({"train": step, "valid": validated_step})

    def keep_until(self, last_kept: Mapping[str, int]) -> None:
        """Cut lines off the end, back to a step per stage, so that the cost does not grow with the run."""
        with self.path.open("r+b") as file:
            end = self.path.stat().st_size
            if end == 0:
                return
            with mmap.mmap(file.fileno(), 0) as content:
                end = content.rfind(b"\n") + 1
                while end > 0:
                    start = content.rfind(b"\n", 0, end - 1) + 1
                    try:
                        line = json.loads(content[start:end])
                        if line["step"] <= last_kept.get(line["stage"], -1):
                            break
                    except (ValueError, KeyError, TypeError):
                        pass  # torn by a power cut
                    end = start
            file.truncate(end)

    def log(self, step: int, stage: str, metrics: Mapping[str, float]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, "stage": stage, **finite_or_null(metrics)}) + "\n")
        log.info("step %d %s: %s", step, stage, ", ".join(f"{name} {value:.4g}" for name, value in metrics.items()))

    def sync(self) -> None:
        sync(self.path)


class TensorBoard(Logger):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        import_extra("tensorboard", "tensorboard")
        self.folder = folder
        self.writer: Any = None

    def rewind(self, step: int, validated_step: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.writer = SummaryWriter(str(self.folder), purge_step=step + 1)

    def log(self, step: int, stage: str, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            self.writer.add_scalar(f"{stage}/{name}", value, step)

    def log_image(self, step: int, name: str, pixels: np.ndarray) -> None:
        self.writer.add_image(name, np.atleast_3d(pixels), step, dataformats="HWC")

    def sync(self) -> None:
        self.writer.flush()

    def close(self, exit_status: int) -> None:
        if self.writer is not None:
            self.writer.close()


class WeightsAndBiases(Logger):
    def __init__(self, folder: Path, run_id: str, values: Mapping[str, Any]) -> None:
        super().__init__()
        wandb = import_extra("wandb", "wandb")
        try:
            self.run = wandb.init(
                project=values["wandb_project"],
                entity=values["wandb_entity"],
                name=values["wandb_name"],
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


def make_logger(folder: Path, run_id: str, values: Mapping[str, Any]) -> Logger:
    parts: list[Logger] = [MetricsFile(folder / "metrics.jsonl")]
    if values["tensorboard"]:
        parts.append(TensorBoard(folder / "tensorboard"))
    if values["wandb_project"]:
        parts.append(WeightsAndBiases(folder, run_id, values))
    return Logger(parts)
