"""Reading text files that people saved: any kind of Unicode, or one code page."""

import codecs
import csv
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path

import charset_normalizer

from auricle.errors import InputError

MAX_LINE = 1_000_000  # characters
_UNICODE = ("utf_32", "utf_16", "utf_8")
_UNMARKED_UTF_16 = ("utf_16_le", "utf_16_be")
_OTHER_SCRIPT = re.compile("[\xb0-\xff]{5,}")  # how Cyrillic, Greek or Chinese look in Windows-1252
_code_page: ContextVar[str | None] = ContextVar("code_page", default=None)

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))  # the default is too low for a long transcript


class CodePageError(InputError):
    """The file is text, in a code page that only its owner knows."""


@contextmanager
def assuming_encoding(name: str | None) -> Iterator[None]:
    """In this block, files that are not Unicode have this code page. With None it is Windows-1252."""
    try:
        "".encode(name or "cp1252")
    except (LookupError, ValueError):
        raise InputError(f"encoding={name} is unknown. Use one of Python's names, such as cp1251 or gbk.") from None
    token = _code_page.set(name and codecs.lookup(name).name)
    try:
        yield
    finally:
        _code_page.reset(token)


def read_lines(path: Path, longest: int = MAX_LINE) -> Iterator[str]:
    """The file's lines, each ending in \\n whatever it was saved with."""
    try:
        status = os.stat(path)
        encoding = _encoding(os.path.abspath(path), _code_page.get(), status.st_size, status.st_mtime_ns)
        with open(path, encoding=encoding) as file:
            for number, line in enumerate(iter(lambda: file.readline(longest + 1), ""), 1):
                if len(line) > longest:
                    raise InputError(
                        f"{path}, line {number}: longer than the limit of {longest:,} characters. Split it."
                    )
                if encoding == "cp1252" and not _code_page.get() and _is_garbled(line):
                    raise InputError(f"{path}, line {number} is UTF-8, and other lines are not. Save all as UTF-8.")
                if encoding == "cp1252" and not _code_page.get() and (run := _OTHER_SCRIPT.search(line)):
                    raise CodePageError(
                        f"{path}, line {number} is not Unicode, and '{run[0][:20]}' is no western text. Name its code "
                        "page with --encoding, such as cp1251, cp1253 or gbk, or save it as UTF-8."
                    )
                yield line.lstrip("\ufeff")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def read_text(path: Path, limit: int) -> str:
    """A whole file of at most `limit` bytes."""
    if path.is_file() and path.stat().st_size > limit:
        raise InputError(f"{path} is larger than the limit of {limit:,} bytes. Is it the right file?")
    return "".join(read_lines(path, limit))


@lru_cache(maxsize=64)
def _encoding(path: str, code_page: str | None, *version: int) -> str:
    """The first that decodes the file. The library's own ranking takes short accented UTF-8 for UTF-16."""
    preferred = [*_UNICODE, charset_normalizer.utils.iana_name(code_page or "cp1252", strict=False)]

    def rank(match: charset_normalizer.CharsetMatch) -> int:
        return min(preferred.index(name) if name in preferred else 99 for name in match.could_be_from_charset)

    matches = charset_normalizer.from_path(
        path, cp_isolation=[*preferred, *_UNMARKED_UTF_16], threshold=math.inf, preemptive_behaviour=False
    )
    for match in sorted(matches, key=rank):
        if "\0" not in str(match) and (match.encoding not in _UNMARKED_UTF_16 or b"\0" in match.raw):
            return match.encoding
    raise InputError(f"{path} is not readable text. Save it as UTF-8, or name its code page with --encoding.")


def _is_garbled(line: str) -> bool:
    """One stray byte makes a UTF-8 file pass for Windows-1252, with every other accent spoilt."""
    return not line.isascii() and "\ufffd" not in line.encode("cp1252").decode(errors="replace")
