"""A few real updates of a recipe, and how far two such runs lie apart."""

import math
import signal
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from auricle import api
from auricle.commands.doctor.cases import CASES
from auricle.commands.doctor.check import Finding, Visit, verdict
from auricle.commands.doctor.draws import DrawsOnCpu
from auricle.errors import Interrupted
from auricle.reporting.loggers.base import Logger
from auricle.reporting.report import read_metrics

STEPS = 6
Curve = dict[int, tuple[float, float]]  # the loss and the gradient's norm, by step

#: Relative differences of the loss. Rounding stays well below them, and a wrong kernel does not.
TOLERANCES = {"fp32": 2e-3, "bf16": 5e-2, "fp16": 5e-2}
_GRADIENT_ALLOWANCE = 5  # the norm of a gradient is so many times as sensitive
# A low rate keeps training from magnifying the rounding.
_SCHEDULE = {"max_steps": STEPS + 1, "log_every": 1, "max_eval_batches": 1, "lr": 1e-4, "remember_splits": False}


class Stop(Logger):
    """Sends the run the signal that a cluster would, once it has made `step` updates."""

    step = STEPS

    def log(self, step: int, stage: str, metrics: Mapping[str, float]) -> None:
        if (step, stage) == (self.step, "train"):
            signal.raise_signal(signal.SIGTERM)


class StopHalfway(Stop):
    step = STEPS // 2


class ShortRuns:
    """Runs of one recipe on the same inputs. They stop after `STEPS` updates, one short of their end."""

    def __init__(self, recipe: str, visit: Visit) -> None:
        self.recipe = recipe
        self.case = CASES[recipe]
        self.scratch = visit.scratch
        machine = {"device": visit.device, "num_threads": visit.num_threads or "auto"}
        self.options = {**self.case.make_inputs(visit.scratch), **_SCHEDULE, **machine}
        self.no_dropout = dict.fromkeys(self.case.dropouts, 0.0)
        self.with_dropout = dict.fromkeys(self.case.dropouts, 0.1)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def train(self, folder: Path, stop: type[Stop] | None, options: Mapping[str, object]) -> Curve:
        """With no `stop`, it goes on to validate, test and export."""
        loggers = f"[!name:{__name__}.{stop.__name__} ]" if stop else "[]"
        chosen = {**self.options, "extra_loggers": loggers, **options}
        with suppress(*([Interrupted] if stop else [])):
            api.train(self.recipe, "hparams/smoke.yaml", output_folder=folder, **chosen)
        return _read_curve(folder)

    def comparable(self, folder: Path | None = None, stop: type[Stop] | None = Stop, **options: object) -> Curve:
        """With randomness that does not depend on the device."""
        with DrawsOnCpu():
            return self.train(folder or self.new_folder(), stop, {**self.no_dropout, **options})

    def reference(self) -> Curve:
        return self.comparable(device="cpu", precision="fp32", num_workers=0)


def _read_curve(folder: Path) -> Curve:
    """Updates that were skipped have no loss, and are left out."""
    rows = [row for row in read_metrics(folder) if row["stage"] == "train" and row["step"] <= STEPS]
    return {
        row["step"]: (row["loss"], row["grad_norm"])
        for row in rows
        if row["loss"] is not None and math.isfinite(row["loss"])
    }


def compare(subject: str, curve: Curve, reference: Curve, against: str, precision: str) -> Finding:
    """Only fp16 may skip updates, as it does while it finds its loss scale."""
    steps = sorted(curve.keys() & reference.keys())
    facts: dict[str, object] = {"curve": curve, "reference": reference}
    if len(steps) < (1 if precision == "fp16" else STEPS):
        return Finding(subject, "failed", f"only {len(steps)} of {STEPS} updates were finite", facts)
    loss, gradient = (
        max(_relative_difference(curve[step][part], reference[step][part]) for step in steps) for part in (0, 1)
    )
    allowed = TOLERANCES[precision]
    text = f"{len(steps)} updates differ from {against} by {loss:.1e} in loss and {gradient:.1e} in gradient norm"
    is_close = loss <= allowed and gradient <= _GRADIENT_ALLOWANCE * allowed
    if not is_close:
        text += f", where {allowed:.0e} and {_GRADIENT_ALLOWANCE * allowed:.1e} are allowed"
    return Finding(subject, verdict(is_close), text, facts | {"loss": loss, "gradient_norm": gradient})


def _relative_difference(value: float, reference: float) -> float:
    return abs(value - reference) / max(abs(reference), 1e-12)
