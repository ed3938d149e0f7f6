"""`train.py FILE.yaml --key=value ...`, parsed so that a value reaches its key exactly as it was typed."""

import os
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

from auricle.config.document import LIBRARY_DEFAULTS
from auricle.config.settings import Settings
from auricle.errors import InputError


def parse_command_line(arguments: list[str], recipe_folder: Path) -> Settings:
    """The settings that the arguments ask for. `--help` prints the options and exits."""
    wants_help = "--help" in arguments or "-h" in arguments
    files, overrides = split_arguments([argument for argument in arguments if argument not in ("--help", "-h")])
    if wants_help and not files:
        files = [str(path) for path in _yamls_of(recipe_folder)[:1]]
    if len(files) != 1:
        found = f" Found {len(files)}: {files}. Quote a value that holds spaces." if files else ""
        raise InputError(
            f"Give one hyperparameter file ({_choices(recipe_folder)}), then options as --key=value.{found}"
        )
    if wants_help:
        print(_help(Settings(_find(files[0], recipe_folder), recipe_folder), _choices(recipe_folder)))
        raise SystemExit(0)
    return load_settings(files[0], recipe_folder, overrides)


def load_settings(yaml: str, recipe_folder: Path, overrides: Iterable[tuple[str, str | None]]) -> Settings:
    """Each override is a key and its value as typed, or None for a bare flag."""
    settings = Settings(_find(yaml, recipe_folder), recipe_folder)
    for key, text in overrides:
        key = key if key in settings.options else key.replace("-", "_")
        if text is None and key in settings.options and "bool" not in settings.options[key].rule.alternatives:
            raise InputError(f"--{key} needs a value: --{key}=...")
        settings.override(key, "True" if text is None else text)
    _complete_paths(settings)
    return settings


def _find(yaml: str, recipe_folder: Path) -> Path:
    for path in (Path(yaml), recipe_folder / yaml):
        if os.path.isfile(path):
            return path
    raise InputError(
        f"There is no file {yaml}, here or in {recipe_folder}. This recipe has: {_choices(recipe_folder)}."
    )


def _yamls_of(recipe_folder: Path) -> list[Path]:
    """The fullest first."""
    return sorted((recipe_folder / "hparams").glob("*.yaml"), key=lambda path: -path.stat().st_size)


def _choices(recipe_folder: Path) -> str:
    return ", ".join(f"hparams/{path.name}" for path in _yamls_of(recipe_folder))


def split_arguments(arguments: list[str]) -> tuple[list[str], list[tuple[str, str | None]]]:
    """The files, and each option's key with its value, or None for a bare flag."""
    files: list[str] = []
    overrides: list[tuple[str, str | None]] = []
    awaits_value = False
    for argument in arguments:
        if argument.startswith("--"):
            key, equals, text = argument[2:].partition("=")
            overrides.append((key, text if equals else None))
            awaits_value = not equals
        elif awaits_value and (files or not argument.endswith((".yaml", ".yml"))):
            overrides[-1] = (overrides[-1][0], argument)
            awaits_value = False
        else:
            files.append(argument)
    return files, overrides


def _complete_paths(settings: Settings) -> None:
    values = settings.values()
    for key, value in values.items():
        # The shell leaves the ~ of --key=~/audio alone.
        if isinstance(value, str) and value.startswith("~/"):
            settings.set(key, os.path.expanduser(value))
    if not settings.plain.output_folder:
        settings.set("output_folder", os.path.join("results", settings.recipe_folder.name, settings.path.stem))


def _help(settings: Settings, choices: str) -> str:
    lines = [
        "usage: train.py FILE.yaml [--key=value ...]",
        f"This recipe has: {choices}. The defaults below are those of {settings.path.name}.",
    ]
    defaults = settings.fingerprint()
    for title, shared in (("Options of this recipe", False), ("Options of every recipe", True)):
        lines.append(f"\n{title}:")
        for key, option in settings.options.items():
            if (option.declared_in == LIBRARY_DEFAULTS) == shared:
                default = "null" if defaults[key] is None else re.sub(r"^(!(?!ref)\S+) .*", r"\1", str(defaults[key]))
                lines.append(f"  --{key}={default}")
                lines += textwrap.wrap(option.comment, 110, initial_indent=" " * 8, subsequent_indent=" " * 8)
    return "\n".join(lines)
