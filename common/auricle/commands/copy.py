"""`auricle copy RECIPE FOLDER`: a recipe to edit."""

import argparse
import importlib.util
import keyword
import re
from pathlib import Path

from auricle.errors import InputError
from auricle.files.atomic import new_folder, write_text
from auricle.shipped import find_recipe, shipped_recipes, source_files
from auricle.systems import portable_name


def copy(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("auricle copy", description="Copy a recipe into a new or empty folder.")
    parser.add_argument("recipe", choices=shipped_recipes())
    parser.add_argument("folder", type=Path)
    parser.add_argument("--name", help="for its package, in place of the recipe's")
    options = parser.parse_args(arguments)
    copy_recipe(options.recipe, options.folder, options.name)
    print(f"Copied {options.recipe} to {options.folder}. In that folder, `python train.py --help` lists its options.")


def copy_recipe(recipe: str, target: Path, name: str | None = None) -> None:
    """Without its experiments and its history. Inside the package, imports are relative, and so need no change."""
    source = find_recipe(recipe)
    name = recipe if name is None else name
    if name != recipe:
        _check_name(name, source)
    new_folder(target)
    results = re.sub(r"[^\w.-]", "_", target.resolve().name)  # a run is filed under its recipe's folder
    for path in (*source_files(source), *source.glob("*.md")):
        first, *rest = path.relative_to(source).parts
        text = path.read_text(encoding="utf-8")
        for lead in ("from ", "import ", "!new:", "!name:", "!apply:") if first != recipe else ():
            text = text.replace(f"{lead}{recipe}.", f"{lead}{name}.")
        text = text.replace(f"from {recipe} import", f"from {name} import")
        text = text.replace(f"python recipes/{recipe}/", "python ").replace(f"results/{recipe}/", f"results/{results}/")
        write_text(target.joinpath(name if first == recipe else first, *rest), text)


def _check_name(name: str, source: Path) -> None:
    if not re.fullmatch(r"[A-Za-z_]\w{0,59}", name, re.ASCII) or keyword.iskeyword(name):
        raise InputError(f"'{name}' cannot be a package's name. Use up to 60 letters, digits and _, such as my_birds.")
    if portable_name(name) != name:
        raise InputError(f"Windows allows no folder called '{name}'. Choose a name such as my_{name}.")
    is_in_recipe = (source / name).exists() or (source / f"{name}.py").exists()
    installed = importlib.util.find_spec(name)
    if is_in_recipe or (installed and installed.origin):
        raise InputError(f"A package called '{name}' would hide another of that name. Choose one such as my_{name}.")
