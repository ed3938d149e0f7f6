"""Cutting long recordings for pre-training, so that an epoch hears all of them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

from auricle.data.clip import Clip
from auricle.data.probe_clips import reserved_for_probe
from auricle.data.scanning import scan
from auricle.data.windows import cut_windows
from auricle.errors import InputError
from auricle.options import Options, PretrainingOptions


def scan_in_pieces(hparams: Mapping[str, object]) -> Iterator[Clip]:
    """`scan`, in pieces of `crop_seconds`, and of `eval_crop_seconds` outside the training split.

    What a recogniser would hold out of `probe_folder` is kept out of the training split.
    """
    options = PretrainingOptions(hparams)
    train_seconds = options.crop_seconds
    eval_seconds = options.eval_crop_seconds or train_seconds
    shortest = options.min_duration
    if min(train_seconds, eval_seconds) < shortest:
        raise InputError(f"The crop length is under min_duration={shortest}. Raise crop_seconds, or lower that.")
    for clip in scan(hparams):
        if clip.reason:
            yield clip
        elif clip.split == "train":
            yield from _cut(clip, train_seconds, shortest, share_below=train_seconds / 2)
        else:
            yield from _cut(clip, eval_seconds, shortest, share_below=shortest)
    if hparams.get("probe_folder") and not Options(hparams).only_scores:  # a key of the pre-training recipes
        yield from reserved_for_probe(hparams)


def _cut(clip: Clip, seconds: float, shortest: float, share_below: float) -> Iterator[Clip]:
    """Pieces of `seconds`. A last piece under `share_below` and the one before it become two equal ones."""
    assert clip.stop is not None
    rate = clip.rate
    bounds = [clip.start + span.start for span in cut_windows(clip.stop - clip.start, round(seconds * rate))] + [
        clip.stop
    ]
    if len(bounds) == 2:
        yield clip
        return
    if bounds[-1] - bounds[-2] < max(share_below, shortest) * rate and bounds[-1] - bounds[-3] >= 2 * shortest * rate:
        bounds[-2] = (bounds[-3] + bounds[-1]) // 2
    for number, (start, stop) in enumerate(pairwise(bounds)):
        # No transcript: it would not be that of the piece.
        piece = replace(
            clip, id=f"{clip.id}#{number}", start=start, stop=stop, duration=(stop - start) / rate, labels={}
        )
        too_short = piece.duration < shortest - 1 / rate
        yield (piece.rejected("too short", f"its last piece is under min_duration={shortest}") if too_short else piece)
