"""NeMo's tarred data sets: `audio_N.tar`, and one manifest whose rows name their shard."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from auricle.data.listings.json_rows import JsonRows
from auricle.data.listings.layout import Layout, Row
from auricle.data.listings.shards import Tar
from auricle.errors import InputError

_MANIFEST = "tarred_audio_manifest.json"
_SEGMENT_MARK = re.compile(r"-sub\d+(?=(\.\w+)?$)")  # another segment of the same member


class NemoTars(Layout):
    has_named_columns = True

    @classmethod
    def shards_in(cls, folder: str, names: list[str]) -> list[str]:
        return [_MANIFEST] if _MANIFEST in names else []

    @classmethod
    def claims(cls, path: Path) -> bool:
        return path.name == _MANIFEST

    def rows(self) -> Iterator[Row]:
        losses: dict[str, list[Row]] = {}

        @lru_cache(maxsize=8)  # a shard's rows lie together
        def members_of(shard: str) -> dict[str, str]:
            tar = Tar(self.path.with_name(f"audio_{shard}.tar"))
            members = {name: member.path for name, member in tar}
            losses[shard] = tar.loss
            return members

        for where, cells, fault, _ in JsonRows(self.path).rows():
            shard = cells.get("shard_id", "")
            name = cells.get("audio_filepath", "")
            if not (shard.isdecimal() and name):
                raise InputError(f"{self.path}, {where}: it needs a shard_id and an audio_filepath. Mend it.")
            members = members_of(shard)
            if path := members.get(name) or members.get(_SEGMENT_MARK.sub("", name)):
                yield Row(where, cells | {"audio_filepath": path}, fault)
            elif not losses[shard]:
                yield Row(where, cells, ("missing", f"audio_{shard}.tar does not hold it"))
        yield from (row for loss in losses.values() for row in loss)
