"""Train with each combination of some options' values, and choose one on validation.

auricle sweep ctc hparams/laptop.yaml --data_folder=/my/labelled --lr=1e-3,3e-3 --seeds=3

Any other option goes to each run. Commas separate its values. The same command carries on after a stop.
"""

import argparse
import logging
import os
from pathlib import Path

from filelock import FileLock

from auricle.api import recipe_folder, train
from auricle.commands.sweep.grid import Grid, Setting
from auricle.commands.sweep.table import Row, Table
from auricle.config.command_line import load_settings, split_arguments
from auricle.errors import GuardError, InputError
from auricle.files.ownership import Outputs
from auricle.run.folder import RunFolder

log = logging.getLogger(__name__)

TABLE = "sweep.csv"


def _parse(arguments: list[str]) -> tuple[argparse.Namespace, Grid]:
    parser = argparse.ArgumentParser(
        "auricle sweep",
        "%(prog)s RECIPE YAML [--key=a,b ...] [options]",
        __doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--seeds", type=int, default=1, help="runs of each setting, counted up from --seed (default: 1)"
    )
    parser.add_argument("--choose_by", metavar="METRIC", help="one of results.json (default: the YAML's best_metric)")
    parser.add_argument("--choose", choices=("lowest", "highest"), help="which end is good (default: best_is)")
    parser.add_argument("--count", action="store_true", help="only print the number of runs")
    parser.add_argument("--run", type=int, help="make only this run, counted from 1, as a task of a SLURM array does")
    options, others = parser.parse_known_args(arguments)
    names, overrides = split_arguments(others)
    if len(names) != 2:
        parser.error(f"give a recipe and one of its YAMLs, and then options as --key=value. Found: {' '.join(names)}")
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    if any(key == "mode" for key, _ in overrides):
        parser.error("a sweep trains. Leave --mode out")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        parser.error("each run of a sweep has one rank. Start it without torchrun")
    options.recipe, options.yaml = names
    return options, Grid(overrides, options.seeds)


class Sweep:
    def __init__(self, options: argparse.Namespace, grid: Grid) -> None:
        self.recipe = recipe_folder(options.recipe)
        self.yaml = options.yaml
        self.grid = grid
        for setting in grid.settings:  # a wrong value must show now, and not after hours
            plain = load_settings(self.yaml, self.recipe, {**grid.fixed, **setting.values}.items()).plain
        self.folder = Path(plain.output_folder if "output_folder" in grid.fixed else f"{plain.output_folder}_sweep")
        self.outputs = Outputs(self.folder, plain.overwrite, keep_aside=True)
        self.metric = options.choose_by or plain.best_metric
        self.best_is = options.choose or plain.best_is
        self.seeds = range(plain.seed, plain.seed + options.seeds)
        # Seed by seed, so that a sweep which is cut short has still seen every setting.
        self.runs = [(setting, seed) for seed in self.seeds for setting in grid.settings]

    def train(self, number: int) -> bool:
        """Returns whether that run finished. One that a guard stops is a result too, and the sweep goes on."""
        setting, seed = self.runs[number - 1]
        log.info("Run %d of %d: %s, with seed %d.", number, len(self.runs), setting, seed)
        own = {"seed": seed, "output_folder": self.folder / setting.folder(seed)}
        try:
            train(self.recipe, self.yaml, **{**self.grid.fixed, **setting.values, **own})
        except GuardError as error:
            log.warning("Run %d has failed: %s", number, error)
            return False
        return True

    def write_table(self) -> Table:
        with FileLock(self.folder / f".{TABLE}.lock"):  # an array's tasks may end together
            table = Table([self._row(setting) for setting in self.grid.settings], self.metric, self.best_is)
            self.outputs.write_csv(TABLE, table.header, table.cells())
        return table

    def _row(self, setting: Setting) -> Row:
        return Row.read(setting, [RunFolder(self.folder / setting.folder(seed)) for seed in self.seeds], self.metric)


def sweep(arguments: list[str]) -> None:
    options, grid = _parse(arguments)
    study = Sweep(options, grid)
    numbers = range(1, len(study.runs) + 1)
    if options.count:
        print(len(numbers))
        return
    if options.run is not None and options.run not in numbers:
        raise InputError(f"--run={options.run}: this sweep has the runs 1 to {len(numbers)}. Give one of those.")
    failed = 0
    for number in numbers if options.run is None else [options.run]:
        failed += not study.train(number)
        table = study.write_table()
    print(f"{table}\nThe table is in {study.folder / TABLE}.")
    if failed:
        raise GuardError(f"{failed} of the runs failed. Their status.json says why.")
