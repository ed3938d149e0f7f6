"""Models from the hub. Its cache cannot tell a whole model from a few files of one, so a receipt does."""

import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path

from auricle.errors import InputError
from auricle.files.atomic import read_json, write_json
from auricle.seeds import derive_seed

log = logging.getLogger(__name__)

HUB_NAME = r"\w[\w.-]*(/\w[\w.-]*)?"
# Whole or in shards, and not variants such as model.fp32.safetensors.
WEIGHTS = (
    "model.safetensors",
    "model-*.safetensors",
    "pytorch_model.bin",
    "pytorch_model-*.bin",
    "adapter_model.safetensors",
)
DESCRIPTIONS = ("*.json", "*.txt", "README.md")
_PATIENCE_SECONDS = 20
_without_receipt: set[Path] = set()  # a start fetches a model many times, and must ask the hub only once


def fetch_from_hub(name: str, needed: Sequence[str]) -> Path:
    """The folder with a model's descriptions, and with the first of the `needed` patterns that it has."""
    cached = None
    with suppress(InputError):
        cached = _snapshot(name, needed, cached_only=True)
        listed = read_json(_receipt(cached, needed)).get("files")
        if listed and all((cached / file).is_file() for file in listed):
            return cached
    if cached and cached in _without_receipt:
        return cached
    try:
        _reach(name)
        folder = _snapshot(name, needed, cached_only=False)
    except InputError:
        if cached is None:
            raise
        _check_unconfirmed(name, cached)
        _without_receipt.add(cached)
        return cached
    try:
        write_json(_receipt(folder, needed), {"files": [path.name for path in folder.iterdir() if path.is_file()]})
    except OSError:  # a shared cache may be read-only
        _without_receipt.add(folder)
    return folder


def has_ctc_head(config: Mapping[str, object]) -> bool:
    return "ForCTC" in json.dumps(config.get("architectures"))


def _reach(name: str) -> None:
    """With no network, a download would hand back the cache as it is."""
    from huggingface_hub import HfApi

    try:
        HfApi().model_info(name, timeout=_PATIENCE_SECONDS)
    except Exception as error:  # the hub client has many kinds, and all mean the same here
        raise _not_fetched(name, error) from None


def _snapshot(name: str, needed: Sequence[str], cached_only: bool) -> Path:
    problem: object = "it has no weights for transformers"
    for pattern in needed:
        try:
            folder = _download(name, [*DESCRIPTIONS, pattern], cached_only)
        except Exception as error:
            problem = error
            continue
        if (folder / "config.json").is_file() and any(folder.glob(pattern)):
            return folder
    raise _not_fetched(name, problem)


def _download(name: str, patterns: Sequence[str], cached_only: bool) -> Path:
    """File by file, as transformers does. `snapshot_download` asks for a commit's files, which some mirrors lack."""
    from huggingface_hub import hf_hub_download, list_repo_files

    for file in [] if cached_only else list_repo_files(name):
        if any(fnmatchcase(file, pattern) for pattern in patterns):
            hf_hub_download(name, file)
    return Path(hf_hub_download(name, "config.json", local_files_only=True)).parent


def _not_fetched(name: str, problem: object) -> InputError:
    why = str(problem).partition("\n")[0]
    beside = [str(path) for path in Path(name).parent.glob("*") if path.is_dir()]
    if similar := get_close_matches(name, beside, n=1, cutoff=0.8):
        return InputError(f"There is no folder {name}, nor such a hub model ({why}). Did you mean {similar[0]}?")
    return InputError(
        f"{name} is not a folder here, and could not be fetched from the hub ({why}). Check the name. "
        "For nodes with no network, run --mode=prepare on one that has it."
    )


def _receipt(folder: Path, needed: Sequence[str]) -> Path:
    """It lies beside the model's snapshots, and so travels with a copied cache."""
    return folder.parents[1] / f".auricle-{derive_seed(folder.name, *needed):016x}.json"


def _check_unconfirmed(name: str, folder: Path) -> None:
    """Another program filled the cache, and the hub cannot be asked. What is there must at least agree with itself."""
    wanted = {file for index in folder.glob("*.index.json") for file in read_json(index)["weight_map"].values()}
    wanted = {file for file in wanted if any(folder.glob(f"*{Path(file).suffix}"))}
    if has_ctc_head(read_json(folder / "config.json")):
        wanted.add("vocab.json")
    if missing := sorted(file for file in wanted if not (folder / file).is_file()):
        raise InputError(
            f"The hub cache has only a part of {name}: it lacks {', '.join(missing[:3])}. The hub cannot be reached. "
            "Run --mode=prepare on a machine that has a network and this cache."
        )
    files = ", ".join(sorted(path.name for path in folder.iterdir()))
    log.warning("The hub cannot be reached to confirm that the cache has all of %s. It has: %s.", name, files)
