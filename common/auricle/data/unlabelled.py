"""`unlabelled_folder`: untranscribed recordings, in pieces, without any audio that is held out."""

import os
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from auricle.data.clip import SPLITS, UNLABELLED, Clip
from auricle.data.file_facts import sample_content
from auricle.data.pieces import scan_in_pieces
from auricle.errors import InputError
from auricle.options import Options, UnlabelledOptions


def with_unlabelled(hparams: Mapping[str, object], labelled: Iterable[Clip]) -> Iterator[Clip]:
    """The labelled clips, and then those of `unlabelled_folder`, in a split of their own."""
    folder = UnlabelledOptions(hparams).unlabelled_folder
    if Options(hparams).only_scores:
        folder = None
    if folder is not None and not os.path.isdir(folder):
        raise InputError(f"unlabelled_folder {folder} is not a folder. Give the folder that holds the recordings.")
    known = _Known()
    for clip in labelled:
        if folder is not None:
            known.add(clip)
        yield clip
    if folder is None:
        return
    kept = 0
    for piece in scan_in_pieces(_settings_of_folder(hparams, folder), known.held_out):
        if piece.split in ("valid", "test"):
            piece = piece.rejected("held out", f"its folder's name makes it {piece.split} data")
        piece = known.unless_known(piece)
        kept += not piece.reason
        yield replace(piece, id=f"{UNLABELLED}/{piece.id}", split=UNLABELLED, labels={})
    if not kept:
        raise InputError(
            f"unlabelled_folder {folder} has no usable audio besides what is labelled or held out. Give another folder."
        )


def _settings_of_folder(hparams: Mapping[str, object], folder: str) -> Mapping[str, object]:
    """Every recording in it counts, whatever its length and whatever a table there says."""
    own: dict[str, object] = {f"{split}_csv": None for split in SPLITS}
    own |= {"data_folder": folder, "use_listings": False, "valid_share": 0.0, "test_share": 0.0, "mode": "train"}
    own |= {"max_duration": None, "crop_seconds": UnlabelledOptions(hparams).unlabelled_seconds}
    return ChainMap(own | {"eval_crop_seconds": None, "group_column": None}, hparams)  # type: ignore[arg-type]


class _Known:
    """The recordings of the labelled data. A copy is known by its bytes, whatever its name."""

    def __init__(self) -> None:
        self._content = lru_cache(maxsize=1)(sample_content)  # a recording's clips come together
        self._clips: dict[object, list[Clip]] = defaultdict(list)

    def add(self, clip: Clip) -> None:
        if clip.split in ("valid", "test") or not clip.reason:
            self._clips[self._content(clip.path)].append(replace(clip, labels={}))

    @property
    def held_out(self) -> list[Clip]:
        return [clip for clips in self._clips.values() for clip in clips if clip.split != "train" and not clip.reason]

    def unless_known(self, piece: Clip) -> Clip:
        """All of a held-out recording is left out. Of one that is trained on, only what is transcribed."""
        clips = [] if piece.reason else self._clips.get(self._content(piece.path), [])
        if held_out := next((clip for clip in clips if clip.split != "train"), None):
            return piece.rejected("held out", f"it is {held_out.path}, of the {held_out.split} split")
        start, stop = piece.start, piece.stop or 0
        transcribed = sum(max(0, min(stop, clip.stop or 0) - max(start, clip.start)) for clip in clips)
        if 2 * transcribed > stop - start:
            return piece.rejected("labelled", "it is trained on with its transcript")
        return piece
