"""The shipped recipes: where they are, and what they are made of."""

from functools import cache
from pathlib import Path

from auricle.errors import InputError

#: Named one by one, because users keep their own YAMLs beside them. The first of each is the one the others extend.
SHIPPED_YAMLS = {
    "wav2vec": "pretrain pretrain_large continue tiny smoke",
    "bestrq": "pretrain continue small tiny smoke",
    "hubert": "pretrain small tiny smoke",
    "ctc": "finetune best laptop small paper_10min paper_1h paper_10h paper_100h tiny smoke",
    "classifier": "classifier embedder wav2vec tiny smoke",
    "audio_llm": (
        "multitask captioning piano recognition speech tagging translation tiny tiny_piano tiny_sentences smoke"
    ),
    "diffusion": "audio cifar10 imagenet32 second_order tiny smoke",
    "rewrite": "rewrite tiny smoke",
}
#: For exports whose network only their recipe can build: by `model_type`, the command whose `MODEL` opens them.
OPENING_COMMANDS = {"auricle_audio_llm": ("audio_llm", "ask.py")}


@cache
def shipped_yamls() -> dict[str, list[Path]]:
    folders = shipped_recipes()
    return {
        recipe: [folders[recipe] / f"hparams/{name}.yaml" for name in names.split()]
        for recipe, names in SHIPPED_YAMLS.items()
    }


def is_shipped(yaml: Path) -> bool:
    return any(yaml.resolve() in paths for paths in shipped_yamls().values())


def shipped_recipes() -> dict[str, Path]:
    """They lie inside an installed package, and beside `common/` in a checkout."""
    package = Path(__file__).resolve().parent
    folder = package / "recipes" if (package / "recipes").is_dir() else package.parents[1] / "recipes"
    return {script.parent.name: script.parent for script in sorted(folder.glob("*/train.py"))}


def find_recipe(name: str) -> Path:
    if name not in (recipes := shipped_recipes()):
        raise InputError(f"There is no recipe called '{name}'. Choose from {', '.join(recipes)}.")
    return recipes[name]


def source_files(recipe: Path) -> list[Path]:
    """A recipe's scripts, its packages and its YAMLs."""
    packages = [mark.parent for mark in recipe.glob("*/__init__.py")]
    modules = [path for package in packages for path in package.rglob("*.py")]
    return sorted([*recipe.glob("*.py"), *modules, *recipe.glob("hparams/*.yaml")])
