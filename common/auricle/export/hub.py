"""Models from the hub, through its own cache. A model that is whole there needs no network."""

import json
import logging
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path

from auricle.errors import InputError
from auricle.export.speechbrain import ENCODER_FILE, YAML_FILE
from auricle.files.atomic import read_json

log = logging.getLogger(__name__)

HUB_NAME = r"\w[\w.-]*(/\w[\w.-]*)?"
# Whole or in shards, and not variants such as model.fp32.safetensors.
WEIGHTS = (
    "model.safetensors",
    "model-*.safetensors",
    "pytorch_model.bin",
    "pytorch_model-*.bin",
    "adapter_model.safetensors",
    ENCODER_FILE,
)
DESCRIPTIONS = ("*.json", "*.txt", "README.md", YAML_FILE)
_AUDIO_ENTRIES = ("conv_dim", "num_mel_bins", "feature_projection_input_dim")  # in the config of a model that hears
_EXTRACTORS = ("preprocessor_config.json", "processor_config.json")
_PATIENCE_SECONDS = 20
_asked_about: set[Path] = set()  # a start fetches a model many times, and must ask the hub only once


def fetch_from_hub(name: str, needed: Sequence[str]) -> Path:
    """The folder with a model's descriptions, and with the first of the `needed` patterns that it has."""
    cached = _cached(name, needed)
    if cached and not _lacks(cached, needed) and (cached in _asked_about or _is_described(cached)):
        return cached
    try:
        folder = _download(name, needed)
    except InputError:
        if cached is None:
            raise
        _check_unconfirmed(name, cached, needed)
        folder = cached
    _asked_about.add(folder)
    return folder


def has_ctc_head(config: Mapping[str, object]) -> bool:
    return "ForCTC" in json.dumps(config.get("architectures"))


def _cached(name: str, needed: Sequence[str]) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json")
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    return folder if any(any(folder.glob(pattern)) for pattern in needed) else None


def _lacks(folder: Path, needed: Sequence[str]) -> list[str]:
    """The files that those in the cache call for. The cache cannot tell a whole model from a few files of one."""
    if needed != WEIGHTS or (folder / ENCODER_FILE).is_file():
        return []
    shards = {file for index in folder.glob("*.index.json") for file in read_json(index)["weight_map"].values()}
    wanted = {file for file in shards if any(folder.glob(f"*{Path(file).suffix}"))}
    if has_ctc_head(config := read_json(folder / "config.json")):
        wanted.add("tokenizer.json" if config.get("model_type") == "omniasr_ctc" else "vocab.json")
    return sorted(file for file in wanted if not (folder / file).is_file())


def _is_described(folder: Path) -> bool:
    """Whether it has what nearly every model has, and another program may not have fetched."""
    hears = not read_json(folder / "config.json").keys().isdisjoint(_AUDIO_ENTRIES)
    return any((folder / file).is_file() for file in (_EXTRACTORS if hears else ("tokenizer_config.json",)))


def _download(name: str, needed: Sequence[str]) -> Path:
    """File by file, as transformers does. `snapshot_download` asks for a commit's files, which some mirrors lack."""
    from huggingface_hub import HfApi, hf_hub_download

    try:
        # With no network this fails, where a download would hand back the cache as it is.
        listed = [each.rfilename for each in HfApi().model_info(name, timeout=_PATIENCE_SECONDS).siblings or []]
        weights = next(filter(None, (_matching(listed, [pattern]) for pattern in needed)), [])
        if not weights or "config.json" not in listed:
            raise ValueError("it has no weights for transformers")
        _announce(name, weights)
        # The weights come last, so that a download that is cut short never looks whole.
        paths = {file: hf_hub_download(name, file) for file in [*_matching(listed, DESCRIPTIONS), *weights]}
    except Exception as error:  # the hub client has many kinds, and all mean the same here
        raise _not_fetched(name, error) from None
    return Path(paths["config.json"]).parent


def _announce(name: str, weights: Sequence[str]) -> None:
    from huggingface_hub import HfApi, try_to_load_from_cache

    if missing := [file for file in weights if not isinstance(try_to_load_from_cache(name, file), str)]:
        size = sum(getattr(each, "size", 0) for each in HfApi().list_repo_tree(name) if each.path in missing)
        log.info("Downloading %s, once: %s MB.", name, f"{size / 1e6:,.0f}")


def _matching(files: Sequence[str], patterns: Sequence[str]) -> list[str]:
    return [file for file in files if any(fnmatchcase(file, pattern) for pattern in patterns)]


def _not_fetched(name: str, problem: object) -> InputError:
    why = str(problem).partition("\n")[0]
    beside = [str(path) for path in Path(name).parent.glob("*") if path.is_dir()]
    if similar := get_close_matches(name, beside, n=1, cutoff=0.8):
        return InputError(f"There is no folder {name}, nor such a hub model ({why}). Did you mean {similar[0]}?")
    return InputError(
        f"{name} is not a folder here, and could not be fetched from the hub ({why}). Check the name. "
        "For nodes with no network, run --mode=prepare on one that has it."
    )


def _check_unconfirmed(name: str, folder: Path, needed: Sequence[str]) -> None:
    """Another program filled the cache, and the hub cannot be asked. What is there must at least agree with itself."""
    if missing := _lacks(folder, needed):
        raise InputError(
            f"The hub cache has only a part of {name}: it lacks {', '.join(missing[:3])}. The hub cannot be reached. "
            "Run --mode=prepare on a machine that has a network and this cache."
        )
    files = ", ".join(sorted(path.name for path in folder.iterdir()))
    log.warning("The hub cannot be reached to confirm that the cache has all of %s. It has: %s.", name, files)
