#!/usr/bin/env python3
"""Give every option of every recipe a wrong type and a value out of range. Each must end in status 2 and one message.

  PYTHONPATH=tests python -m faults.option_sweep -- recipes/ctc/train.py hparams/tiny.yaml --data_folder=DATA

The tests sweep each shipped recipe's own options, and the shared ones once.
"""

import argparse
import io
import json
import re
import runpy
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

from auricle import InputError
from auricle.api import importing_from
from auricle.config.command_line import parse_command_line
from auricle.config.document import Option
from auricle.config.nodes import CALLS
from auricle.devices import restoring_global_settings

#: Any text will do for these, or they count only together with another key. So they get only a wrong type.
ANY_TEXT = {
    *("output_folder", "wandb_project", "wandb_entity", "wandb_name", "label_separator", "fold_column", "cache_folder"),
    *("letters", "split_column", "tier", "paraphrase_separator", "bert_source", "frames_folder"),
}


def wrong_values(key: str, option: Option) -> Iterator[str]:
    """As YAML: one of a wrong type, and then those out of range."""
    kinds = option.rule.kinds
    if option.declared_tag.startswith(CALLS) or kinds <= {"object", "null"}:
        yield from ("banana", "7" if option.rule.allows("null") and kinds else "null")
    elif "list" in kinds:
        yield from ["[[-1]]", *([] if key in ANY_TEXT else ["banana"])]
    elif kinds & {"text", "model"}:
        yield from ["[1, 2]", *([] if key in ANY_TEXT else ["no/such/thing"])]
    else:
        yield "banana"
        bounds = re.findall(r"([<>])=? ?([-\d.e]+)", " ".join(option.rule.alternatives))
        yield from [f"{float(limit) + (1 if sign == '<' else -1):g}" for sign, limit in bounds] or ["1e999"]


def sweep(
    command: list[str], folder: Path, wanted: Callable[[Option], bool] = lambda _: True
) -> Iterator[tuple[str, str]]:
    """Each wrong setting, with what was amiss in the answer to it. That is empty for a proper refusal."""
    script, yaml, *typed = command
    recipe = Path(script).resolve().parent
    plain = _fault_of_run(recipe, [yaml, *typed, "--mode=prepare", f"--output_folder={tempfile.mkdtemp(dir=folder)}"])
    if not plain.startswith("exit 0"):
        raise InputError(f"The command must work as it is, or every setting would seem refused. It gave: {plain or 2}")
    settings = parse_command_line(command[1:], recipe)

    def arguments_for(key: str, line: str) -> list[str]:
        (file := folder / "wrong.yaml").write_text(f"extends: {json.dumps(str(settings.path.resolve()))}\n{line}\n")
        others = [*typed, "--max_steps=1", f"--output_folder={tempfile.mkdtemp(dir=folder)}"]
        return [str(file), *(word for word in others if not word.startswith(f"--{key}="))]

    with importing_from(recipe):
        if _is_refused_at_once(arguments_for("seed", "seed: 3"), recipe):
            raise InputError("A sound setting was refused too, so the sweep would show nothing.")
        for key, option in settings.options.items():
            for value in wrong_values(key, option) if wanted(option) else ():
                arguments = arguments_for(key, line := f"{key}: {value}")
                yield line, "" if _is_refused_at_once(arguments, recipe) else _fault_of_run(recipe, arguments)


def _is_refused_at_once(arguments: list[str], recipe: Path) -> bool:
    """Most are. This is the first thing that a start does, and skipping the start saves minutes."""
    try:
        parse_command_line(arguments, recipe).check()
    except InputError:
        return True
    return False


def _fault_of_run(recipe: Path, arguments: list[str]) -> str:
    output, status = io.StringIO(), None
    with (
        mock.patch.object(sys, "argv", [str(recipe / "train.py"), *arguments]),
        redirect_stdout(output),
        redirect_stderr(output),
        restoring_global_settings(),
        importing_from(recipe),
    ):
        try:
            runpy.run_path(sys.argv[0], run_name="__main__")
        except SystemExit as exited:
            status = exited.code
    is_proper = status == 2 and "Traceback" not in output.getvalue()
    return "" if is_proper else f"exit {status}: {output.getvalue().splitlines()[-1][:200]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", nargs="+", help="a train.py, one of its YAMLs, and options that make a run short")
    with tempfile.TemporaryDirectory() as folder:
        answers = dict(sweep(parser.parse_args().command, Path(folder)))
    faults = {setting: fault for setting, fault in answers.items() if fault}
    for setting, fault in faults.items():
        print(f"{setting}  ->  {fault}")
    print(f"{len(answers) - len(faults)} of {len(answers)} wrong settings were refused properly.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
