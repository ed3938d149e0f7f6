#!/usr/bin/env python3
"""Copy a recipe to DIR/NAME, as the start of your own. Its modules are renamed, so that both can be imported."""

import argparse
from pathlib import Path

import auricle
from auricle.shipped import copy_recipe, shipped_recipes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--from", dest="recipe", choices=shipped_recipes(), default="wav2vec", help="default: wav2vec")
    parser.add_argument("--into", metavar="DIR", type=Path, default=Path(), help="default: the working directory")
    options = parser.parse_args()
    print(copy_recipe(options.recipe, options.into / options.name, options.name))


if __name__ == "__main__":
    auricle.run_script(main)
