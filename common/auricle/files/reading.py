"""Reading text files that people saved: as UTF-8, or as a byte-order mark or the `encoding` key says."""

import codecs
import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path

import webencodings

from auricle.errors import InputError
from auricle.files.nesting import PastLimit

MAX_LINE = 1_000_000  # characters
_BLOCK_BYTES = 2**16

_code_page: ContextVar[str | None] = ContextVar("code_page", default=None)

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))  # the default is too low for a long transcript


class EncodingError(InputError):
    """The file is not UTF-8, and only its owner knows what it is."""


@contextmanager
def assuming_encoding(name: str | None) -> Iterator[None]:
    """In this block, files that are not Unicode have this code page. With None they are refused."""
    try:
        "".encode(name or "utf-8")
    except (LookupError, ValueError):
        raise InputError(f"encoding={name} is unknown. Use one of Python's names, such as cp1251 or gbk.") from None
    token = _code_page.set(name)
    try:
        yield
    finally:
        _code_page.reset(token)


def read_lines(path: Path, longest: int = MAX_LINE) -> Iterator[str]:
    """The file's lines, each ending in \\n whatever it was saved with."""
    code_page = _code_page.get()
    try:
        # One table in a code page must not garble the UTF-8 files beside it.
        yield from _lines(path, code_page if code_page and not _is_unicode(path, longest) else "utf-8", longest)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def read_text(path: Path, limit: int) -> str:
    """A whole file of at most `limit` bytes."""
    check_size(path, limit)
    return "".join(read_lines(path, limit))


def check_size(path: Path, limit: int, cure: str = "Is it the right file?") -> None:
    if path.is_file() and path.stat().st_size > limit:
        raise PastLimit(f"{path} is larger than the limit of {limit:,} bytes. {cure}")


def _is_unicode(path: Path, longest: int) -> bool:
    try:
        return all(True for _ in _lines(path, "utf-8", longest))
    except EncodingError:
        return False


def _lines(path: Path, encoding: str, longest: int) -> Iterator[str]:
    number = 1
    unfinished = ""
    try:
        for text in _decoded(path, encoding):
            *lines, rest = text.split("\n")
            for line in lines:
                yield _checked(unfinished + line, path, number, longest) + "\n"
                number += 1
                unfinished = ""
            unfinished += rest
            if len(unfinished) > longest or "\0" in rest:
                _checked(unfinished, path, number, longest)
    except UnicodeDecodeError as error:
        raise _not_text(path, number + error.object.count(b"\n", 0, error.start), encoding) from None
    if unfinished:
        yield _checked(unfinished, path, number, longest)


def _decoded(path: Path, encoding: str) -> Iterator[str]:
    """Block by block, with \\n for every kind of line end."""
    unless_marked = webencodings.Encoding(encoding, codecs.lookup(encoding))
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    with open(path, "rb") as file:
        blocks, _ = webencodings.iter_decode(iter(partial(file.read, _BLOCK_BYTES), b""), unless_marked, "strict")
        yield from map(line_ends.decode, blocks)
    yield line_ends.decode("", final=True)


def _checked(line: str, path: Path, number: int, longest: int) -> str:
    if "\0" in line:
        raise _not_text(path, number, "plain")
    if len(line) > longest:
        raise InputError(f"{path}, line {number}: longer than the limit of {longest:,} characters. Split it.")
    return line.lstrip("\ufeff")  # files that were joined have one each


def _not_text(path: Path, number: int, encoding: str) -> EncodingError:
    return EncodingError(
        f'{path}, line {number} is not {encoding} text. Save the file as UTF-8 (in Excel, as "CSV UTF-8"), or name '
        "its code page with --encoding, such as cp1252, cp1250, cp1251 or gbk."
    )
