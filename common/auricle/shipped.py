"""The shipped recipes: where they are, and handing out a copy of one."""

import os
import re
from functools import cache
from pathlib import Path

from auricle.errors import InputError
from auricle.files.atomic import write_text

#: Named one by one, because users keep their own YAMLs beside them. The first of each is the one the others extend.
SHIPPED_YAMLS = {
    "wav2vec": "pretrain pretrain_large continue tiny",
    "bestrq": "pretrain continue small tiny",
    "ctc": "finetune laptop small paper_10min paper_1h paper_10h paper_100h tiny",
    "classifier": "classifier embedder wav2vec tiny",
    "audio_llm": "multitask captioning piano recognition tagging tiny tiny_piano tiny_sentences",
    "diffusion": "audio cifar10 imagenet32 second_order tiny",
    "rewrite": "rewrite tiny",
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


def copy_recipe(recipe: str, target: Path, name: str | None = None) -> str:
    """Copy a recipe into a new or empty folder, with `<recipe>_x.py` as `<name>_x.py`. Returns what to do next."""
    source, name = find_recipe(recipe), recipe if name is None else name
    if not re.fullmatch(r"[A-Za-z_]\w{0,59}", name, re.ASCII):
        raise InputError(
            f"'{name}' cannot begin a module's name. Use up to 60 letters, digits and _, such as my_birds."
        )
    if os.path.lexists(target) and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} already exists, and is left as it is. Choose a new or empty folder.")
    modules = "|".join(path.stem.removeprefix(f"{recipe}_") for path in source.glob(f"{recipe}_*.py"))

    folder = re.sub(r"[^\w.-]", "_", target.resolve().name)  # a run is filed under its recipe's folder

    def renamed(text: str) -> str:
        text = re.sub(rf"\b{recipe}_({modules})\b", rf"{name}_\1", text)
        return text.replace(f"python recipes/{recipe}/", "python ").replace(f"results/{recipe}/", f"results/{folder}/")

    for path in (*source.glob("*.py"), *source.glob("*.md"), *source.glob("hparams/*.yaml")):
        write_text(target / renamed(str(path.relative_to(source))), renamed(path.read_text(encoding="utf-8")))
    return f"Copied {recipe} to {target}. In that folder, `python train.py --help` lists its options."
