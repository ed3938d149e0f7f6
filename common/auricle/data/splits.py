"""Holding speakers or recordings out for validation and test, where the data does not say which."""

import logging
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from auricle.data.clip import SPLITS, Clip
from auricle.data.groups import Groups
from auricle.data.manifest import data_root
from auricle.data.split_record import SplitRecord
from auricle.data.spool import spooled
from auricle.options import Options
from auricle.seeds import derive_seed

log = logging.getLogger(__name__)

_TRAIN, _VALID, _TEST, _UNDECIDED = range(4)  # the first three are places in SPLITS
_LARGEST_GROUP = 1 / 3  # of the audio; the main speaker is worth more in training


def assign_splits(hparams: Mapping[str, object], clips: Iterable[Clip], purpose: str = "") -> Iterator[Clip]:
    """The clips, each in a split. Those of one speaker or `group`, or with neither of one file, stay together.

    A clip keeps the side that it had in earlier scans of the same data for the same `purpose`.
    """
    options = Options(hparams)
    shares = Shares(options)
    groups = Groups(options, data_root(hparams))
    with spooled(_counted(clips, shares, groups, options)) as again:
        if options.only_scores:
            unnamed = "train" if shares.named_splits & {"valid", "test"} else "test"
            yield from _placed(again(), lambda clip: clip.split or unnamed)
        elif not options.valid_share and not options.test_share:
            yield from _placed(again(), lambda clip: clip.split or "train")
        else:
            yield from _held_out(again, shares, groups, SplitRecord(hparams, purpose))


class Shares:
    """How much is to be held out, once every usable clip was counted."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.seconds = 0.0
        self.named_splits = set(options.tables)  # even with no usable row: training data must not stand in

    def count(self, clip: Clip) -> None:
        self.named_splits.add(clip.split)
        self.seconds += 0 if clip.is_held_out else clip.duration

    @property
    def valid(self) -> float:
        return 0 if "valid" in self.named_splits else self._capped(self.options.valid_share)

    @property
    def test(self) -> float:
        return 0 if self.named_splits & {"valid", "test"} else self._capped(self.options.test_share)

    def _capped(self, share: float) -> float:
        return min(share, self.options.max_held_out_hours * 3600 / max(self.seconds, 1e-9))


def place_of(name: str) -> float:
    """From 0 to 1. The lowest validate and the highest test, whatever the seed and wherever the folder lies."""
    return derive_seed("split", name) / 2**64


def _counted(clips: Iterable[Clip], shares: Shares, groups: Groups, options: Options) -> Iterator[Clip]:
    with_rejections = set()
    for clip in clips:
        if clip.reason:
            with_rejections.add(clip.split)
        else:
            shares.count(clip)
            groups.count(clip)
        yield clip
    for split in sorted(with_rejections & {"valid", "test"} - shares.named_splits):
        log.warning("No clip of the data's own %s split is usable, so it is split as if it had none.", split)
    groups.check(must_exist=not options.only_scores)


def _placed(clips: Iterable[Clip], split_of: Callable[[Clip], str]) -> Iterator[Clip]:
    for clip in clips:
        clip.split = split_of(clip)
        yield clip


def _held_out(
    again: Callable[[], Iterator[Clip]], shares: Shares, groups: Groups, record: SplitRecord
) -> Iterator[Clip]:
    kind = next(groups.kinds(), None)
    free = (clip for clip in again() if not clip.reason and not clip.is_held_out)
    units = _Units(((groups.name_of(clip, kind), clip.duration, record.side_of(clip)) for clip in free), bool(kind))
    units.hold_out(_VALID, shares.valid)
    units.hold_out(_TEST, shares.test)
    if kind and (shares.valid or shares.test):
        log.info("What is held out is chosen by %s.", kind)

    for clip in again():
        if not clip.is_held_out:
            clip.split = record.side_of(clip) or units.split_of(groups.name_of(clip, kind))
            if not clip.reason:
                record.note(clip)
        yield clip
    if shares.valid or shares.test:
        record.save()


class _Units:
    """The speakers or recordings that go to one side whole, in the order of their places."""

    def __init__(self, clips: Iterable[tuple[str, float, str]], are_uneven: bool) -> None:
        """Each clip is its unit's name, its seconds, and the side that it had before. Speakers `are_uneven` in size."""
        places = array("d")
        seconds = array("d")
        earlier = array("B")
        for name, duration, side in clips:
            places.append(place_of(name))
            seconds.append(duration)
            if_new = _UNDECIDED if name else _TRAIN  # a clip with no name could be anyone's
            earlier.append(SPLITS.index(side) if side else if_new)
        self.are_uneven = are_uneven
        self.places, unit_of_clip = np.unique(np.asarray(places), return_inverse=True)
        self.seconds = np.bincount(unit_of_clip, np.asarray(seconds), len(self.places))
        self.sides = np.full(len(self.places), _UNDECIDED, np.uint8)
        np.minimum.at(self.sides, unit_of_clip, np.asarray(earlier))  # one clip that was trained on decides
        self.held_before = np.bincount(np.asarray(earlier), np.asarray(seconds), 4)
        self.has_before = np.bincount(np.asarray(earlier), minlength=4) > 0

    def hold_out(self, side: int, share: float) -> None:
        """Those whose place lies within the share. A small corpus still fills the side, and training keeps one."""
        if not share:
            return
        total = self.seconds.sum()
        held = self.held_before[side]
        is_empty = not self.has_before[side]
        spare = np.isin(self.sides, (_TRAIN, _UNDECIDED)).sum() - 1
        candidates = np.flatnonzero(self.sides == _UNDECIDED)
        if self.are_uneven:
            candidates = candidates[self.seconds[candidates] <= _LARGEST_GROUP * total]
        for unit in (candidates if side == _VALID else candidates[::-1])[: max(0, spare)]:
            distance = self.places[unit] if side == _VALID else 1 - self.places[unit]
            is_too_small = is_empty or (self.are_uneven and held < share * total / 2)
            if distance >= share and not is_too_small:
                break
            self.sides[unit] = side
            held += self.seconds[unit]
            is_empty = False

    def split_of(self, name: str) -> str:
        place = place_of(name)
        unit = self.places.searchsorted(place)
        is_decided = unit < len(self.places) and self.places[unit] == place and self.sides[unit] != _UNDECIDED
        return SPLITS[self.sides[unit]] if is_decided else "train"
