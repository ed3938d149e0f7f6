"""From a folder of audio or images to manifests with one row for each 8-bit array."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

import auricle
from auricle.data import (
    assign_splits,
    data_files,
    data_root,
    given_tables,
    has_audio_suffix,
    is_picture,
    relative_name,
    split_of_file,
)
from auricle.export import read_export_config
from auricle.reporting import progress_bar
from diffusion_images import MAX_SIDE, holds_images, open_images, read_image
from diffusion_model import KIND, SPECTROGRAM_KEYS, DataFormat
from diffusion_spectrograms import Spectrograms


def prepare(hparams: Mapping[str, Any]) -> Iterator[auricle.Clip]:
    data = _data_format(hparams)
    clips = _patches(hparams, data.spectrograms) if data.spectrograms else _images(hparams, data.shape)
    for clip in clips:
        clip.labels = {"array": clip.labels.get("array", ""), "shape": "x".join(map(str, data.shape))}
        yield clip


def _data_format(hparams: Mapping[str, Any]) -> DataFormat:
    if hparams["init_from"]:
        return DataFormat.of(read_export_config(hparams["init_from"], KIND))
    kind, has_tables = hparams["data_kind"], bool(given_tables(hparams))
    if kind == "audio" or (kind == "auto" and (has_tables or data_files(hparams, has_audio_suffix))):
        spectrograms = Spectrograms(*(hparams[key] for key in SPECTROGRAM_KEYS))
        return DataFormat(spectrograms.shape, spectrograms)
    for path in data_files(hparams, lambda name: holds_images(name) and not is_picture(name)):
        try:
            shape = next(iter(open_images(path).values())).shape[1:]
        except (auricle.AudioError, StopIteration):
            continue  # it is rejected below
        if max(shape[1:]) > MAX_SIDE:
            raise auricle.InputError(
                f"{path} has images of {list(shape)}, and the limit is {MAX_SIDE} a side. Scale them."
            )
        return DataFormat(shape, None)
    return DataFormat((1 if hparams["grey"] else 3, hparams["image_size"], hparams["image_size"]), None)


def _patches(hparams: Mapping[str, Any], spectrograms: Spectrograms) -> Iterator[auricle.Clip]:
    for clip in auricle.scan(hparams):
        overlap = hparams["patch_overlap"] if clip.split == "train" else 0.0
        yield from [clip] if clip.reason else spectrograms.patches(clip, overlap)


def _images(hparams: Mapping[str, Any], shape: tuple[int, ...]) -> Iterator[auricle.Clip]:
    paths, root = data_files(hparams, holds_images), data_root(hparams)
    names = [os.path.basename(path) for path in paths]
    clips: list[auricle.Clip] = []
    for path, name in zip(progress_bar("Scanning", len(paths), " files", iterable=paths), names, strict=True):
        # MNIST's test file is all there is to train on, if it is alone.
        is_mnist_test = name.startswith("t10k-") and any(other.startswith("train-") for other in names)
        if not name.endswith("-ubyte.gz") or not os.path.isfile(path[:-3]):  # else its unpacked copy is read
            for member, own in groupby(image_clips(path, shape, root), lambda clip: clip.labels.get("array", "")):
                split = split_of_file(path, member, hparams, by_name=not is_picture(path))
                clips += (replace(clip, split="test" if is_mnist_test else split) for clip in own)
    if last := hparams["test_last"]:
        for clip in [clip for clip in clips if not clip.reason and clip.split in ("", "train")][-last:]:
            clip.split = "test"
    return assign_splits(hparams, clips)


def image_clips(path: str, shape: tuple[int, ...], root: str) -> Iterator[auricle.Clip]:
    """One for each image in a file, or one that is rejected."""
    whole = auricle.Clip(path, relative_name(path, root), stop=1)
    try:
        if is_picture(path):
            read_image(whole, shape)
            yield whole
            return
        for member, images in open_images(path).items():
            if images.shape[1:] != shape:
                raise auricle.AudioError("another shape", f"{list(images.shape[1:])} is not {list(shape)}")
            yield from auricle.row_clips(path, member, range(len(images)), "", root)
    except auricle.AudioError as error:
        yield whole.rejected(error.reason, error.detail)
