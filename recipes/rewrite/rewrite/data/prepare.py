"""Listing the model's inputs, which need no labels: windows of audio, rows of arrays, records or pictures."""

from collections.abc import Iterator, Mapping
from typing import Any

import auricle
from auricle.data import (
    assign_splits,
    data_files,
    data_root,
    given_tables,
    has_array_suffix,
    has_audio_suffix,
    is_picture,
    relative_name,
    row_clips,
    split_of_file,
)
from auricle.reporting import progress_bar

from ..graphs.formats import open_model
from .inputs import Inputs
from .tfrecord import count_records, is_tfrecord


def prepare(hparams: Mapping[str, Any]) -> Iterator[auricle.Clip]:
    inputs = Inputs(open_model(hparams["model"], hparams["input_shape"]), hparams)
    has_audio = given_tables(hparams) or (inputs.takes_audio and data_files(hparams, has_audio_suffix))
    if not has_audio and (paths := _other_files(hparams, inputs)):
        files = progress_bar("Scanning", len(paths), " files", iterable=paths)
        yield from assign_splits(hparams, (clip for path in files for clip in _examples(path, inputs, hparams)))
        return
    if not inputs.takes_audio or not inputs.sample_rate:
        tables = " Tables can only list audio; for a table of classes, see --labels." if given_tables(hparams) else ""
        raise auricle.InputError(
            f"No inputs were found: {inputs.describe()}. Give a data_folder of .npy, .npz or .tfrec files that hold "
            f"such, or of pictures with --pixel_range, or if they are waveforms, of audio with --sample_rate.{tables}"
        )
    for clip in auricle.scan(hparams):
        overlap = hparams["window_overlap"] if clip.split == "train" else 0.0
        clip.labels = {}
        yield from [clip] if clip.reason else clip.windows(inputs.samples / inputs.sample_rate, overlap)


def _other_files(hparams: Mapping[str, Any], inputs: Inputs) -> list[str]:
    """Pictures count once their scaling is stated. Without it, those beside arrays are taken for plots."""
    paths = data_files(hparams, lambda name: has_array_suffix(name) or is_tfrecord(name) or is_picture(name))
    others = [path for path in paths if not is_picture(path)]
    if inputs.scaling:
        if others == paths:
            raise auricle.InputError(
                f"pixel_range is for picture files, and {data_root(hparams)} has none. Leave it out."
            )
        return paths
    if paths and not others and inputs.channel_axis is not None:
        raise auricle.InputError(
            f"{data_root(hparams)} holds pictures, and the model does not say how it wants them scaled. Give the "
            "values of black and white, such as --pixel_range=[0,255], [0,1] or [-1,1]."
        )
    if others and others != paths:
        auricle.log.info("%d pictures are passed over, as no pixel_range is given.", len(paths) - len(others))
    return others


def _examples(path: str, inputs: Inputs, hparams: Mapping[str, Any]) -> Iterator[auricle.Clip]:
    root = data_root(hparams)
    try:
        if is_picture(path):
            split = split_of_file(path, "", hparams, by_name=False)
            yield _checked(auricle.Clip(path, relative_name(path, root), split, stop=1), inputs)
        elif is_tfrecord(path):
            for clip in row_clips(path, "", range(count_records(path)), split_of_file(path, "", hparams), root):
                yield _checked(clip, inputs)
        else:
            for member, rows in inputs.arrays(path).items():
                count = len(rows[inputs.first])
                yield from row_clips(path, member, range(count), split_of_file(path, member, hparams), root)
    except auricle.AudioError as error:
        yield auricle.Clip(path).rejected(error.reason, error.detail)


def _checked(clip: auricle.Clip, inputs: Inputs) -> auricle.Clip:
    try:
        inputs.read(clip)
    except auricle.AudioError as error:
        return clip.rejected(error.reason, error.detail)
    return clip
