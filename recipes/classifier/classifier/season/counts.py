"""Detections against effort. Recordings are cut into quarter hours, each of which lies in one hour of any zone."""

from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

import numpy as np
import pandas as pd

import auricle

from .tables import RECORDINGS, Season

GROUPINGS = ("site", "file", "year", "month", "week", "date", "hour")
MOST_CELLS = 50_000_000  # of one table
_QUARTER = 900.0  # seconds
_OVERRUN = 1.0  # seconds; so little past a quarter's end does not make the next hour a recorded one
_EPOCH = datetime(1970, 1, 1)


class Calendar(NamedTuple):
    """How times become dates and hours."""

    zone: tzinfo | None = None  # to count in; None keeps each recorder's clock
    recorder_zone: tzinfo | None = None  # of starts that name none
    day_starts: int = 0  # the hour at which a date begins


class Tally(NamedTuple):
    """A row for each group that was recorded."""

    groups: pd.DataFrame
    hours: np.ndarray
    counts: np.ndarray  # [groups, classes]


class Counter:
    """Counts the detections of `classes` that reach their thresholds, each in the quarter hour in which it starts."""

    def __init__(self, season: Season, thresholds: dict[str, float], calendar: Calendar) -> None:
        self.season = season
        self.classes = list(thresholds)
        lengths = season.recordings["seconds"].to_numpy()
        self.undated = [
            name for name, start, seconds in zip(season.recordings["file"], season.starts, lengths, strict=True)
            if seconds and not start
        ]  # fmt: skip
        self.starts = [_in_zone(start, calendar.recorder_zone) for start in season.starts]
        self._clock = np.array(
            [(each.replace(tzinfo=None) - _EPOCH).total_seconds() if each else 0 for each in self.starts]
        )
        self._ahead = np.array([_seconds_ahead(start) for start in self.starts])

        phases = self._clock % _QUARTER
        sizes = np.ceil((phases + lengths - _OVERRUN) / _QUARTER).clip(1).astype(int) * (lengths > 0)
        firsts = np.cumsum(sizes) - sizes
        recording = np.repeat(np.arange(len(sizes)), sizes)
        place = np.arange(len(recording)) - firsts[recording]
        begins = (place * _QUARTER - phases[recording]).clip(0)
        is_last = place == sizes[recording] - 1
        ends = np.where(is_last, lengths[recording], (place + 1) * _QUARTER - phases[recording])
        self.quarters = season.recordings[["site", "file"]].iloc[recording].reset_index(drop=True)
        self.quarters["seconds"] = ends - begins
        if not self.undated:
            self._add_dates(recording, self._clock[recording] + begins, calendar)

        found = season.detections
        column = pd.Index(self.classes).get_indexer(found["label"].cat.categories)[found["label"].cat.codes]
        lowest = np.array([*thresholds.values(), np.inf])  # the last is for classes that are not counted
        is_counted = found["confidence"].to_numpy() >= lowest[column]
        within = found["recording"].to_numpy()[is_counted]
        offsets = (phases[within] + found["start"].to_numpy()[is_counted]) // _QUARTER
        self._quarter = firsts[within] + np.minimum(offsets, sizes[within] - 1).astype(int)
        self._column = column[is_counted]

    def _add_dates(self, recording: np.ndarray, clock: np.ndarray, calendar: Calendar) -> None:
        ahead = self._ahead[recording]
        if calendar.zone and np.isnan(ahead).any():
            raise auricle.InputError(
                f"The start of {self.quarters['file'][np.isnan(ahead).argmax()]} names no time zone. Say which its "
                "recorder's clock was set to, as with --recorder_zone=UTC."
            )
        seconds = np.floor(clock - ahead if calendar.zone else clock).astype("datetime64[s]")
        times = pd.DatetimeIndex(seconds)
        if calendar.zone:
            times = times.tz_localize(UTC).tz_convert(calendar.zone).tz_localize(None)
        self.quarters["hour"] = times.hour
        self.quarters["day"] = (times - pd.Timedelta(hours=calendar.day_starts)).normalize()

    def zones(self) -> list[str]:
        """Those of the recorders' clocks."""
        return sorted({start.tzname() or "a zone that is not named" for start in self.starts if start})

    def overlapping(self) -> int:
        """How many recordings begin before another of their site has ended."""
        spans = self.season.recordings.assign(begin=self._clock - np.nan_to_num(self._ahead))
        spans = spans[spans["seconds"] > 0].sort_values("begin")
        ended = (spans["begin"] + spans["seconds"]).groupby(spans["site"]).cummax().groupby(spans["site"]).shift()
        return 0 if self.undated else int((spans["begin"] < ended - _OVERRUN).sum())

    def tally(self, by: Sequence[str]) -> Tally:
        """By some of `GROUPINGS`."""
        return self.tally_by(pd.DataFrame({name: self._values(name) for name in by}))

    def tally_by(self, keys: pd.DataFrame) -> Tally:
        """By any columns that have a row for each quarter hour."""
        grouped = keys.groupby(list(keys.columns))
        group = grouped.ngroup().to_numpy()
        _check_size(grouped.ngroups * len(self.classes), "Group by less with --by, or choose classes with --label.")
        counts = np.zeros((grouped.ngroups, len(self.classes)), np.int32)
        np.add.at(counts, (group[self._quarter], self._column), 1)
        hours = np.bincount(group, self.quarters["seconds"]) / 3600
        return Tally(keys.iloc[np.unique(group, return_index=True)[1]].reset_index(drop=True), hours, counts)

    def occasions(self, days: int) -> tuple[list[str], np.ndarray]:
        """The first date of each run of so many days from the season's start, and which run each quarter is in."""
        dates = self.quarters["day"]
        number = (dates - dates.min()).dt.days.to_numpy() // days
        if number.max() > 4000:
            first, last = (self.quarters["file"][at] for at in (dates.idxmin(), dates.idxmax()))
            raise auricle.InputError(
                f"The recordings run from {dates.min():%Y-%m-%d} ({first}) to {dates.max():%Y-%m-%d} ({last}). If a "
                f"clock was not set, correct Start in {RECORDINGS}. Else raise --occasion_days."
            )
        starts = pd.date_range(dates.min(), periods=number.max() + 1, freq=f"{days}D")
        return list(starts.strftime("%Y-%m-%d")), number

    def histories(self, days: int) -> tuple[list[str], list[str], np.ndarray, np.ndarray]:
        """Sites, occasions, the hours recorded as [sites, occasions], and whether each class was detected in them."""
        occasions, number = self.occasions(days)
        place, sites = pd.factorize(self.quarters["site"], sort=True)
        shape = len(sites), len(occasions)
        _check_size(len(self.classes) * shape[0] * shape[1], "Raise --occasion_days, or choose classes with --label.")
        hours = np.zeros(shape)
        np.add.at(hours, (place, number), self.quarters["seconds"].to_numpy() / 3600)
        detected = np.zeros((len(self.classes), *shape), bool)
        detected[self._column, place[self._quarter], number[self._quarter]] = True
        return list(sites), occasions, hours, detected

    def _values(self, name: str) -> pd.Series:
        if name in ("site", "file"):
            return self.quarters[name]
        if self.undated:
            raise auricle.InputError(
                f"{len(self.undated)} recordings have no Start in {self.season.folder / RECORDINGS}, such as "
                f"{self.undated[0]}. Fill it in, set their Seconds to 0 to leave them out, or use --by=site."
            )
        if name == "hour":
            return self.quarters["hour"]
        day, days = pd.factorize(self.quarters["day"])
        spelling = {"date": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}[name]
        return pd.Series(days.strftime(spelling)[day])


def _in_zone(start: datetime | None, zone: tzinfo | None) -> datetime | None:
    return start.replace(tzinfo=zone) if start and not start.tzinfo else start


def _seconds_ahead(start: datetime | None) -> float:
    """Of UTC. It is NaN where that is not known."""
    offset = start.utcoffset() if start else None
    return np.nan if offset is None else offset.total_seconds()


def _check_size(cells: int, cure: str) -> None:
    if cells > MOST_CELLS:
        raise auricle.InputError(f"A table would have {cells:,} cells, and the limit is {MOST_CELLS:,}. {cure}")
