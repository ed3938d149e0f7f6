"""Which side each recording was on before, so that new data moves none of the old.

A rule alone cannot promise that: a small corpus must fill each side from whatever it has. So each data folder has a
record among the user's own application data. It holds only hashes.
"""

import logging
import os
import zipfile
from array import array
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import platformdirs

from auricle.data.clip import SPLITS, Clip
from auricle.data.manifest import data_root
from auricle.errors import InputError
from auricle.files.atomic import staged_file
from auricle.options import Options
from auricle.seeds import derive_seed

log = logging.getLogger(__name__)

#: Who changes one of these asks for another split.
SPLIT_KEYS = ("valid_share", "test_share", "max_held_out_hours", "group_column", "hold_out")
#: Among a scan's settings: the `Sides` of a run that has begun, which hold wherever its data has moved.
BEGUN_SIDES = "sides_of_begun_run"


class Sides:
    """The split of each clip, and of each recording that lies wholly in one."""

    def __init__(self, keys: np.ndarray | None = None, splits: np.ndarray | None = None) -> None:
        self.keys = np.empty(0, np.uint64) if keys is None else keys  # sorted
        self.splits = np.empty(0, np.uint8) if splits is None else splits  # places in SPLITS
        self._new_keys = array("Q")
        self._new_splits = array("B")

    @classmethod
    def of(cls, clips: Iterable[Clip]) -> "Sides":
        sides = cls()
        for clip in clips:
            sides.note(clip)
        return sides.with_noted()

    def __getitem__(self, clip: Clip) -> str:
        """Nothing, for a clip that is new."""
        for key in _keys_of(clip) if len(self.keys) else ():
            place = self.keys.searchsorted(np.uint64(key))
            if place < len(self.keys) and self.keys[place] == key:
                return SPLITS[self.splits[place]]
        return ""

    def note(self, clip: Clip) -> None:
        for key in _keys_of(clip):
            self._new_keys.append(key)
            self._new_splits.append(SPLITS.index(clip.split))

    def with_noted(self) -> "Sides":
        keys = np.concatenate([self.keys, np.array(self._new_keys, np.uint64)])
        splits = np.concatenate([self.splits, np.array(self._new_splits, np.uint8)])
        unique, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        is_on_one_side = np.bincount(inverse, splits != splits[firsts][inverse], len(unique)) == 0
        return Sides(unique[is_on_one_side], splits[firsts][is_on_one_side])


def _keys_of(clip: Clip) -> tuple[int, int]:
    is_audio = clip.duration > 0  # the rows of an array are held out one by one
    recording = clip.path if is_audio else f"{clip.path}:{clip.labels.get('array', '')}#{clip.start}"
    return derive_seed(recording, clip.start, str(clip.channel)), derive_seed(recording)


class SplitRecord:
    """Of one data folder, for one `purpose`: a recogniser and a pre-training run see different clips in it."""

    def __init__(self, hparams: Mapping[str, object], purpose: str) -> None:
        options = Options(hparams)
        begun = hparams.get(BEGUN_SIDES)
        self._begun = begun if isinstance(begun, Sides) else Sides()
        self._path = _path_of(hparams, purpose) if options.remember_splits else None
        self._stored = _read(self._path) if self._path and self._path.exists() else Sides()

    def side_of(self, clip: Clip) -> str:
        return self._begun[clip] or self._stored[clip]

    def note(self, clip: Clip) -> None:
        if self._path and self._stored[clip] in ("", clip.split):  # a begun run's own split does not overrule it
            self._stored.note(clip)

    def save(self) -> None:
        sides = self._stored.with_noted()
        if self._path is None or np.array_equal(sides.keys, self._stored.keys):
            return
        try:
            with staged_file(self._path) as file:
                np.savez(file, keys=sides.keys, splits=sides.splits)
        except OSError as error:
            log.warning(
                "The split cannot be remembered in %s (%s), so new data may move it. Set XDG_STATE_HOME to a folder "
                "that you can write to.",
                self._path.parent,
                error.strerror,
            )


def _path_of(hparams: Mapping[str, object], purpose: str) -> Path:
    options = Options(hparams)
    own_splits = sorted(options.tables.keys() - {"train"})
    settings = [str(hparams[key]) for key in SPLIT_KEYS]
    name = derive_seed(os.path.realpath(data_root(hparams)), purpose, *own_splits, *settings)
    return platformdirs.user_state_path("auricle") / "splits" / f"{name:016x}.npz"


def _read(path: Path) -> Sides:
    try:
        with np.load(path) as stored:
            return Sides(stored["keys"], stored["splits"])
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}, the record of this data's split, is damaged ({error}). Delete it.") from None
