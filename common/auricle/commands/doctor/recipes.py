"""Each recipe, trained for real: in every precision, through a stop, and compiled."""

import os
import shutil
import traceback
from collections.abc import Callable, Iterator
from functools import partial

import torch

from auricle import devices, systems
from auricle.commands.doctor.cases import CASES
from auricle.commands.doctor.check import Finding, Visit, verdict
from auricle.commands.doctor.machine import precisions_of
from auricle.commands.doctor.short_runs import Curve, ShortRuns, Stop, StopHalfway, compare
from auricle.run.folder import RunFolder

_MOST_GRAPHS = 16  # of all compiled parts together; more means that something is compiled again and again


def train_and_resume(recipe: str, visit: Visit) -> Iterator[Finding]:
    if skip := _missing_extra(recipe):
        yield skip
        return
    device = devices.choose_device(visit.device)
    runs = ShortRuns(recipe, visit)
    reference = runs.reference()
    for precision in precisions_of(device):
        yield _on_its_own(precision, partial(_in_precision, runs, precision, reference))
    yield _stop_and_resume(runs, device)


def compile_and_train(recipe: str, visit: Visit) -> Iterator[Finding]:
    if skip := _missing_extra(recipe):
        yield skip
        return
    if systems.IS_WINDOWS:
        yield Finding("", "skipped", "compile is not tried on Windows.")
        return
    device = devices.choose_device(visit.device)
    if device.type == "cpu" and not shutil.which(os.environ.get("CXX", "g++")):
        yield Finding("", "skipped", "On a CPU, compile needs a C++ compiler. Install g++, or set CXX.")
        return
    from torch._dynamo.utils import counters
    from torch._inductor import config

    runs = ShortRuns(recipe, visit)
    precision = devices.choose_precision("auto", device)
    options = {**runs.no_dropout, "precision": precision}
    plain = runs.train(runs.new_folder(), Stop, options)
    config.fallback_random = True  # or the compiled code would draw other numbers
    compiled = runs.train(runs.new_folder(), Stop, {**options, "compile": True})
    if graphs := counters["stats"]["unique_graphs"]:
        yield compare(f"{recipe}, {precision}", compiled, plain, "the uncompiled run", precision)
        text = f"clips of several lengths, the trial and validation took {graphs} graphs"
        yield Finding("graphs", verdict(graphs <= _MOST_GRAPHS), text, {"graphs": graphs})
    else:
        yield Finding(recipe, "failed", "Nothing was compiled. Is TORCH_COMPILE_DISABLE or TORCHDYNAMO_DISABLE set?")


def _missing_extra(recipe: str) -> Finding | None:
    case = CASES[recipe]
    if missing := case.missing_modules():
        return Finding("", "skipped", f"It needs {', '.join(missing)}: install Auricle's '{case.extra}' extra.")
    return None


def _on_its_own(subject: str, examine: Callable[[], Finding]) -> Finding:
    """An error in one precision says nothing about the next."""
    try:
        return examine()
    except Exception as error:
        return Finding(subject, "failed", f"{type(error).__name__}: {error}", {"output": traceback.format_exc()})


def _in_precision(runs: ShortRuns, precision: str, reference: Curve) -> Finding:
    return compare(precision, runs.comparable(precision=precision), reference, "the CPU's fp32", precision)


def _stop_and_resume(runs: ShortRuns, device: torch.device) -> Finding:
    """With dropout and the device's own draws, which a resumed run must repeat. It ends in a test and an export."""
    precision = devices.choose_precision("auto", device)
    options = {**runs.with_dropout, "precision": precision}
    unbroken = runs.train(runs.new_folder(), Stop, options)

    run = RunFolder(runs.new_folder())
    stop_at = StopHalfway.step
    runs.train(run.path, StopHalfway, options)
    saved = run.checkpoint_steps()
    if saved[-1:] != [stop_at]:  # a recipe that validates at the start also keeps step 0, as its best so far
        return Finding("resume", "failed", f"SIGTERM after step {stop_at} left checkpoints of the steps {saved}")
    resumed = runs.train(run.path, None, options)
    if not any(run.export.glob("*")):
        return Finding("resume", "failed", "the resumed run wrote no export")
    return compare("resume", resumed, unbroken, "an unbroken run", precision)
