"""Praat's TextGrid files: long, short, chronological and binary.

Praat reads a text file as a row of values: numbers, quoted texts and <flags>. All else is comment, such as `xmin =`,
`item [1]:` and the rest of a line after `!`. A binary file has the same values in the same order.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from auricle.data.annotations.tiers import MAX_BYTES, Annotation
from auricle.errors import InputError
from auricle.files.reading import check_size, read_text

_BINARY_MARK = b"ooBinaryFile\x08TextGrid"
_CHRONOLOGICAL = "Praat chronological TextGrid text file"
_INTERVALS = "IntervalTier"
_POINTS = "TextTier"
_PIECE = re.compile(r'(?P<value>"(?:[^"]|"")*+"|"|<\w+>|[-+.\d][^\s!"]*)|!.*|\[[^\]"\n]*\]|[^\s="]+')


@dataclass
class GridTier:
    """A point is an annotation that ends where it starts."""

    has_points: bool
    name: str
    start: float
    end: float
    entries: list[Annotation] = field(default_factory=list)


@dataclass
class Grid:
    start: float
    end: float
    tiers: list[GridTier] = field(default_factory=list)


class _TextValues:
    def __init__(self, text: str) -> None:
        self._text = text
        self._waiting = [match for match in _PIECE.finditer(text) if match["value"]][::-1]

    def has_more(self) -> bool:
        return bool(self._waiting)

    def _take(self, pattern: str, what: str) -> str:
        if not self._waiting:
            raise ValueError("it is cut short")
        match = self._waiting.pop()
        if not re.fullmatch(pattern, match[0], re.DOTALL):
            line = self._text.count("\n", 0, match.start()) + 1
            raise ValueError(f"line {line} has {match[0][:30]} in the place of {what}")
        return match[0]

    def number(self) -> float:
        return float(self._take(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", "a number"))

    def count(self) -> int:
        return int(self._take(r"\d{1,9}", "a count"))

    def flag(self) -> bool:
        return self._take("<exists>|<absent>", "<exists>") == "<exists>"

    def text(self) -> str:
        return self._take('".*"', "a text in quotes")[1:-1].replace('""', '"')

    kind = text


class _BinaryValues:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._at = len(_BINARY_MARK)

    def has_more(self) -> bool:
        return self._at < len(self._content)

    def _take(self, size: int) -> bytes:
        self._at += size
        if self._at > len(self._content):
            raise ValueError("it is cut short")
        return self._content[self._at - size : self._at]

    def number(self) -> float:
        return struct.unpack(">d", self._take(8))[0]

    def count(self) -> int:
        return int.from_bytes(self._take(4))

    def flag(self) -> bool:
        return self._take(1) != b"\0"

    def kind(self) -> str:
        return self._take(self._take(1)[0]).decode("latin-1")

    def text(self) -> str:
        if (length := int.from_bytes(self._take(2))) != 0xFFFF:
            return self._take(length).decode("latin-1")
        units = bytearray()
        for _ in range(int.from_bytes(self._take(2))):  # it counts characters, and some take two units
            units += self._take(2)
            if 0xD8 <= units[-2] <= 0xDB:
                units += self._take(2)
        return units.decode("utf-16-be")


def read_grid(path: Path) -> Grid:
    """Texts stay as they were typed."""
    try:
        check_size(path, MAX_BYTES)
        if (content := path.read_bytes()).startswith(_BINARY_MARK):
            return _tier_by_tier(_BinaryValues(content))
        values = _TextValues(read_text(path, MAX_BYTES))
        if (kind := values.text()) == _CHRONOLOGICAL:
            return _in_order_of_time(values)
        if not kind.startswith("ooTextFile") or values.text() != "TextGrid":
            raise ValueError("it does not begin as one")
        return _tier_by_tier(values)
    except ValueError as error:
        raise InputError(f"{path} cannot be read as a TextGrid ({error}). Save it again in Praat.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def _tier_by_tier(values: _TextValues | _BinaryValues) -> Grid:
    grid = Grid(values.number(), values.number())
    for _ in range(values.count() if values.flag() else 0):
        tier = _empty_tier(values)
        tier.entries = [_entry(values, tier) for _ in range(values.count())]
        grid.tiers.append(tier)
    if values.has_more():
        raise ValueError("it has more than its sizes say")
    return grid


def _in_order_of_time(values: _TextValues) -> Grid:
    grid = Grid(values.number(), values.number())
    grid.tiers = [_empty_tier(values) for _ in range(values.count())]
    while values.has_more():
        if not 1 <= (number := values.count()) <= len(grid.tiers):
            raise ValueError(f"it has no tier {number}")
        tier = grid.tiers[number - 1]
        tier.entries.append(_entry(values, tier))
    if any(not tier.has_points and not (tier.entries and tier.entries[-1].end >= tier.end) for tier in grid.tiers):
        raise ValueError("it is cut short")
    return grid


def _empty_tier(values: _TextValues | _BinaryValues) -> GridTier:
    if (kind := values.kind()) not in (_INTERVALS, _POINTS):
        raise ValueError(f"'{kind[:30]}' is no kind of tier")
    return GridTier(kind == _POINTS, values.text(), values.number(), values.number())


def _entry(values: _TextValues | _BinaryValues, tier: GridTier) -> Annotation:
    start = values.number()
    return Annotation(start, start if tier.has_points else values.number(), values.text())


def grid_text(grid: Grid) -> str:
    """In the long form."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    lines += [f"xmin = {_number(grid.start)}", f"xmax = {_number(grid.end)}"]
    lines += ["tiers? <exists>", f"size = {len(grid.tiers)}", "item []:"]
    for number, tier in enumerate(grid.tiers, 1):
        lines += [f"    item [{number}]:", *(f"        {line}" for line in _tier_lines(tier))]
    return "".join(f"{line} \n" if "=" in line else f"{line}\n" for line in lines)


def _tier_lines(tier: GridTier) -> Iterator[str]:
    yield f"class = {_quoted(_POINTS if tier.has_points else _INTERVALS)}"
    yield f"name = {_quoted(tier.name)}"
    yield f"xmin = {_number(tier.start)}"
    yield f"xmax = {_number(tier.end)}"
    if tier.has_points:
        yield f"points: size = {len(tier.entries)}"
        for number, (time, _, mark) in enumerate(tier.entries, 1):
            yield from (f"points [{number}]:", f"    number = {_number(time)}", f"    mark = {_quoted(mark)}")
        return
    intervals = list(_with_gaps(tier))
    yield f"intervals: size = {len(intervals)}"
    for number, (start, end, text) in enumerate(intervals, 1):
        yield from (f"intervals [{number}]:", f"    xmin = {_number(start)}", f"    xmax = {_number(end)}")
        yield f"    text = {_quoted(text)}"


def _with_gaps(tier: GridTier) -> Iterator[Annotation]:
    """Praat's intervals cover their tier."""
    latest = tier.start
    for entry in tier.entries:
        if entry.start > latest:
            yield Annotation(latest, entry.start, "")
        yield entry
        latest = entry.end
    if latest < tier.end:
        yield Annotation(latest, tier.end, "")


def _number(seconds: float) -> str:
    return f"{seconds:.15f}".rstrip("0").rstrip(".") if abs(seconds) < 1e-3 else repr(float(seconds))


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
