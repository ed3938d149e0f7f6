"""NIST's RTTM: who speaks when. A turn is an annotation whose text is its speaker."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from auricle.data.annotations.tiers import Annotation, Document, Tier
from auricle.data.tables import parse_number
from auricle.errors import InputError
from auricle.files import read_lines


def read_turns(path: Path) -> dict[str, list[Annotation]]:
    """The turns in an RTTM file, by the name of their recording. Its other kinds of line are not read."""
    turns = defaultdict(list)
    for number, line in enumerate(read_lines(path), 1):
        cells = line.split()
        if cells[:1] != ["SPEAKER"]:
            continue
        start, length = map(parse_number, cells[3:5]) if len(cells) >= 8 else (None, None)
        if start is None or length is None or length < 0:
            raise InputError(f"{path}, line {number}: write it as SPEAKER FILE 1 START SECONDS <NA> <NA> NAME.")
        turns[cells[1]].append(Annotation(start, round(start + length, 6), cells[7]))
    return {name: sorted(own) for name, own in turns.items()}


def turns_of(recording: str, turns: dict[str, list[Annotation]]) -> list[Annotation] | None:
    """Those of one recording, which the file may name with or without its extension."""
    path = Path(recording)
    return next((turns[name] for name in map(one_field, (path.name, path.stem)) if name in turns), None)


def read_rttm(path: Path) -> Document:
    turns = read_turns(path)
    if len(turns) > 1:
        raise InputError(f"{path} has the turns of {len(turns)} recordings. Give each a file of its own.")
    tiers = [Tier("", own) for own in turns.values()]
    return Document(path, tiers, has_named_tiers=False)


def rttm_text(recording: str, turns: Iterable[Annotation]) -> str:
    """A recording's turns as an RTTM file."""
    name = one_field(Path(recording).stem)
    return "".join(
        f"SPEAKER {name} 1 {start:.3f} {end - start:.3f} <NA> <NA> {one_field(speaker)} <NA> <NA>\n"
        for start, end, speaker in turns
    )


def one_field(name: str) -> str:
    """Spaces part RTTM's fields."""
    return "_".join(name.split())
