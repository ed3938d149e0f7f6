"""The known texts of recordings: finding each one's, and reading it from a plain or a timed file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import auricle
from auricle.data import find_files
from auricle.data.annotations import is_timed_file, read_document, unchecked_in
from auricle.files import Outputs, read_text

_MOST_TEXT_BYTES = 5_000_000
_SUFFIXES = (".txt", ".lab", ".srt", ".vtt", ".eaf", ".TextGrid")


class Reading(NamedTuple):
    recording: str
    name: str  # within its folder
    text: Path | None


def find_readings(audio: str, text: Path | None) -> list[Reading]:
    """`text` is one recording's file, or a folder laid out like that of the recordings. With None they lie together."""
    recordings = find_files([audio])
    if text is None or text.is_dir():
        return [Reading(path, name, _text_for(text / name if text else Path(path))) for path, name in recordings]
    if os.path.isdir(audio):
        raise auricle.InputError(f"{audio} is a folder, and {text} one text. Give a folder of texts, or none.")
    return [Reading(*recordings[0], text)]


def _text_for(recording: Path) -> Path | None:
    stems = (recording.stem, recording.name)
    names = (
        stem + spelt for stem in stems for suffix in _SUFFIXES for spelt in (suffix, suffix.lower(), suffix.upper())
    )
    return next(filter(Path.is_file, map(recording.with_name, names)), None)


def read_known_text(reading: Reading, tiers: Sequence[str]) -> str:
    """Of a timed file, only its annotations' words. An alignment counts as checked, so no draft may become one."""
    if (path := reading.text) is None:
        raise auricle.InputError(f"{reading.name} has no text. Call it {Path(reading.name).stem}.txt.")
    if not is_timed_file(path):
        if Outputs(path.parent).holds_own(path.name):
            raise auricle.InputError(f"{path} is still as Auricle wrote it. Correct it first.")
        return read_text(path, _MOST_TEXT_BYTES)
    document = read_document(path)
    annotations = []
    for tier in document.choose(tiers):
        if unchecked := unchecked_in(tier, document) or {}:
            auricle.log.warning("%s: %d annotations are left out, as they are unchecked drafts.", path, len(unchecked))
        annotations += [each for each in tier.annotations if each.text and each not in unchecked]
    return "\n".join(each.text for each in sorted(annotations))
