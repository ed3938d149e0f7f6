"""What the layouts of sharded data share, and when a folder is taken for one."""

import logging
import os
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from auricle.data.listings.layout import AUDIO_COLUMNS, CHANNEL_COLUMN, ID_COLUMNS, Layout, Row
from auricle.data.listings.times import is_time_column
from auricle.data.sources.audio_file import has_audio_suffix
from auricle.data.sources.members import Member
from auricle.errors import InputError

log = logging.getLogger(__name__)

UNFINISHED = ".packing/unfinished"  # `auricle pack` removes it last
_COMPRESSED = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")


def shard_listings(folders: list[tuple[str, list[str]]]) -> list[Path]:
    """None where there is loose audio too: an archive beside recordings is mostly a copy of them."""
    found = [Path(folder, name) for folder, names in folders for name in _listings(folder, names)]
    paths = (os.path.join(folder, name) for folder, names in folders for name in names)
    if loose := next(filter(has_audio_suffix, paths), None):
        if found:
            log.warning(
                "%s and any other shards are passed over, as there is loose audio too, such as %s. To read shards, "
                "give a data_folder that holds only those.",
                found[0],
                loose,
            )
        return []
    for folder, names in folders:
        if os.path.exists(os.path.join(folder, UNFINISHED)):
            raise InputError(f"{folder} is only partly packed. Run the same `auricle pack` again to finish it.")
        if packed := [name for name in names if name.lower().endswith(_COMPRESSED)]:
            log.warning(
                "%s/%s is passed over: only plain tars can be read by offset. Decompress it.", folder, packed[0]
            )
    return found


def _listings(folder: str, names: list[str]) -> list[str]:
    """A listing that describes tars speaks for all in its folder."""
    kinds = sorted(Layout.known, key=lambda kind: kind.takes_any_tar)
    return next(filter(None, (kind.shards_in(folder, names) for kind in kinds)), [])


def only_labels(cells: Mapping[str, str]) -> dict[str, str]:
    """A shard's audio is cut already. Any path, times, channel and ID beside it are those of where it came from."""
    dropped = (*AUDIO_COLUMNS, *ID_COLUMNS, CHANNEL_COLUMN, "channel", "channel_selector")
    return {name: cell for name, cell in cells.items() if name not in dropped and not is_time_column(name)}


class Entry(NamedTuple):
    name: str  # the whole, within the tar
    member: Member


class Tar:
    """The files in a tar, from its headers alone. Once they are through, `loss` says whether it ended too soon."""

    def __init__(self, path: Path) -> None:
        self.path = os.path.abspath(path)
        self.loss: list[Row] = []

    def __iter__(self) -> Iterator[Entry]:
        try:
            yield from self._entries()
        except FileNotFoundError:
            self._lose("missing", "the shard is not there")
        except (tarfile.TarError, OSError) as error:
            self._lose("cut off", f"or damaged, or no plain tar ({error}); any later clips in this shard are lost")

    def _entries(self) -> Iterator[Entry]:
        with open(self.path, "rb") as file, tarfile.open(fileobj=file, mode="r:") as tar:
            size = os.fstat(file.fileno()).st_size
            links = 0
            while info := tar.next():
                if info.offset_data + info.size > size:
                    raise tarfile.ReadError(f"it ends inside {info.name}")
                name = os.path.basename(info.name)
                if info.isreg() and not info.issparse() and not name.startswith("."):
                    yield Entry(info.name, Member(self.path, info.offset_data, info.size, name))
                links += (info.islnk() or info.issym() or info.issparse()) and has_audio_suffix(name)
            file.seek(tar.offset)
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # tarfile takes a bad header for the end
                raise tarfile.ReadError(f"it breaks off at byte {tar.offset:,}")
        if links:
            log.warning("%s: %d recordings are links or sparse files, and are left out.", self.path, links)

    def _lose(self, reason: str, detail: str) -> None:
        self.loss = [Row("its end", {"wav": self.path}, (reason, detail))]
