"""Holding recordings out class by class, so that a rare class is validated and tested too."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from auricle.data.clip import Clip
from auricle.data.groups import Groups
from auricle.data.manifest import data_root
from auricle.data.split_record import SplitRecord
from auricle.data.splits import Shares, place_of
from auricle.options import Options

log = logging.getLogger(__name__)

#: A class that has so many recordings gives that side one, however small its share.
_ENOUGH_FOR_ONE = {"valid": 3, "test": 4}


def split_by_class(
    hparams: Mapping[str, object],
    scanned: Iterable[Clip],
    classes_of: Callable[[Clip], Collection[str] | None],
    earlier: Mapping[str, str] | None = None,
) -> list[Clip]:
    """The clips of a scan that held nothing out, with `valid_share` and `test_share` of each class moved there.

    A speaker, site, group or recording stays whole. One with a clip whose classes are None stays in training. A clip
    keeps the side that it had in earlier scans, or that `earlier` gives its path.
    """
    options = Options(hparams)
    clips = list(scanned)
    if options.only_scores or not (options.valid_share or options.test_share):
        return clips
    shares = Shares(options)
    groups = Groups(options, data_root(hparams))
    record = SplitRecord(hparams, "classes")
    for clip in (clip for clip in clips if not clip.reason):
        shares.count(clip)
        groups.count(clip)
    free = [clip for clip in clips if not clip.reason and clip.split == "train"]
    sides_before = [(earlier or {}).get(clip.path) or record.side_of(clip) for clip in free]

    def strata_by(kind: str | None) -> _Strata:
        strata = _Strata()
        for clip, side in zip(free, sides_before, strict=True):
            name = groups.name_of(clip, kind)
            strata.add(name, classes_of(clip) if name else None, side)
        return strata

    kind = next((kind for kind in groups.kinds() if strata_by(kind).can_test_most_classes()), None)
    strata = strata_by(kind)
    strata.hold_out("valid", shares.valid)
    strata.hold_out("test", shares.test)
    for clip, side in zip(free, sides_before, strict=True):
        clip.split = side or strata.sides.get(groups.name_of(clip, kind), "train")
        record.note(clip)
    if shares.valid or shares.test:
        log.info("What is held out is chosen by class and by %s.", kind or options.group_column or "recording")
        record.save()
    return clips


class _Strata:
    """Recordings by name. Those that never get one of the `sides` train."""

    def __init__(self) -> None:
        self.classes: dict[str, set[str]] = defaultdict(set)
        self.sides: dict[str, str] = {}

    def add(self, name: str, classes: Collection[str] | None, side: str | None) -> None:
        self.classes[name].update(classes or ())
        if (side or classes is None) and self.sides.get(name) != "train":  # one clip that was trained on decides
            self.sides[name] = side or "train"

    def can_test_most_classes(self) -> bool:
        """Not if each class has a site or speaker to itself."""
        spread = Counter(label for labels in self.classes.values() for label in labels)
        return 2 * sum(count >= _ENOUGH_FOR_ONE["valid"] for count in spread.values()) > len(spread)

    def hold_out(self, side: str, share: float) -> None:
        """The rarest class chooses first, as its recordings bring other classes along. Training keeps one of each."""
        if not share:
            return
        # In the order of the plain split, which no seed moves.
        ordered = sorted(self.classes, key=place_of, reverse=side == "test")
        recordings = defaultdict(list)
        for name in ordered:
            for label in self.classes[name]:
                recordings[label].append(name)
        held = self._count(side)
        training = self._count("train")

        def take(name: str) -> bool:
            is_spare = name not in self.sides and all(training[label] > 1 for label in self.classes[name])
            if is_spare:
                self.sides[name] = side
                held.update(self.classes[name])
                training.subtract(self.classes[name])
            return is_spare

        for label, names in sorted(recordings.items(), key=lambda item: (len(item[1]), item[0])):
            wanted = max(round(share * len(names)), len(names) >= _ENOUGH_FOR_ONE[side])
            for name in names:
                if held[label] < wanted:
                    take(name)
        if side not in self.sides.values():
            any(map(take, ordered))  # a small folder still gives each side one recording, if it can spare one

    def _count(self, side: str) -> Counter[str]:
        on_side = (name for name in self.classes if self.sides.get(name, "train") == side)
        return Counter(label for name in on_side for label in self.classes[name])
