"""Completing an export's model card with what its run knows."""

import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from auricle.config.keys import library_keys
from auricle.config.settings import Settings
from auricle.data.speakers import UNKNOWN
from auricle.errors import InputError
from auricle.export.hub import HUB_NAME
from auricle.files.atomic import read_json
from auricle.files.nesting import check_yaml
from auricle.files.privacy import last_names
from auricle.files.reading import read_text
from auricle.run.folder import RunFolder

Header = dict[str, Any]
_DATA_KEYS = ("data_folder", "train_csv", "valid_csv", "test_csv")
_LICENCE_KEYS = ("license", "license_name", "license_link")
_LONGEST_CARD = 2**24  # bytes
_MMS_LICENCE = {"license": "cc-by-nc-4.0"}


def command_of(settings: Settings) -> str:
    """Without what leaves the model as it is. A card may be published, so files go by their last names."""
    words = []
    written = settings.fingerprint()
    for key in (key for key in settings.options if key in settings.overridden):
        value = written[key]
        if isinstance(value, str) and os.path.exists(value):
            value = Path(os.path.abspath(value)).name
        if (key in _DATA_KEYS and value) or key not in library_keys().free or key in library_keys().rescoring:
            words.append(f"--{key}={'null' if value is None else last_names(value)}")
    is_recipes = settings.path.resolve().parent == settings.recipe_folder / "hparams"
    script = f"recipes/{settings.recipe_folder.name}/train.py"
    return shlex.join(["python", script, f"{'hparams/' * is_recipes}{settings.path.name}", *words])


def complete_card(card: Path, run: RunFolder, step: int, entries: Mapping[str, object]) -> None:
    header, text = _parts(card)
    header |= {key: value for key, value in entries.items() if value is not None}
    record = run.record()
    results = read_json(run.results)
    scores = {split: results.get(split) or {} for split in ("valid", "test") if results.get("step") == step}
    sources = {name: _header_of_source(name, run.path / kept) for name, kept in record.get("dependencies", {}).items()}

    header |= _inherited(sources) | _model_index(header, scores.get("test", {}), record["recipe"])
    sections = [text.strip(), *_about_sources(sources), "## Training", _data_table(run, header, scores)]
    if command := record.get("command"):
        sections.append("".join(f"    {line}\n" for line in command.splitlines()))
    written = yaml.safe_dump(header, allow_unicode=True, sort_keys=False)
    card.write_text(f"---\n{written}---\n\n" + "\n\n".join(sections).rstrip() + "\n", "utf-8", newline="\n")


def _parts(card: Path) -> tuple[Header, str]:
    """The header and the text. A source's card that cannot be read must not cost the export, and counts as empty."""
    with suppress(InputError, OSError, yaml.YAMLError):
        text = read_text(card, _LONGEST_CARD).lstrip()
        written, closes, rest = text.removeprefix("---").partition("\n---")
        if not text.startswith("---") or not closes:
            return {}, text
        check_yaml(written, card)
        header = yaml.safe_load(written)
        return (header, rest) if isinstance(header, dict) else ({}, text)
    return {}, ""


def _header_of_source(name: str, copy: Path) -> Header:
    header = _parts(copy / "README.md")[0]
    if name.startswith("facebook/mms") and not header.get("license"):  # a cache may lack the card
        header |= _MMS_LICENCE
    is_hub_name = re.fullmatch(HUB_NAME, name) and not os.path.exists(name) and not name.endswith("/export")
    return header | ({"base_model": name} if is_hub_name else {})


def _inherited(sources: Mapping[str, Header]) -> Header:
    """The header holds one licence, so a non-commercial one wins. The text lists them all."""
    licensed = sorted((each for each in sources.values() if each.get("license")), key=_is_non_commercial)
    inherited = {key: licensed[-1][key] for key in _LICENCE_KEYS if licensed and key in licensed[-1]}
    named = [each["base_model"] for each in sources.values() if each.get("base_model")]
    bases = [base for each in named for base in (each if isinstance(each, list) else [each])]
    return inherited | ({"base_model": bases[0] if len(bases) == 1 else bases} if bases else {})


def _is_non_commercial(header: Header) -> bool:
    return "-nc" in str(header.get("license"))


def _about_sources(sources: Mapping[str, Header]) -> list[str]:
    lines = []
    for name, header in sources.items():
        if licence := header.get("license"):
            limit = " **It allows no commercial use.**" if _is_non_commercial(header) else ""
            lines.append(f"- `{name}` is under the licence `{licence}`, which this model carries on.{limit}")
        else:
            lines.append(
                f"- `{name}` names no licence in a model card. Find out its terms before you share this model."
            )
    return ["## Sources", "\n".join(lines)] if lines else []


def _model_index(header: Header, test: Mapping[str, float], recipe: str) -> Header:
    metrics = [
        {"type": name, "value": round(test[name], 4)}
        for name in header.get("metrics", ())
        if test.get(name) is not None
    ]
    if not metrics or "pipeline_tag" not in header:
        return {}
    data = {"type": "own-data", "name": "The run's own test split", "split": "test"}
    result = {"task": {"type": header["pipeline_tag"]}, "dataset": data, "metrics": metrics}
    return {"model-index": [{"name": f"auricle-{recipe}", "results": [result]}]}


def _data_table(run: RunFolder, header: Header, scores: Mapping[str, Mapping[str, float]]) -> str:
    names = header.get("metrics", [])
    summary = read_json(run.manifests / "summary.json")
    rows = [["split", "examples", "hours", *names, "speakers"], ["---"] * (4 + len(names))]
    for split, amount in summary.get("kept", {}).items():
        values = [scores.get(split, {}).get(name) for name in names]
        cells = ["" if value is None else f"{value:.4f}" for value in values]
        speakers = summary.get("speakers", {}).get(split, UNKNOWN) if split in ("valid", "test") else ""
        rows.append([split, f"{amount['clips']:,}", f"{amount['seconds'] / 3600:.2f}", *cells, speakers])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
