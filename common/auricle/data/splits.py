"""Holding recordings out for validation and test, where the data does not say which."""

import itertools
import logging
import pickle
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from auricle.data.clip import Clip
from auricle.data.manifest import data_root, relative_name
from auricle.data.tables import column_name
from auricle.errors import InputError
from auricle.options import Options
from auricle.seeds import derive_seed

log = logging.getLogger(__name__)


def assign_splits(hparams: Mapping[str, object], clips: Iterable[Clip]) -> Iterator[Clip]:
    """The clips, each in a split. Those of one `group`, or with none of one file, stay together."""
    options, root, clips = Options(hparams), data_root(hparams), iter(clips)
    hold_out = HoldOut(options.valid_share, options.test_share, options.max_held_out_hours)
    hold_out.named_splits |= set(options.tables)  # even with no usable row: training data must not stand in
    with_rejections, groups = set(), _Groups(options.group_column)
    # Splitting needs the whole corpus, which waits on disk so that memory does not grow with it.
    with tempfile.TemporaryFile() as spool:
        chunks = 0
        while chunk := list(itertools.islice(clips, 2000)):
            for clip in chunk:
                if clip.reason:
                    with_rejections.add(clip.split)
                else:
                    groups.place(clip)
                    hold_out.count(clip, clip.group or relative_name(clip.path, root))
            pickle.dump(chunk, spool)
            chunks += 1
        for split in sorted(with_rejections & {"valid", "test"} - hold_out.named_splits):
            log.warning("No clip of the data's own %s split is usable, so it is split as if it had none.", split)
        groups.check(must_exist=not options.only_scores)
        assign = hold_out.decide(for_training=not options.only_scores)
        spool.seek(0)
        for _ in range(chunks):
            for clip in pickle.load(spool):
                clip.split = assign(clip, clip.group or relative_name(clip.path, root))
                yield clip


class _Groups:
    """`group_column`. A listing's reader has set the groups that its cells name."""

    def __init__(self, column: str | None) -> None:
        self.column, self.ungrouped = column, 0
        self.named_splits: dict[str, set[str]] = defaultdict(set)

    def place(self, clip: Clip) -> None:
        if self.column is None:
            return
        if column_name(self.column) == "speaker":
            clip.group = clip.group or clip.speaker
        if clip.group:
            self.named_splits[clip.group].add(clip.split or "train")
        else:
            self.ungrouped += 1

    def check(self, must_exist: bool) -> None:
        if self.ungrouped and not self.named_splits and must_exist:
            raise InputError(
                f"group_column={self.column}, and no clip has such a value. Give a table with that column."
            )
        if self.ungrouped:
            log.warning("%d clips have no %s, and are split by recording.", self.ungrouped, self.column)
        if shared := sorted(group for group, splits in self.named_splits.items() if len(splits) > 1):
            log.warning(
                "The data's own splits have %d values of %s on more than one side, such as '%s'. They stay so; "
                "--use_split_folders=False or a single table has the data split anew.",
                *(len(shared), self.column, shared[0]),
            )


class HoldOut:
    """A recording's name gives it a fixed place between 0 and 1. The lowest validate and the highest test.

    So all of a recording is on one side, and the seed, the folder's location and new files do not move it.
    """

    def __init__(self, valid_share: float, test_share: float, max_hours: float) -> None:
        self.valid_share, self.test_share, self.max_hours = valid_share, test_share, max_hours
        self.places, self.seconds = array("d"), 0.0
        self.named_splits: set[str] = set()

    def count(self, clip: Clip, recording: str) -> None:
        self.named_splits.add(clip.split)
        if clip.split in ("", "train"):
            self.places.append(place_of(recording))
            self.seconds += clip.duration

    def shares(self) -> tuple[float, float]:
        """What to hold out for validation and for test, once every usable clip was counted."""
        most = self.max_hours * 3600 / max(self.seconds, 1e-9)
        valid = 0 if "valid" in self.named_splits else min(self.valid_share, most)
        test = 0 if self.named_splits & {"valid", "test"} else min(self.test_share, most)
        return valid, test

    def decide(self, for_training: bool) -> Callable[[Clip, str], str]:
        """Once every usable clip was counted: the function that gives a clip's split."""
        if not for_training:
            return lambda clip, _: clip.split or ("train" if self.named_splits & {"valid", "test"} else "test")
        places = np.unique(self.places)
        valid, test = self.shares()
        # A small folder still gives each side one recording, and training keeps one.
        valid_count = min(max(int((places < valid).sum()), int(valid > 0)), len(places) - 1)
        test_count = min(max(int((places > 1 - test).sum()), int(test > 0)), len(places) - 1 - valid_count)
        lowest, highest = (places[valid_count], places[-1 - test_count]) if len(places) else (0, 1)

        def assign(clip: Clip, recording: str) -> str:
            if clip.split in ("valid", "test") or clip.reason:
                return clip.split or "train"
            place = place_of(recording)
            return "valid" if place < lowest else "test" if place > highest else "train"

        return assign


def place_of(recording: str) -> float:
    return derive_seed("split", recording) / 2**64
