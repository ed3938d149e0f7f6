"""Recordings that lie inside a shard. Their paths say where, so reading one needs no index.

    train-000000.tar::1536+48211/a.flac    the 48,211 bytes from byte 1,536 on
    train-00000.parquet::3+17/audio/a.flac    row 17 of row group 3, in the column `audio`

The functions that take a path take that of an ordinary file too.
"""

import io
import os
import re
from functools import lru_cache
from typing import Any, BinaryIO, NamedTuple

from auricle.data.sources.row_groups import parquet_cell
from auricle.errors import AudioError
from auricle.systems import CAN_REPLACE_OPEN_FILES, read_at

_MEMBER = re.compile(r"(.*\.(?:tar|parquet))::(\d+)\+(\d+)/(.*)", re.IGNORECASE | re.DOTALL)
_READ_AT_ONCE = 2**22  # bytes; a longer recording is read only where a clip needs it
_MOST_OPEN = 32


class Member(NamedTuple):
    shard: str
    first: int
    second: int
    name: str

    @property
    def path(self) -> str:
        return f"{self.shard}::{self.first}+{self.second}/{self.name}"

    @property
    def is_in_tar(self) -> bool:
        return self.shard.lower().endswith(".tar")

    @property
    def neighbourhood(self) -> str:
        """How the paths begin of those that are cheap to read with it: a tar's, or a row group's."""
        return f"{self.shard}::" if self.is_in_tar else f"{self.shard}::{self.first}+"


@lru_cache(maxsize=16)  # each layer of a read asks
def as_member(path: str) -> Member | None:
    match = _MEMBER.fullmatch(path) if "::" in path else None
    return Member(match[1], int(match[2]), int(match[3]), match[4]) if match else None


def file_of(path: str) -> str:
    """The file on the disk that holds it."""
    member = as_member(path)
    return member.shard if member else path


def whole_path(path: str) -> str:
    """The absolute one. A name inside a shard stays as it is."""
    member = as_member(path)
    return member._replace(shard=os.path.abspath(member.shard)).path if member else os.path.abspath(path)


def size_of(path: str) -> int:
    member = as_member(path)
    if member is None:
        return os.path.getsize(path)
    return member.second if member.is_in_tar else open_bytes(path).seek(0, os.SEEK_END)


def open_bytes(path: str) -> BinaryIO:
    member = as_member(path)
    if member is None:
        return open(path, "rb")
    status = os.stat(member.shard)
    if member.is_in_tar and member.first + member.second > status.st_size:
        raise AudioError("cut off", f"its shard ends at byte {status.st_size:,}")
    if member.is_in_tar and member.second > _READ_AT_ONCE:
        return io.BufferedReader(_Window(member.shard, member.first, member.second))
    file = io.BytesIO(_content(member, (status.st_size, status.st_mtime_ns)))
    file.name = member.name  # FFmpeg takes its extension as a hint
    return file


def tail_of(path: str, start: int) -> BinaryIO:
    """Its bytes from `start` on, as a file."""
    member = as_member(path)
    if member and not member.is_in_tar:
        return io.BytesIO(open_bytes(path).read()[start:])
    return io.BufferedReader(_Window(file_of(path), start + (member.first if member else 0), size_of(path) - start))


@lru_cache(maxsize=1)  # a decoder opens it several times
def _content(member: Member, version: tuple[int, int]) -> bytes:
    if member.is_in_tar:
        return read_range(member.shard, version, member.first, member.second)
    return parquet_cell(member.shard, version, member.name.rpartition("/")[0], member.first, member.second)


def read_range(path: str, version: tuple[int, int], start: int, size: int) -> bytes:
    """From a file that stays open, where it may. `version` is its size and time, so that a new one is opened anew."""
    return read_at(_kept_open(path, version) if CAN_REPLACE_OPEN_FILES else _Shard(path), start, size)


class _Shard(io.FileIO):
    """It closes when the last user lets go of it, and does not warn of that."""

    def __del__(self) -> None:
        self.close()


@lru_cache(maxsize=_MOST_OPEN)  # each open is a question to a cluster's busiest server
def _kept_open(path: str, version: tuple[int, int]) -> io.FileIO:
    return _Shard(path)


class _Window(io.RawIOBase):
    """Some bytes of a file, as a file."""

    def __init__(self, path: str, start: int, size: int) -> None:
        self.file = _Shard(path)
        self.start = start
        self.size = size
        self.position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = max(0, offset + (0, self.position, self.size)[whence])
        return self.position

    def readinto(self, buffer: Any) -> int:
        wanted = max(0, min(len(buffer), self.size - self.position))
        content = read_at(self.file, self.start + self.position, wanted)
        buffer[: len(content)] = content
        self.position += len(content)
        return len(content)
