"""Run a shipped recipe, or hand out a copy of one.

auricle wav2vec hparams/pretrain.yaml --data_folder=/my/audio    a recipe's train.py
auricle ctc transcribe EXPORT talk.mp3                           another of its scripts, or experiments/NAME
auricle copy wav2vec DIR [--name NAME]                           a copy to edit
auricle compare RUN RUN ...                                      runs side by side, on one page
auricle pack FOLDER TARGET                                       many small files into tar shards
auricle doctor [--only CHECK ...]                                does this machine train, and how fast?
torchrun --nproc_per_node=8 -m auricle wav2vec hparams/...       on several GPUs
"""

import runpy
import sys

from auricle.api import importing_from
from auricle.commands.compare import compare
from auricle.commands.copy import copy
from auricle.commands.doctor.command import doctor
from auricle.commands.pack.command import pack
from auricle.runner.launch import run_script
from auricle.shipped import find_recipe, shipped_recipes


def main() -> None:
    run_script(_dispatch)


def _dispatch() -> None:
    command, *arguments = sys.argv[1:] or ["--help"]
    if command in ("-h", "--help"):
        print(f"{__doc__}\nThe recipes: {', '.join(shipped_recipes())}. `auricle RECIPE --help` lists its options.")
    elif command in _COMMANDS:
        _COMMANDS[command](arguments)
    else:
        _run_recipe(command, arguments)


def _run_recipe(name: str, arguments: list[str]) -> None:
    folder = find_recipe(name)
    scripts = {path.stem for path in folder.glob("*.py")}
    scripts |= {f"experiments/{path.stem}" for path in folder.glob("experiments/*.py")}
    script = arguments.pop(0) if arguments and arguments[0].removesuffix(".py") in scripts else "train"
    sys.argv = [str((folder / script).with_suffix(".py")), *arguments]
    with importing_from(folder):
        runpy.run_path(sys.argv[0], run_name="__main__")


_COMMANDS = {"copy": copy, "compare": compare, "pack": pack, "doctor": doctor}
