"""Lhotse's manifests: cuts, or supervisions with their recordings in a file beside them."""

import gzip
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from auricle.data.listings.layout import CHANNEL_COLUMN, Fault, Layout, Row
from auricle.errors import InputError
from auricle.files.nesting import parse_json
from auricle.files.reading import read_lines

_NAME = re.compile(r".*(cuts|supervisions|recordings).*\.jsonl(\.gz)?")


class Lhotse(Layout):
    @classmethod
    def listings_in(cls, folder: str, names: list[str]) -> list[str]:
        """They describe the same audio, so the first kind that is there is taken."""
        own = [name for name in names if _NAME.fullmatch(name) and cls.claims(Path(folder, name))]
        kinds = ([name for name in own if kind in name] for kind in ("cuts", "supervisions", "recordings"))
        return next(filter(None, kinds), [])

    @classmethod
    def claims(cls, path: Path) -> bool:
        if not path.name.endswith((".jsonl", ".jsonl.gz")):
            return False
        try:
            _, first = next(json_entries(path), (0, {}))
        except InputError:
            return path.suffix == ".gz"  # so that reading it says what is wrong
        return path.suffix == ".gz" or bool({"supervisions", "recording_id", "sources"} & first.keys())

    def files(self) -> list[Path]:
        return [self.path, self._recordings_file]

    @property
    def _recordings_file(self) -> Path:
        return self.path.with_name(self.path.name.replace("supervisions", "recordings"))

    def rows(self) -> Iterator[Row]:
        recordings: dict[str, Any] = {}
        for number, entry in json_entries(self.path):
            try:
                if "recording_id" in entry and not recordings:
                    recordings = {each["id"]: each for _, each in json_entries(self._recordings_file)}
                yield from _rows(f"line {number}", entry, recordings)
            except (KeyError, TypeError, IndexError) as error:
                raise InputError(
                    f"{self.path}, line {number}: {error} is missing or wrong. Give Lhotse's cuts, or its supervisions "
                    "with the recordings beside them. Unpack any other kind of .gz table."
                ) from None


def _rows(where: str, entry: dict[str, Any], recordings: dict[str, Any]) -> Iterator[Row]:
    if "sources" in entry:
        recording = entry
        offset = 0.0
        parts = [{"id": entry["id"]}]
    elif "recording_id" in entry:
        recording = recordings[entry["recording_id"]]
        offset = 0.0
        parts = [entry]
    elif "tracks" in entry:
        yield Row(where, {"wav": entry["id"]}, ("not a file", "a mixed or padded cut has no file of its own"))
        return
    else:
        recording = entry["recording"]
        offset = entry["start"]
        parts = entry.get("supervisions") or [{"id": entry["id"], "duration": entry["duration"]}]
    for part in parts:
        source, channel, fault = source_of(recording, part.get("channel", entry.get("channel")))
        if source["type"] != "file" or recording.get("transforms"):
            fault = "not a file", "it is made by a command, a transform or a download"
        yield supervised_row(where, source["source"], offset, part, channel, fault)


def source_of(recording: dict[str, Any], wanted: int | list[int] | None) -> tuple[dict[str, Any], str, Fault | None]:
    """The file with the wanted channels, and their place in it: nothing, if they are all of its channels."""
    sources = recording["sources"]
    channels = (
        [wanted] if isinstance(wanted, int) else wanted or [c for each in sources for c in each.get("channels", ())]
    )
    for source in sources:
        own = source.get("channels", channels)
        if sorted(own) == sorted(channels):
            return source, "", None
        if len(channels) == 1 and channels[0] in own:
            return source, str(own.index(channels[0])), None
    return sources[0], "", ("no such channel", f"`channel` is {channels}: name one channel, or all those of one file")


def supervised_row(
    where: str, wav: str, offset: float, part: dict[str, Any], channel: str, fault: Fault | None = None
) -> Row:
    cells = {"wav": wav, "wrd": part.get("text"), "speaker": part.get("speaker"), CHANNEL_COLUMN: channel}
    cells |= {"start_time": offset + part.get("start", 0), "duration": part.get("duration")}
    return Row(where, {name: "" if cell is None else str(cell) for name, cell in cells.items()}, fault)


def json_entries(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    number = 0
    try:
        for number, line in enumerate(_unpacked(path) if path.suffix == ".gz" else read_lines(path), 1):
            if line.strip():
                yield number, dict(parse_json(line, "it"))
    except (OSError, EOFError, ValueError, TypeError) as error:
        raise InputError(f"{path}, line {number}: it cannot be read as JSON lines ({error}). Write it again.") from None


def _unpacked(path: Path) -> Iterator[str]:
    with gzip.open(path, "rt", encoding="utf-8-sig") as lines:
        yield from lines
