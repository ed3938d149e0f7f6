"""Starting a script on the pretend GPU, and learning afterwards where it waited."""

import json
import os
import runpy
import shutil
import sys
from functools import partial, wraps
from pathlib import Path
from unittest import SkipTest

import torch

from support import pretend_gpu
from support.processes import Started

_TESTS = Path(__file__).resolve().parents[1]
_MARK = "\npretend GPU: "


class OnPretendGpu(Started):
    def __init__(self, command, prepare=None, kind="cuda"):
        if not torch.backends.cuda.is_built() or torch.cuda.device_count():
            raise SkipTest("the pretend GPU needs a CUDA build of torch, and no real GPU in sight")
        if not shutil.which("c++"):
            raise SkipTest("the pretend GPU needs a C++ compiler")
        driver = pretend_gpu.build_driver(_TESTS / "__pycache__")
        super().__init__(command, prepare=partial(_prepare, driver, kind, prepare))

    def noted(self, kind):
        """For "micro-batch" and "update", the waits in each. For "exit", the facts about the whole process."""
        notes = [json.loads(part.partition("\n")[0]) for part in self.output.split(_MARK)[1:]]
        return [note[kind] for note in notes if kind in note]


def in_own_process(test):
    """Run a test's body on the pretend GPU. Its file must end by calling `run_named_test` if it is the main one."""

    @wraps(test)
    def starting(**parameters):
        OnPretendGpu([test.__code__.co_filename, test.__name__, json.dumps(parameters)]).finish()

    return starting


def run_named_test(tests):
    name, parameters = sys.argv[1:]
    tests[name].__wrapped__(**json.loads(parameters))


def _prepare(driver, kind, prepare):
    from auricle.training.loop import TrainingLoop
    from auricle.training.parallel.gradients import Gradients

    sys.path.append(str(_TESTS))  # the script's folder has taken its place
    pretend_gpu.install(driver, kind)
    Gradients.accumulate = _noting_waits("micro-batch", Gradients.accumulate)
    TrainingLoop._update = _noting_waits("update", TrainingLoop._update)
    runpy.run_path = _noting_exit(runpy.run_path)
    if prepare is not None:
        prepare()


def _noting_waits(kind, function):
    @wraps(function)
    def noting(*arguments, **keywords):
        before = len(pretend_gpu.waits)
        result = function(*arguments, **keywords)
        _note(kind, pretend_gpu.waits[before:])
        return result

    return noting


def _noting_exit(run_path):
    """A forked process runs no `atexit` functions."""

    def noting(*arguments, **keywords):
        runpy.run_path = run_path
        try:
            run_path(*arguments, **keywords)
        finally:
            _note("exit", {"products": pretend_gpu.products, "float64": pretend_gpu.float64_products})

    return noting


def _note(kind, facts):
    sys.stdout.flush()
    os.write(1, f"{_MARK}{json.dumps({kind: facts})}\n".encode())
