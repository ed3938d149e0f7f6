"""How a fresh scan differs from the manifests that a run has trained on."""

import csv
import os
from collections.abc import Collection
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from auricle.data.clip import SPLITS, UNLABELLED
from auricle.data.manifest import manifest_rows, open_manifest
from auricle.data.manifest_index import digest_of
from auricle.data.manifest_writing import REPAIRED
from auricle.data.sources.decoders import Repair
from auricle.run.fingerprints import RECORDINGS, replaced_recordings

MANIFESTS = tuple(f"{split}.csv" for split in (*SPLITS, UNLABELLED))


class DataChanges(NamedTuple):
    need_consent: list[str]
    lost: set[str]  # clips that are gone or damaged. They change nothing: the plan stays, and they add nothing to it.
    are_replaced: bool  # some recordings hold other audio now


def manifest_digests(folder: Path) -> dict[str, str]:
    return {name: digest_of(folder / name) for name in (*MANIFESTS, RECORDINGS) if (folder / name).exists()}


def compare_data(stored: Path, fresh: Path, tables_changed: bool) -> DataChanges:
    # A lost recording can move another into a held-out split, where it may be cut differently.
    sides = _sides(stored)
    resplit = {wav for wav, split in _sides(fresh).items() if sides.get(wav, split) != split}
    damaged = _cut_off(fresh) - _cut_off(stored)  # they count as lost, though a new run would use what is left
    before = _rows(stored, resplit - damaged)
    now = _rows(fresh, resplit | damaged)
    added = now.keys() - before.keys()
    lost = before.keys() - now.keys()
    altered = {name for name in now.keys() & before.keys() if now[name] != before[name]}

    changes = [listed(f"clips are {verb}", names) for verb, names in (("new", added), ("changed", altered)) if names]
    replaced = (
        replaced_recordings(stored, fresh) - damaged - _cut_shards(fresh) if (stored / RECORDINGS).exists() else set()
    )
    if replaced:
        changes.append(listed("recordings were replaced", {wav.removeprefix("$data_root/") for wav in replaced}))
    if lost and (changes or tables_changed):
        changes.append(listed("clips are gone", lost))
    if (
        tables_changed
        and not changes
        and any(a != b for a, b in zip_longest(manifest_rows(stored), manifest_rows(fresh)))
    ):
        changes.append("data: the rows are in another order or split")
    if resplit and not lost and not changes:
        changes.append(f"data: {len(resplit)} recordings are in another split")
    return DataChanges(changes, lost, bool(replaced))


def listed(what: str, names: Collection[str]) -> str:
    ordered = sorted(names)
    return f"data: {len(ordered)} {what} ({', '.join(ordered[:3])}{', ...' if len(ordered) > 3 else ''})"


def _cut_off(folder: Path) -> set[str]:
    if not (folder / REPAIRED).exists():
        return set()
    with open_manifest(folder / REPAIRED) as file:
        return {row[0] for row in csv.reader(file) if row[1:] == Repair.CUT_OFF.notes}


def _cut_shards(folder: Path) -> set[str]:
    """What is left of them is as it was."""
    with open_manifest(folder / "rejected.csv") as file:
        return {row[0] for row in csv.reader(file) if row[0].lower().endswith(".tar") and row[1].startswith("cut off")}


def _sides(folder: Path) -> dict[str, str]:
    return {row[2]: split for split, row in manifest_rows(folder)}


def _rows(folder: Path, except_recordings: set[str]) -> dict[str, int]:
    """Each clip's ID and a hash of the rest. Folders are left out, as an absolute path changes when data moves."""
    rows: dict[str, int] = {}
    for _, (name, duration, wav, *rest) in manifest_rows(folder):
        if wav not in except_recordings:
            rows[name] = rows.get(name, 0) + hash((duration, os.path.basename(wav), *filter(None, rest)))
    return rows
