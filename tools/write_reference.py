#!/usr/bin/env python3
"""Write docs/reference/ from docstrings, YAML comments and argument parsers. Edit those, and not the pages."""

import argparse
from pathlib import Path

from auricle.shipped import shipped_recipes, shipped_yamls
from reference_api import api_pages
from reference_commands import command_entry, parser_of
from reference_options import recipe_options, shared_options

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "docs/reference"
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
    argparse.ArgumentParser(description=__doc__).parse_args()
    FOLDER.mkdir(exist_ok=True)
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
    print(f"Wrote {FOLDER.relative_to(ROOT)}/.")


if __name__ == "__main__":
    main()
