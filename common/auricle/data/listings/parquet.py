"""Hugging Face's parquet files, whose audio column is a struct of `bytes` and `path`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from auricle.data.listings.json_rows import json_cells
from auricle.data.listings.layout import Layout, Row
from auricle.data.listings.shards import only_labels
from auricle.data.sources.members import Member
from auricle.data.tables import column_name
from auricle.errors import InputError, import_extra
from auricle.files.nesting import parse_json


class Parquet(Layout):
    has_named_columns = True

    @classmethod
    def shards_in(cls, folder: str, names: list[str]) -> list[str]:
        return [name for name in names if cls.claims(Path(name))]

    @classmethod
    def claims(cls, path: Path) -> bool:
        return path.suffix.lower() == ".parquet"

    def rows(self) -> Iterator[Row]:
        arrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
        try:
            with parquet.ParquetFile(self.path, pre_buffer=False) as file:
                yield from self._rows(file, arrow)
        except (arrow.ArrowException, OSError) as error:
            yield Row("its end", {"wav": os.path.abspath(self.path)}, ("cut off", f"or damaged: {error}"))

    def _rows(self, file: Any, arrow: Any) -> Iterator[Row]:
        schema = file.schema_arrow
        shard = os.path.abspath(self.path)
        done = 0
        audio = self._audio_column(schema, arrow)
        classes = _class_names(schema)
        labels = [each.name for each in schema if not _holds_bytes(each.type, arrow)]
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, [*labels, f"{audio}.path"], use_threads=False)
            has_bytes = _has_bytes(file, group, audio)
            for place, values in enumerate(table.to_pylist()):
                name = (values.pop(audio, None) or {}).get("path") or ""
                member = Member(shard, group, place, f"{audio}/{os.path.basename(name) or 'clip'}")
                named = {key: _named(value, classes.get(key)) for key, value in values.items()}
                where = dict.fromkeys(["wav", *self.chosen_audio], member.path if has_bytes[place] else name)
                yield Row(f"row {done + place + 1}", only_labels(json_cells(named)) | where)
            done += len(table)

    def _audio_column(self, schema: Any, arrow: Any) -> str:
        features = _features(schema)
        found = [each.name for each in schema if arrow.types.is_struct(each.type) and _holds_bytes(each.type, arrow)]
        found = [name for name in found if features.get(name, {}).get("_type", "Audio") == "Audio"]
        chosen = [name for name in found if column_name(name) in self.chosen_audio] if self.chosen_audio else found
        if len(chosen) != 1:
            raise InputError(
                f"{self.path} needs one column of audio, with `bytes` and `path`, and it has "
                f"{', '.join(found) or 'none'}. Name one with --audio_column, or move the file out of the data folder."
            )
        return chosen[0]


def _holds_bytes(kind: Any, arrow: Any) -> bool:
    if arrow.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return arrow.types.is_binary(kind) or arrow.types.is_large_binary(kind)


def _has_bytes(file: Any, group: int, audio: str) -> list[bool]:
    """For each row. The footer mostly says so for all, which saves reading the audio."""
    facts = file.metadata.row_group(group)
    column = next(
        each for each in map(facts.column, range(facts.num_columns)) if each.path_in_schema == f"{audio}.bytes"
    )
    if column.statistics is not None and column.statistics.has_null_count and column.statistics.null_count == 0:
        return [True] * facts.num_rows
    return file.read_row_group(group, [f"{audio}.bytes"], use_threads=False).flatten().column(0).is_valid().to_pylist()


def _features(schema: Any) -> dict[str, dict]:
    description = parse_json((schema.metadata or {}).get(b"huggingface", "{}"), "A parquet file's description")
    features = description.get("info", {}).get("features", {})
    return {name: feature for name, feature in features.items() if isinstance(feature, dict)}


def _class_names(schema: Any) -> dict[str, list[str]]:
    return {name: feature["names"] for name, feature in _features(schema).items() if "names" in feature}


def _named(value: object, classes: list[str] | None) -> object:
    """A class is stored as its number, and -1 is no label."""
    if classes is None or not isinstance(value, int):
        return value
    return classes[value] if 0 <= value < len(classes) else None
