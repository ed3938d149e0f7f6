"""Multilingual LibriSpeech: `transcripts.txt`, beside `audio/<speaker>/<book>/`."""

import os
from collections.abc import Iterator
from pathlib import Path

from auricle.data.listings.kaldi import read_keyed_lines
from auricle.data.listings.layout import Layout, Row


class MultilingualLibriSpeech(Layout):
    @classmethod
    def listings_in(cls, folder: str, names: list[str]) -> list[str]:
        return [name for name in names if name == "transcripts.txt" and cls.claims(Path(folder, name))]

    @classmethod
    def claims(cls, path: Path) -> bool:
        if path.name != "transcripts.txt" or not path.with_name("audio").is_dir():
            return False
        with open(path, encoding="utf-8", errors="replace") as file:
            return path.with_name("audio").joinpath(file.readline(100).lstrip("\ufeff").partition("_")[0]).is_dir()

    def rows(self) -> Iterator[Row]:
        for key, (number, text) in read_keyed_lines(self.path).items():
            speaker, _, rest = key.partition("_")
            stem = os.path.join("audio", speaker, rest.partition("_")[0], key)
            suffix = ".opus" if (self.path.parent / f"{stem}.opus").exists() else ".flac"
            yield Row(f"line {number}", {"wav": stem + suffix, "wrd": text, "speaker": speaker})
