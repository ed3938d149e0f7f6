#!/usr/bin/env python3
"""Write docs/reference/ from docstrings, YAML comments and argument parsers. Edit those, and not the pages."""

import argparse
import sys
from pathlib import Path

from auricle.shipped import shipped_recipes, shipped_yamls
from reference.api import api_pages
from reference.commands import command_entry, parser_of
from reference.options import recipe_options, shared_options
from reference.types import declared_module

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "docs/reference"
DECLARED = ROOT / "common/auricle/declared.py"
NOTICE = "<!-- Written by tools/write_reference.py. Edit the source, and run that. -->"


def commands_page() -> list[str]:
    blocks = ["# Commands", "Each recipe's page lists its own commands."]
    for name in ("compare", "copy", "doctor", "pack"):
        blocks += command_entry(f"auricle {name}", parser_of(ROOT / "common/auricle/__main__.py", name))
    return blocks


def recipe_page(recipe: str, folder: Path) -> list[str]:
    blocks = [
        f"# Reference of the {recipe} recipe",
        f"`auricle {recipe} hparams/NAME.yaml` takes these keys, and [those of every recipe](options.md).\n"
        f"[Its guide](../../recipes/{recipe}/README.md) explains the method.",
        *recipe_options(shipped_yamls()[recipe]),
    ]
    for script in sorted(folder.glob("*.py")):
        if "run_script(" in script.read_text(encoding="utf-8"):
            blocks += command_entry(f"auricle {recipe} {script.stem}", parser_of(script))
    return blocks


def pages() -> dict[str, str]:
    """The text of each page, by its file's name."""
    found = api_pages() | {"options.md": shared_options(), "commands.md": commands_page()}
    found |= {f"{recipe}.md": recipe_page(recipe, folder) for recipe, folder in shipped_recipes().items()}
    return {name: "\n\n".join(filter(None, [title, NOTICE, *rest])) + "\n" for name, (title, *rest) in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file is out of date")
    parser.add_argument("--print", type=Path, metavar="YAML", help="only print the reference of this file's keys")
    options = parser.parse_args()
    if options.print:
        print("\n\n".join(recipe_options([options.print])))
        return
    texts = {FOLDER / name: text for name, text in pages().items()} | {DECLARED: declared_module()}
    stale = [path for path, text in texts.items() if not path.exists() or path.read_text(encoding="utf-8") != text]
    left_over = [path for path in FOLDER.iterdir() if path not in texts]
    if options.check:
        sys.exit(f"Out of date: {', '.join(path.name for path in stale + left_over)}" if stale or left_over else 0)
    for path in stale:
        path.write_text(texts[path], encoding="utf-8")
    print(f"Wrote {len(stale)} files.")


if __name__ == "__main__":
    main()
