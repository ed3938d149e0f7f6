"""`unlabelled_folder`: untranscribed recordings, in pieces."""

import os
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from auricle.data.audio_index import AudioIndex, times_of
from auricle.data.clip import SPLITS, UNLABELLED, Clip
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
    transcribed = []
    for clip in labelled:
        if folder is not None and clip.split == "train" and not clip.reason:
            transcribed.append((replace(clip, labels={}), None))
        yield clip
    if folder is None:
        return
    index = AudioIndex(transcribed)
    for piece in scan_in_pieces(_settings_of_folder(hparams, folder)):
        if piece.is_held_out:
            piece = piece.rejected("held out", f"its folder's name makes it {piece.split} data")
        elif not piece.reason and _is_mostly_in(index, piece):
            piece = piece.rejected("labelled", "it is trained on with its transcript")
        yield replace(piece, id=f"{UNLABELLED}/{piece.id}", split=UNLABELLED, labels={})


def _is_mostly_in(index: AudioIndex, piece: Clip) -> bool:
    start, end = times_of(piece)
    shared = sum(max(0, min(end, each.end) - max(start, each.start)) for each in index.by_span(piece))
    return 2 * shared > piece.duration


def _settings_of_folder(hparams: Mapping[str, object], folder: str) -> Mapping[str, object]:
    """Every recording in it counts, whatever its length and whatever a table there says."""
    own: dict[str, object] = {f"{split}_csv": None for split in SPLITS}
    own |= {"data_folder": folder, "use_listings": False, "valid_share": 0.0, "test_share": 0.0, "mode": "train"}
    own |= {"max_duration": None, "crop_seconds": UnlabelledOptions(hparams).unlabelled_seconds}
    return ChainMap(own | {"eval_crop_seconds": None, "group_column": None}, hparams)  # type: ignore[arg-type]
