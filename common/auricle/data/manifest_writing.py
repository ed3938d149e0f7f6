"""Writing a run's manifests, and `rejected.csv`."""

import csv
import io
import itertools
import logging
import random
from array import array
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

from auricle.data.clip import SPLITS, Clip, Rejection
from auricle.data.listings.layout import CHANNEL_COLUMN
from auricle.data.manifest import COLUMNS, open_manifest, portable_path, relative_name
from auricle.files.spreadsheet import to_cell, to_manifest_cell

log = logging.getLogger(__name__)

REPAIRED = "repaired.csv"
_REJECTED_COLUMNS = ("wav", "reason", "duration", "source")
_SAMPLES = 3
Sample = tuple[str, int, int | None, float, str]  # wav, start, stop, duration and detail


class Amount(TypedDict):
    clips: int  # rows
    seconds: float  # audio that several rows name counts once
    repeats: NotRequired[int]  # rows that name the audio of an earlier one, as with several questions about a clip
    example: NotRequired[str]
    samples: NotRequired[list[Sample]]  # to listen to


class Counts(TypedDict):
    kept: dict[str, Amount]  # by split
    rejected: dict[str, Amount]  # by reason
    repaired: NotRequired[dict[str, Amount]]  # of those that are kept, by what was wrong


def write_manifests(clips: Iterable[Clip], folder: Path, root: str) -> Counts:
    """Write the splits and `rejected.csv`, and return how much went where."""
    counts = Counts(kept={split: Amount(clips=0, seconds=0) for split in SPLITS}, rejected={})
    labels: dict[str, None] = {}
    repaired: dict[tuple[str, str], None] = {}
    tally = _Tally()
    with ExitStack() as stack:

        @cache
        def body(split: str) -> Any:
            return csv.writer(stack.enter_context(open_manifest(folder / f"{split}.rows", "w")))

        for split in SPLITS:
            body(split)
        rejected = csv.writer(stack.enter_context(open_manifest(folder / "rejected.csv", "w")))
        rejected.writerow(_REJECTED_COLUMNS)
        for clip in clips:
            if clip.reason:
                rejected.writerow(_rejected_row(Rejection.of(clip, clip.reason, clip.detail), root))
                example = f"{clip.source or relative_name(clip.path, root)}: {clip.detail}"
                amount = counts["rejected"].setdefault(clip.reason, Amount(clips=0, seconds=0, example=example))
            else:
                cells = clip.labels | ({} if clip.channel is None else {CHANNEL_COLUMN: str(clip.channel)})
                labels.update(dict.fromkeys(cells))
                row = (clip.id, f"{clip.duration:.6f}", portable_path(clip.path, root), clip.start, clip.stop)
                body(clip.split).writerow((*row, *(cells.get(name, "") for name in labels)))
                amount = counts["kept"].setdefault(clip.split, Amount(clips=0, seconds=0))
                for note in clip.repairs.notes:
                    repaired[portable_path(clip.path, root), note] = None
                    kind = counts.setdefault("repaired", {}).setdefault(
                        note.partition(":")[0], Amount(clips=0, seconds=0)
                    )
                    tally.add(kind, clip, root)
            tally.add(amount, clip, root)
    tally.take_off_repeats()
    if repaired:
        with open_manifest(folder / REPAIRED, "w") as file:
            csv.writer(file).writerows([("wav", "note"), *((to_cell(wav), note) for wav, note in repaired)])
    for split in counts["kept"]:  # the header is known only now: the first clips may have had no labels
        _add_header(folder / f"{split}.rows", [*COLUMNS, *labels])
    return counts


class _Tally:
    """Adds clips to amounts. Finding the repeats takes 16 bytes a row."""

    def __init__(self) -> None:
        self.rng = random.Random(0)
        self.rows: dict[int, tuple[Amount, array[int], array[float]]] = {}  # by amount: its audio's hashes and seconds

    def add(self, amount: Amount, clip: Clip, root: str) -> None:
        amount["clips"] += 1
        amount["seconds"] += clip.duration
        self._sample(amount, clip, root)
        if clip.duration:
            if id(amount) not in self.rows:
                self.rows[id(amount)] = amount, array("q"), array("d")
            _, hashes, seconds = self.rows[id(amount)]
            hashes.append(hash((clip.path, clip.channel, clip.start, clip.stop)))
            seconds.append(clip.duration)

    def take_off_repeats(self) -> None:
        for amount, hashes, seconds in self.rows.values():
            _, firsts = np.unique(hashes, return_index=True)
            if len(firsts) < len(hashes):
                amount["repeats"] = len(hashes) - len(firsts)
                amount["seconds"] = float(np.asarray(seconds)[np.sort(firsts)].sum())

    def _sample(self, amount: Amount, clip: Clip, root: str) -> None:
        """Samples are drawn by length, so that they are typical of the hours and not of the slivers."""
        samples = amount.setdefault("samples", [])
        if len(samples) < _SAMPLES or self.rng.random() * amount["seconds"] < _SAMPLES * clip.duration:
            place = self.rng.randrange(_SAMPLES) if len(samples) == _SAMPLES else len(samples)
            samples[place : place + 1] = [
                (portable_path(clip.path, root), clip.start, clip.stop, clip.duration, clip.detail)
            ]


def _add_header(body: Path, header: list[str]) -> None:
    with open_manifest(body) as rows, open_manifest(body.with_suffix(".csv"), "w") as file:
        writer = csv.writer(file)
        for row in itertools.chain([header], csv.reader(rows)):
            writer.writerow([*map(to_manifest_cell, row), *[""] * (len(header) - len(row))])
    body.unlink()


def with_rejections(listed: str, rejections: Iterable[Rejection], root: str) -> str:
    """The text of a `rejected.csv`, with those of the faults that it does not have yet."""
    known = {tuple(row[:2]) for row in csv.reader(io.StringIO(listed, newline=""))}
    rows = {(row := _rejected_row(rejection, root))[:2]: row for rejection in rejections}
    more = io.StringIO()
    csv.writer(more).writerows([] if listed else [_REJECTED_COLUMNS])
    csv.writer(more).writerows(row for key, row in rows.items() if key not in known)
    return listed + more.getvalue()


def _rejected_row(rejection: Rejection, root: str) -> tuple[str, ...]:
    duration = f"{rejection.duration:.6f}" if rejection.duration else ""
    cells = portable_path(rejection.path, root), f"{rejection.reason}: {rejection.detail}", duration, rejection.source
    return tuple(map(to_cell, cells))


def describe_data(counts: Counts, folder: Path) -> str:
    kept = counts["kept"]
    rejected = counts["rejected"]
    is_audio = any(amount["seconds"] for amount in kept.values())

    def row(name: str, *amounts: Amount) -> str:
        rows = sum(each["clips"] for each in amounts)
        seconds = sum(each["seconds"] for each in amounts)
        clips = rows - sum(each.get("repeats", 0) for each in amounts)
        size = f"clips{seconds / 3600:>12.3f} hours" if is_audio else "examples"
        return f"  {name:<18}{clips:>10,} {size}" + (f", in {rows:,} rows" if rows > clips else "")

    lines = ["Data kept and left out:", *(row(split, amount) for split, amount in kept.items())]
    lines.append(row("left out", *rejected.values()) + (f", listed in {folder / 'rejected.csv'}" if rejected else ""))
    lines += [row(f"  {reason}", amount) for reason, amount in rejected.items()]
    if repaired := counts.get("repaired"):
        lines.append(f"Kept with a repair, as {folder / REPAIRED} explains:")
        lines += [row(kind, amount) for kind, amount in repaired.items()]
    return "\n".join(lines)
