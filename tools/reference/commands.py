"""The reference of commands, from their argument parsers."""

import argparse
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn
from unittest import mock

from auricle.api import importing_from
from reference.markdown import as_markdown, option_item


class _Parsed(BaseException):
    """Ends a script when it is about to read its arguments."""


def parser_of(script: Path, *words: str) -> argparse.ArgumentParser:
    def stop(parser: argparse.ArgumentParser, *_: object) -> NoReturn:
        raise _Parsed(parser)

    with (
        mock.patch.multiple(argparse.ArgumentParser, parse_args=stop, parse_known_args=stop),
        mock.patch.object(sys, "argv", [str(script), *words]),
        mock.patch("auricle.run_script", lambda main: main()),
        mock.patch("auricle.cli.run_script", lambda main: main()),
        importing_from(script.parent),
    ):
        try:
            runpy.run_path(str(script), run_name="__main__")
        except _Parsed as parsed:
            return parsed.args[0]
    raise ValueError(f"{script} reads no arguments.")


def command_entry(name: str, parser: argparse.ArgumentParser) -> Iterator[str]:
    actions = [action for action in parser._actions if action.dest != "help" and action.help != argparse.SUPPRESS]
    yield f"## `{name}`"
    yield as_markdown((parser.description or "").strip().partition("\n\n")[0])
    positional = [action.dest.upper() for action in actions if not action.option_strings]
    yield f"```sh\n{' '.join([name, *positional, '[options]'])}\n```"
    yield "\n".join(map(_item, actions))
    if parser.epilog:
        yield as_markdown(parser.epilog)


def _item(action: argparse.Action) -> str:
    meaning = (action.help or "") % vars(action)
    states_default = "default" in meaning or action.default in (None, [], "") or action.default is False
    facts = [] if states_default else [f"default `{action.default}`"]
    if action.choices:
        facts.append(f"takes `{' | '.join(map(str, action.choices))}`")
    return option_item(", ".join(action.option_strings) or action.dest.upper(), meaning, facts)
