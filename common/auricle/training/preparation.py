"""Running a recipe's `prepare` only when its inputs changed, and saying how the data then differs."""

import csv
import hashlib
import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from auricle.data.clip import SPLITS, Clip
from auricle.data.manifest import data_root, given_tables, write_manifests
from auricle.data.walk import walk
from auricle.errors import InputError
from auricle.files import read_json, sha256, staged_folder, write_json
from auricle.reporting.summaries import describe_data

log = logging.getLogger(__name__)

Prepare = Callable[[Mapping[str, Any]], Iterable[Clip]]
_LOCATIONS = {"mode", "data_folder", "output_folder", *(f"{split}_csv" for split in SPLITS)}


class _Watched(Mapping[str, Any]):
    """Settings that note which of them were read: only those can make the manifests stale."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values, self.read = values, dict[str, Any]()

    def __getitem__(self, key: str) -> Any:
        if key not in _LOCATIONS:
            self.read[key] = self._values[key]
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


class _KeepStored(Exception):
    pass


class Preparation:
    """The manifests in `folder`, and whether they still describe the data that `values` name."""

    def __init__(self, prepare: Prepare, values: Mapping[str, Any], folder: Path) -> None:
        self.prepare, self.values, self.folder = prepare, values, folder
        self.root = data_root(values)
        self.summary = read_json(folder / "summary.json")
        skip_listing = self.summary and not values["recheck_data"]
        self.inputs = {
            "files": self.summary["inputs"]["files"] if skip_listing else self._list_files(),
            "tables": {split: _digest(table) for split, table in given_tables(values).items()},
        }

    def is_current(self) -> bool:
        complete = bool(self.summary) and self._has_work(self.summary)
        # An evaluation holds nothing out, so its manifests are not those that training needs.
        complete &= self.summary.get("for_training", True) or self.values["mode"] == "evaluate"
        return complete and self.summary["inputs"] == self.inputs and not self.changed_settings()

    def changed_settings(self) -> list[str]:
        changed = [key for key, value in self.summary.get("settings", {}).items() if self.values.get(key) != value]
        return [key for key in changed if key != "verify_audio" or self.values[key]]

    def refresh(self, consent: Callable[[list[str]], None] | None = None) -> None:
        """Prepare again if need be. For a run that has begun, `consent` is given any changes, and may refuse."""
        if not self.is_current():
            watched = _Watched(self.values)
            try:
                with staged_folder(self.folder) as staging:
                    summary = write_manifests(self.prepare(watched), staging, self.root)
                    summary |= {"inputs": self.inputs, "settings": watched.read}
                    summary["for_training"] = self.values["mode"] != "evaluate"
                    if self.summary and consent is not None:
                        self._compare(staging, consent)
                    write_json(staging / "summary.json", summary)
                self.summary = summary
            except _KeepStored:
                self.summary |= {"inputs": self.inputs, "settings": watched.read}
                write_json(self.folder / "summary.json", self.summary)
        log.info(describe_data(self.summary, self.folder))
        if not self._has_work(self.summary):
            raise InputError(self._why_empty())

    def _has_work(self, summary: dict[str, Any]) -> bool:
        splits = ("valid", "test") if self.values["mode"] == "evaluate" else ("train",)
        return any(summary["kept"][split]["clips"] for split in splits)

    def _compare(self, staging: Path, consent: Callable[[list[str]], None]) -> None:
        """Clips that are gone or damaged change nothing: the plan stays, and they add nothing to it."""
        # A lost recording can move another into a held-out split, where it may be cut differently.
        sides = _sides(self.folder)
        resplit = {wav for wav, split in _sides(staging).items() if sides.get(wav, split) != split}
        before, now = _rows(self.folder, resplit), _rows(staging, resplit)
        added, lost = now.keys() - before.keys(), before.keys() - now.keys()
        altered = {name for name in now.keys() & before.keys() if now[name] != before[name]}
        changes = [_listed(verb, names) for verb, names in (("new", added), ("changed", altered)) if names]
        if changes or self.summary["inputs"]["tables"] != self.inputs["tables"]:
            changes += [_listed("gone", lost)] if lost else []
        if self.summary["inputs"]["tables"] != self.inputs["tables"] and not changes:
            moved = [
                split for split in SPLITS if sha256(staging / f"{split}.csv") != sha256(self.folder / f"{split}.csv")
            ]
            changes = [f"data: the rows of {', '.join(moved)} are in another order or split"] if moved else []
        if resplit and not lost and not changes:
            changes = [f"data: {len(resplit)} recordings are in another split"]
        if changes:
            consent(changes)
        elif not set(self.changed_settings()) - {"verify_audio"}:
            if lost:
                log.warning(
                    "%s. The plan stays as it was, and they add nothing to it.", _listed("gone or unreadable", lost)
                )
            raise _KeepStored

    def _why_empty(self) -> str:
        purpose = "evaluate" if self.values["mode"] == "evaluate" else "train"
        rejected = sorted(self.summary["rejected"].items(), key=lambda item: -item[1]["clips"])
        causes = [f"{entry['clips']} {reason} ({entry['example']})" for reason, entry in rejected]
        if others := [split for split, entry in self.summary["kept"].items() if entry["clips"]]:
            causes.append(f"all usable clips are in {' and '.join(others)}, which --use_split_folders=False ignores")
        if not causes:
            return f"There is nothing to {purpose} on: no audio was found in {self.root}. Check data_folder."
        listed = "; ".join(causes)
        return f"There is nothing left to {purpose} on in {self.root}: {listed}. See {self.folder}/rejected.csv."

    def _list_files(self) -> str:
        digest = hashlib.sha256()
        for folder, names in walk(self.root) if self.values["data_folder"] else ():
            for name in names:
                path = os.path.join(folder, name)
                status = os.stat(path) if os.path.exists(path) else None
                digest.update(ascii((path[len(self.root) :], status and (status.st_size, status.st_mtime_ns))).encode())
        return digest.hexdigest()


def _digest(table: Path) -> str:
    table = table / "wav.scp" if table.is_dir() else table
    companions = [table.with_name("text"), table.with_name("segments")] if table.name == "wav.scp" else []
    return "".join(
        sha256(path)[:32] for path in (table, table.with_suffix(".wrd"), *companions) if os.path.isfile(path)
    )


def _manifest_rows(folder: Path) -> Iterator[tuple[str, list[str]]]:
    for split in SPLITS:
        with open(folder / f"{split}.csv", encoding="utf-8", newline="") as file:
            yield from ((split, row) for row in itertools.islice(csv.reader(file), 1, None))


def _sides(folder: Path) -> dict[str, str]:
    return {row[2]: split for split, row in _manifest_rows(folder)}


def _rows(folder: Path, except_recordings: set[str]) -> dict[str, int]:
    """Each clip's ID and a hash of the rest. Folders are left out, as an absolute path changes when data moves."""
    rows: dict[str, int] = {}
    for _, (name, duration, wav, *rest) in _manifest_rows(folder):
        if wav not in except_recordings:
            rows[name] = rows.get(name, 0) + hash((duration, os.path.basename(wav), *filter(None, rest)))
    return rows


def _listed(verb: str, names: Iterable[str]) -> str:
    ordered = sorted(names)
    return f"data: {len(ordered)} clips are {verb} ({', '.join(ordered[:3])}{', ...' if len(ordered) > 3 else ''})"
