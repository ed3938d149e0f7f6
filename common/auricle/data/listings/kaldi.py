"""Kaldi's data folders: `wav.scp`, with `text`, `segments` and `utt2spk` beside it."""

import re
from collections.abc import Iterator
from pathlib import Path

from auricle.data.listings.layout import CHANNEL_COLUMN, Layout, Row
from auricle.data.tables import parse_number
from auricle.errors import InputError
from auricle.files.reading import read_lines


class Kaldi(Layout):
    @classmethod
    def listings_in(cls, folder: str, names: list[str]) -> list[str]:
        return ["wav.scp"] if "wav.scp" in names else []

    @classmethod
    def claims(cls, path: Path) -> bool:
        return path.name == "wav.scp"

    def rows(self) -> Iterator[Row]:
        return _kaldi_rows(self.path.parent)

    def files(self) -> list[Path]:
        return [*super().files(), *map(self.path.with_name, ("text", "segments", "utt2spk"))]


def read_keyed_lines(path: Path) -> dict[str, tuple[int, str]]:
    """Lines of an ID and the rest, as Kaldi and LibriSpeech write them: ID to (line number, rest)."""
    rows: dict[str, tuple[int, str]] = {}
    for number, line in enumerate(read_lines(path), 1):
        key, *rest = line.strip().split(maxsplit=1) or [""]
        if key in rows:
            raise InputError(f"{path}, line {number}: duplicate ID '{key}', first at line {rows[key][0]}. Remove one.")
        if key:
            rows[key] = number, "".join(rest)
    return rows


def _kaldi_rows(folder: Path) -> Iterator[Row]:
    recordings = read_keyed_lines(folder / "wav.scp")
    for number, target in recordings.values():
        if target.endswith("|"):
            raise InputError(
                f"{folder / 'wav.scp'}, line {number}: this is a piped command, and Auricle never runs commands "
                "from data. Put the audio file's own path there: any common format is read directly."
            )
        if target == "-" or re.search(r"\.ark:\d+", target):
            raise InputError(
                f"{folder / 'wav.scp'}, line {number}: standard input and offsets into an archive are not supported. "
                "Write the recordings out with Kaldi's wav-copy, and list those files."
            )
    texts = read_keyed_lines(folder / "text") if (folder / "text").is_file() else {}
    speakers = read_keyed_lines(folder / "utt2spk") if (folder / "utt2spk").is_file() else {}
    segments = read_keyed_lines(folder / "segments") if (folder / "segments").is_file() else None
    for key, (number, rest) in (segments or recordings).items():
        cells = {"id": key, "wav": rest}
        where = f"line {number}"
        if segments:
            if len(parts := rest.split()) < 3:
                raise InputError(f"{folder / 'segments'}, {where}: the row needs an ID, a recording and two times.")
            if len(parts) > 4:
                raise InputError(
                    f"{folder / 'segments'}, {where}: only a channel may follow the times. Remove the rest."
                )
            if parts[0] not in recordings:
                raise InputError(f"{folder / 'segments'}, {where}: '{parts[0]}' is not in wav.scp. Add it there.")
            line, cells["wav"] = recordings[parts[0]]
            cells |= {"begin": parts[1], "end": "" if parse_number(parts[2]) == -1 else parts[2]}
            cells[CHANNEL_COLUMN] = "".join(parts[3:])
            where = f"line {line}; segments, {where}"
        if key in texts:
            cells["wrd"] = texts[key][1]
        if key in speakers and speakers[key][1] != key:  # Kaldi's way of saying that the speaker is unknown
            cells["speaker"] = speakers[key][1]
        yield Row(where, cells)
