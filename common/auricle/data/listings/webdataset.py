"""WebDataset: a tar in which adjacent files with one name, up to its first dot, are a sample."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from auricle.data.listings.json_rows import json_cells
from auricle.data.listings.layout import Layout, Row
from auricle.data.listings.shards import Tar, only_labels
from auricle.data.sources.audio_file import has_audio_suffix
from auricle.data.sources.members import Member, open_bytes
from auricle.data.tables import column_name
from auricle.errors import InputError
from auricle.files.nesting import parse_json
from auricle.files.reading import MAX_LINE

OWN_CLIPS = "auricle_clips"  # in the .json that `auricle pack` writes: the cells of each clip of that recording
INDEX_SUFFIX = ".index"
_TEXT_FIELDS = ("txt", "text", "transcript", "wrd", "cls", "label", "speaker")
_MOST_JSON_BYTES = 2**26
Sample = dict[str, Member]  # by field


class WebDataset(Layout):
    has_named_columns = takes_any_tar = True

    @classmethod
    def shards_in(cls, folder: str, names: list[str]) -> list[str]:
        return [name for name in names if cls.claims(Path(name))]

    @classmethod
    def claims(cls, path: Path) -> bool:
        return path.suffix.lower() == ".tar"

    def rows(self) -> Iterator[Row]:
        if (index := read_index(self.path)) is not None:
            shard = os.path.abspath(self.path)
            for entry in index["recordings"]:
                yield from self._own_rows(Member(shard, *entry["member"]), entry["clips"], tuple(entry["measured"]))
            return
        tar = Tar(self.path)
        key = ""
        sample = Sample()
        for name, member in tar:
            stem, field = _key_and_field(name)
            if (stem != key or field in sample) and sample:
                yield from self._rows_of(key, sample)
                sample = {}
            key = stem
            sample[field] = member
        yield from tar.loss or (self._rows_of(key, sample) if sample else ())  # a cut may have taken its transcript

    def _rows_of(self, key: str, sample: Sample) -> Iterator[Row]:
        where = f"sample {key}"
        audio = self._audio_of(key, sample)
        if audio is None:
            fault = "not audio", f"its fields are {', '.join(sample)}"
            yield Row(where, {"wav": next(iter(sample.values())).path}, fault)
            return
        try:
            facts = dict(parse_json(_text_of(sample["json"], _MOST_JSON_BYTES), "it")) if "json" in sample else {}
            texts = {field: _text_of(each) for field, each in sample.items() if field.endswith(_TEXT_FIELDS)}
        except (ValueError, TypeError) as error:
            yield Row(where, {"wav": audio.path}, ("bad label", f"a text or JSON field cannot be read: {error}"))
            return
        if OWN_CLIPS in facts:
            yield from self._own_rows(audio, facts[OWN_CLIPS])
            return
        texts = {column_name(field): " ".join(text.split()) for field, text in texts.items()}
        transcript = {"wrd": texts["txt"]} if "txt" in texts else {}
        yield Row(where, only_labels(json_cells(facts)) | texts | transcript | self._audio_cells(audio))

    def _own_rows(self, audio: Member, clips: list[dict[str, str]], measured: Any = None) -> Iterator[Row]:
        return (Row(f"clip {cells['id']}", cells | self._audio_cells(audio), measured=measured) for cells in clips)

    def _audio_cells(self, audio: Member) -> dict[str, str]:
        return dict.fromkeys(["wav", *self.chosen_audio], audio.path)

    def _audio_of(self, key: str, sample: Sample) -> Member | None:
        fields = [field for field, member in sample.items() if has_audio_suffix(member.name)]
        chosen = [field for field in fields if column_name(field) in self.chosen_audio]
        if len(chosen or fields) > 1:
            raise InputError(
                f"{self.path}, sample {key}: it has several recordings, {' and '.join(fields)}. "
                f"Choose one, as with --audio_column={fields[0]}."
            )
        return sample[(chosen or fields)[0]] if fields else None


def read_index(shard: Path) -> dict[str, Any] | None:
    """What `auricle pack` wrote beside a tar, if that still has its size. It saves opening any recording."""
    try:
        index = parse_json(shard.with_suffix(INDEX_SUFFIX).read_bytes(), shard)
        return index if index["format_version"] == 1 and index["tar_bytes"] == shard.stat().st_size else None
    except (OSError, ValueError, KeyError, TypeError):
        return None  # the tar says all the same, only more slowly


def _key_and_field(name: str) -> tuple[str, str]:
    folder, slash, base = name.rpartition("/")
    stem, _, field = base.partition(".")
    return folder + slash + stem, field.lower()


def _text_of(member: Member, most: int = MAX_LINE) -> str:
    if member.second > most:
        raise ValueError(f"{member.name} has more than {most:,} bytes")
    return open_bytes(member.path).read().decode("utf-8-sig")
