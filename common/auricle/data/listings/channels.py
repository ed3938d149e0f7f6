"""The columns of a listing that say which channel of a recording a row means."""

from functools import cached_property, lru_cache

from auricle.data.clip import Clip
from auricle.data.listings.layout import CHANNEL_COLUMN, Layout
from auricle.data.sources.audio_file import count_channels
from auricle.errors import AudioError, InputError

_NAMED = {"a": 0, "l": 0, "left": 0, "b": 1, "r": 1, "right": 1}
_ALL = ("", "average")


class Channels:
    """`wav_channel` and NeMo's `channel_selector` count from 0. A plain `channel` may count from 1, as Raven's does."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._count = lru_cache(maxsize=64)(count_channels)

    def apply(self, clip: Clip, cells: dict[str, str]) -> Clip:
        exact = (cells.get(CHANNEL_COLUMN) or cells.get("channel_selector", "")).lower().removesuffix(".0")
        loose = cells.get("channel", "").lower()
        if exact in _ALL and not loose.isdecimal() and loose not in _NAMED:
            return clip
        try:
            count = self._count(clip.path)
        except AudioError:
            return clip  # measuring it will say what is wrong
        if exact not in _ALL:
            clip.channel = self._exact(exact, clip)
        elif count > 1:
            clip.channel = self._loose(loose, clip)
        if (clip.channel or 0) >= count:
            return clip.rejected("no such channel", f"channel {clip.channel} counts from 0, and it has {count}")
        return clip

    def _exact(self, cell: str, clip: Clip) -> int:
        if not cell.isdecimal() and cell not in _NAMED:
            raise InputError(f"{clip.source}: the channel '{cell}' is not supported. Give one number, counted from 0.")
        return int(cell) if cell.isdecimal() else _NAMED[cell]

    def _loose(self, cell: str, clip: Clip) -> int:
        if cell.isdecimal() and not self._counts_from_zero:
            raise InputError(
                f"{clip.source}: is channel {cell} counted from 0 or from 1? Call the column {CHANNEL_COLUMN} and "
                "count from 0, or remove it to hear the mean of all channels."
            )
        return self._exact(cell, clip)

    @cached_property
    def _counts_from_zero(self) -> bool:
        return any(row.cells.get("channel") == "0" for row in self.layout.rows())
