"""Training and using models from Python. Errors are exceptions, and the caller's process is left as it was found."""

import importlib
import json
import os
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from auricle import devices
from auricle.config.command_line import load_settings
from auricle.console import console
from auricle.errors import InputError
from auricle.files.atomic import read_json
from auricle.inference.loading import open_model
from auricle.inference.model import Model
from auricle.inference.options import InferenceOptions
from auricle.reporting.report import read_metrics
from auricle.runner.job import Recipe
from auricle.runner.launch import instead_of_main, run_job
from auricle.shipped import OPENING_COMMANDS, SHIPPED_YAMLS, find_recipe

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Run:
    """A run folder. `Run(path)` also opens one that a command made."""

    folder: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "folder", Path(self.folder))

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def results(self) -> dict[str, Any]:
        """`results.json`: the step that was tested, and its `valid` and `test` scores. Empty until there are any."""
        return read_json(self.folder / "results.json")

    @property
    def metrics(self) -> "pd.DataFrame":
        """`metrics.jsonl`: a row for each logged step and stage."""
        import pandas as pd

        return pd.DataFrame(read_metrics(self.folder))


def train(recipe: str | os.PathLike[str], yaml: str | os.PathLike[str], /, **options: object) -> Run:
    """Do what `python recipes/RECIPE/train.py YAML --key=value ...` does, in this process.

    `recipe` is a shipped recipe's name, or the folder of your own. An interrupt saves the run and raises
    `Interrupted`, and the same call then carries on.
    """
    folder = recipe_folder(os.fspath(recipe))
    overrides = [(key, _as_typed(key, value)) for key, value in options.items()]
    with console(os.environ.get("RANK", "0") == "0"), devices.restoring_global_settings(), importing_from(folder):
        settings = load_settings(os.fspath(yaml), folder, overrides)
        job = run_job(_parts_of(folder), settings)
    return Run((job.reports_to or job.run).path)


def load(
    source: str | os.PathLike[str],
    *,
    device: str = "auto",
    precision: str = "fp32",
    num_threads: int | None = None,
    channel: int | None = None,
    window_seconds: float = 30.0,
    context_seconds: float = 2.0,
    batch_seconds: float | None = None,
    target_lang: str | None = None,
    cut_at_pauses: bool = True,
) -> Model:
    """The model of a run folder, an export or a hub name. It can `transcribe`, `embed`, `classify` or `ask`.

    `device` is cpu, cuda, cuda:N or mps. `precision` is fp32, bf16, fp16, auto, or on an x86 CPU int8. `channel` picks
    one channel, counted from 0, in place of their mean.

    The last five options are for speech encoders. A long recording is heard in windows of `window_seconds`, with
    `context_seconds` of overlap on each side. `batch_seconds` is the audio of one pass. `target_lang` picks one of
    MMS's languages. A recogniser hears only the speech, piece by piece, unless `cut_at_pauses` is False.
    """
    options = InferenceOptions(
        device,
        precision,
        num_threads,
        channel,
        window_seconds,
        context_seconds,
        batch_seconds,
        target_lang,
        cut_at_pauses,
    )
    with devices.restoring_global_settings():
        devices.choose_precision(precision, options.activate())  # a wrong device shows now, not at the first use
        return open_model(os.path.expanduser(source), options, _class_of_recipe)


def _class_of_recipe(model_type: str) -> type[Model] | None:
    """The shipped recipe's script is run, as for `train`. Code that lies with an export never is."""
    if model_type not in OPENING_COMMANDS:
        return None
    recipe, script = OPENING_COMMANDS[model_type]
    with importing_from(folder := find_recipe(recipe)):
        return runpy.run_path(str(folder / script))["MODEL"]


def recipe_folder(recipe: str) -> Path:
    """A bare name is a shipped recipe, if there is one of that name."""
    path = Path(recipe).expanduser()
    if recipe in SHIPPED_YAMLS or not os.path.isfile(path / "train.py"):
        return find_recipe(recipe)
    return path.resolve()


def _as_typed(key: str, value: object) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)

    def plain(part: object) -> object:
        if isinstance(part, np.generic | np.ndarray):
            return part.tolist()
        if isinstance(part, os.PathLike):
            return os.fspath(part)
        raise InputError(
            f"{key} cannot be a {type(part).__name__}. Name an object as YAML does: '!name:torch.optim.Adam'."
        )

    return json.dumps(value, default=plain, ensure_ascii=False)


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """A recipe's modules are forgotten afterwards: the next may be a copy of it, with the same names."""
    names = {path.stem for path in folder.glob("*.py")} | {mark.parent.name for mark in folder.glob("*/__init__.py")}

    def forget() -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in names}

    hidden = forget()
    sys.path.insert(0, str(folder))  # as Python does for a script
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        forget()
        sys.modules.update(hidden)


class _Handed(BaseException):
    """Ends a recipe's script at its call of `main`."""


def _parts_of(folder: Path) -> Recipe:
    def hand_over(recipe: Recipe) -> NoReturn:
        raise _Handed(recipe)

    token = instead_of_main.set(hand_over)
    try:
        runpy.run_path(str(folder / "train.py"), run_name="__main__")
    except _Handed as handed:
        return handed.args[0]
    finally:
        instead_of_main.reset(token)
    raise InputError(f"{folder / 'train.py'} never calls auricle.main. End it as the shipped recipes do.")
