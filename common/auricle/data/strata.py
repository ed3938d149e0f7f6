"""Holding recordings out class by class, so that a rare class is validated and tested too."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from auricle.data.clip import Clip
from auricle.data.manifest import data_root, relative_name
from auricle.data.splits import HoldOut, place_of
from auricle.options import Options

#: A class that has so many recordings gives that side one, however small its share.
_ENOUGH_FOR_ONE = {"valid": 3, "test": 4}


def split_by_class(
    hparams: Mapping[str, object],
    scanned: Iterable[Clip],
    classes_of: Callable[[Clip], Collection[str] | None],
    earlier: Mapping[str, str],
) -> list[Clip]:
    """The clips of a scan that held nothing out, with `valid_share` and `test_share` of each class moved there.

    A group or recording stays whole. One with a clip whose classes are None stays in training, and one with a path
    in `earlier` on that side.
    """
    options, root, clips = Options(hparams), data_root(hparams), list(scanned)
    if options.only_scores:
        return clips
    hold_out = HoldOut(options.valid_share, options.test_share, options.max_held_out_hours)
    hold_out.named_splits |= set(options.tables)
    members, strata = defaultdict(list), _Strata()
    for clip in (clip for clip in clips if not clip.reason):
        name = clip.group or relative_name(clip.path, root)
        hold_out.count(clip, name)
        if clip.split == "train":
            members[name].append(clip)
            strata.add(name, classes_of(clip), earlier.get(clip.path))
    valid_share, test_share = hold_out.shares()
    strata.hold_out("valid", valid_share)
    strata.hold_out("test", test_share)
    for name, side in strata.sides.items():
        for clip in members[name]:
            clip.split = side
    return clips


class _Strata:
    """Recordings by name. Those that never get one of the `sides` train."""

    def __init__(self) -> None:
        self.classes: dict[str, set[str]] = defaultdict(set)
        self.sides: dict[str, str] = {}

    def add(self, name: str, classes: Collection[str] | None, side: str | None) -> None:
        self.classes[name].update(classes or ())
        if side or classes is None:
            self.sides[name] = side or "train"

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
        held, training = self._count(side), self._count("train")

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
