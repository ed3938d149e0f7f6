"""Run a shipped recipe, or hand out a copy of one.

auricle wav2vec hparams/pretrain.yaml --data_folder=/my/audio    a recipe's train.py
auricle ctc transcribe EXPORT talk.mp3                           another of its scripts, or experiments/NAME
auricle copy wav2vec DIR [--name NAME]                           a copy to edit
auricle compare RUN RUN ...                                      runs side by side, on one page
auricle sweep RECIPE YAML --lr=a,b --seeds=3                     a grid of runs, and one table
auricle share RUN --output=page.html                             a recogniser as one page that needs no network
auricle elan RUN                                                 a recogniser in ELAN's Recognizers tab
auricle pack FOLDER TARGET                                       many small files into tar shards
auricle doctor [--only CHECK ...]                                does this machine train, and how fast?
torchrun --nproc_per_node=8 -m auricle wav2vec hparams/...       on several GPUs
"""

import pkgutil
import runpy
import sys

from auricle import _import_torchaudio
from auricle.config.command_line import parse_command_line
from auricle.runner.exits import as_command, run_script
from auricle.shipped import find_recipe, shipped_recipes

#: Each takes its arguments. Only the one that is asked for is imported.
_COMMANDS = {
    "compare": "auricle.commands.compare:compare",
    "copy": "auricle.commands.copy:copy",
    "doctor": "auricle.commands.doctor.command:doctor",
    "elan": "auricle.commands.elan.command:elan",
    "pack": "auricle.commands.pack.command:pack",
    "share": "auricle.commands.share.command:share",
    "sweep": "auricle.commands.sweep.command:sweep",
}


def main() -> None:
    run_script(_dispatch)


def _dispatch() -> None:
    command, *arguments = sys.argv[1:] or ["--help"]
    if command in ("-h", "--help"):
        print(f"{__doc__}\nThe recipes: {', '.join(shipped_recipes())}. `auricle RECIPE --help` lists its options.")
    elif command in _COMMANDS:
        _import_torchaudio()
        pkgutil.resolve_name(_COMMANDS[command])(arguments)
    else:
        _run_recipe(command, arguments)


def _run_recipe(name: str, arguments: list[str]) -> None:
    folder = find_recipe(name)
    scripts = {path.stem for path in folder.glob("*.py")}
    scripts |= {f"experiments/{path.stem}" for path in folder.glob("experiments/*.py")}
    script = arguments.pop(0) if arguments and arguments[0].removesuffix(".py") in scripts else "train"
    if script.removesuffix(".py") == "train":
        with as_command():
            parse_command_line(arguments, folder)  # --help and typing errors need not wait for torch
    _import_torchaudio()
    from auricle.api import importing_from

    sys.argv = [str((folder / script).with_suffix(".py")), *arguments]
    with importing_from(folder):
        runpy.run_path(sys.argv[0], run_name="__main__")
