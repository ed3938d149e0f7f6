"""What a split keeps together: speakers, sites, folds or source recordings, and failing those, files."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator

from auricle.data.clip import Clip
from auricle.data.manifest import relative_name
from auricle.data.tables import column_name
from auricle.errors import InputError
from auricle.options import Options

log = logging.getLogger(__name__)

#: In order of preference, each with the fewest values by which data can be split.
_FEWEST = {"speaker": 4, "site": 3, "fold": 3, "source": 3}


class Groups:
    """It is first shown every usable clip. `kind` is then one of its `kinds`, or None for recordings."""

    def __init__(self, options: Options, root: str) -> None:
        self.root = root
        self.column = options.group_column
        self.finds_kinds = self.column is None and options.hold_out == "auto"
        self._values: dict[str, set[str]] = defaultdict(set)  # no more than it takes to decide
        self._clips_with = Counter[str]()
        self._clips = 0
        self._named_splits: dict[str, set[str]] = defaultdict(set)  # by the value of `group_column`
        self._ungrouped = 0

    def count(self, clip: Clip) -> None:
        if self.column and (group := self._group_of(clip)):
            self._named_splits[group].add(clip.split or "train")
        elif self.column:
            self._ungrouped += 1
        if self.finds_kinds and not clip.is_held_out:
            self._clips += 1
            for kind, fewest in _FEWEST.items():
                if value := _value_of(clip, kind):
                    self._clips_with[kind] += 1
                    if len(self._values[kind]) < fewest:
                        self._values[kind].add(value)

    def kinds(self) -> Iterator[str]:
        """Those that most clips have, and that have enough values."""
        for kind, fewest in _FEWEST.items():
            if len(self._values[kind]) >= fewest and 2 * self._clips_with[kind] >= self._clips:
                yield kind

    def name_of(self, clip: Clip, kind: str | None) -> str:
        """Nothing for a clip that lacks that kind. It could be anyone's, and so is never held out."""
        return _value_of(clip, kind) if kind else self._group_of(clip) or relative_name(clip.path, self.root)

    def check(self, must_exist: bool) -> None:
        if self._ungrouped and not self._named_splits and must_exist:
            raise InputError(
                f"group_column={self.column}, and no clip has such a value. Give a table with that column."
            )
        if self._ungrouped:
            log.warning("%d clips have no %s, and are split by recording.", self._ungrouped, self.column)
        if shared := sorted(group for group, splits in self._named_splits.items() if len(splits) > 1):
            log.warning(
                "The data's own splits have %d values of %s on more than one side, such as '%s'. They stay so; "
                "--use_split_folders=False or a single table has the data split anew.",
                len(shared),
                self.column,
                shared[0],
            )

    def _group_of(self, clip: Clip) -> str:
        is_by_speaker = self.column is not None and column_name(self.column) == "speaker"
        return clip.group or (clip.speaker if is_by_speaker else "")


def _value_of(clip: Clip, kind: str) -> str:
    return clip.speaker if kind == "speaker" else clip.origins.get(kind, "")
