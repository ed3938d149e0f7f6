"""Lhotse Shar: `cuts.N.jsonl.gz`, with each cut's audio in `recording.N.tar`."""

import re
from collections.abc import Iterator
from pathlib import Path

from auricle.data.listings.layout import Layout, Row
from auricle.data.listings.lhotse import json_entries, source_of, supervised_row
from auricle.data.listings.shards import Tar
from auricle.data.sources.audio_file import has_audio_suffix
from auricle.errors import InputError

_CUTS = re.compile(r"cuts\.(\d+)\.jsonl(\.gz)?")


class LhotseShar(Layout):
    is_asked_first = True  # before Lhotse's other cuts

    @classmethod
    def shards_in(cls, folder: str, names: list[str]) -> list[str]:
        cuts = [name for name in names if _CUTS.fullmatch(name)]
        return cuts if any(cls.claims(Path(folder, name)) for name in cuts) else []

    @classmethod
    def claims(cls, path: Path) -> bool:
        return bool(_CUTS.fullmatch(path.name)) and any(path.parent.glob("recording.*.tar"))

    def rows(self) -> Iterator[Row]:
        tar = Tar(self.path.with_name(_CUTS.sub(r"recording.\1.tar", self.path.name)))
        audio = {name.rpartition(".")[0]: member for name, member in tar if has_audio_suffix(name)}
        for number, cut in json_entries(self.path):
            where = f"line {number}"
            try:
                if member := audio.get(cut["id"]):
                    recording = cut.get("recording") or {"sources": [{}]}
                    for part in cut.get("supervisions") or [{}]:
                        _, channel, fault = source_of(recording, part.get("channel"))
                        yield supervised_row(where, member.path, 0.0, part, channel, fault)
                elif not tar.loss:
                    yield Row(where, {"wav": cut["id"]}, ("missing", f"{tar.path} has no audio for it"))
            except (KeyError, TypeError, AttributeError) as error:
                raise InputError(
                    f"{self.path}, {where}: {error} is missing or wrong. Write the shards again."
                ) from None
        yield from tar.loss
