"""Run a shipped recipe, or hand out a copy of one.

auricle wav2vec hparams/pretrain.yaml --data_folder=/my/audio    a recipe's train.py
auricle ctc transcribe EXPORT talk.mp3                           another of its scripts
auricle copy wav2vec DIR [--name NAME]                           a copy to edit
torchrun --nproc_per_node=8 -m auricle wav2vec hparams/...       on several GPUs
"""

import argparse
import runpy
import sys
from pathlib import Path

from auricle.launch import run_script
from auricle.shipped import copy_recipe, find_recipe, shipped_recipes


def main() -> None:
    run_script(_dispatch)


def _dispatch() -> None:
    command, *arguments = sys.argv[1:] or ["--help"]
    if command in ("-h", "--help"):
        print(f"{__doc__}\nThe recipes: {', '.join(shipped_recipes())}. `auricle RECIPE --help` lists its options.")
    elif command == "copy":
        parser = argparse.ArgumentParser("auricle copy", description="Copy a recipe into a new or empty folder.")
        parser.add_argument("recipe", choices=shipped_recipes())
        parser.add_argument("folder", type=Path)
        parser.add_argument("--name", help="for its modules, in place of the recipe's")
        options = parser.parse_args(arguments)
        print(copy_recipe(options.recipe, options.folder, options.name))
    else:
        folder = find_recipe(command)
        scripts = {path.stem for path in folder.glob("*.py") if not path.name.startswith(f"{command}_")}
        script = arguments.pop(0) if arguments and arguments[0].removesuffix(".py") in scripts else "train"
        sys.argv = [str((folder / script).with_suffix(".py")), *arguments]
        sys.path.insert(0, str(folder))
        runpy.run_path(sys.argv[0], run_name="__main__")
