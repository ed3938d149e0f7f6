"""From a folder of audio or images to manifests with one row for each 8-bit array."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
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
    measure_audio,
    relative_name,
    row_clips,
    split_of_file,
)
from auricle.export import read_export_config
from auricle.reporting import progress_bar

from .images import MAX_SIDE, holds_images, open_images, read_image, without_copies
from .model import KIND, SPECTROGRAM_KEYS, DataFormat
from .spectrograms import Spectrograms

_ARCHIVES = (".tar.gz", ".tgz", ".zip")


def prepare(hparams: Mapping[str, Any]) -> Iterator[auricle.Clip]:
    data = _data_format(hparams)
    if data.spectrograms and hparams["test_on_valid"]:
        raise auricle.InputError("test_on_valid is for images. Give the audio to test on as --test_csv, or in test/.")
    clips = _patches(hparams, data.spectrograms) if data.spectrograms else _images(hparams, data.shape)
    for clip in clips:
        clip.labels = {"array": clip.labels.get("array", ""), "shape": "x".join(map(str, data.shape))}
        yield clip


def _data_format(hparams: Mapping[str, Any]) -> DataFormat:
    if hparams["init_from"]:
        return DataFormat.of(read_export_config(hparams["init_from"], KIND))
    if _is_audio(hparams):
        spectrograms = Spectrograms(*(hparams[key] for key in SPECTROGRAM_KEYS))
        return DataFormat(spectrograms.shape, spectrograms)
    for path in data_files(hparams, lambda name: holds_images(name) and not is_picture(name)):
        try:
            shape = next(iter(open_images(path).values())).shape[1:]
        except (auricle.AudioError, StopIteration):
            continue  # it is rejected below
        if max(shape[1:]) > MAX_SIDE:
            raise auricle.InputError(
                f"{path} is read as images of {list(shape)}, and the limit is {MAX_SIDE} a side. Scale them. If each "
                "row is a flattened image, reshape the array to [images, height, width, channels]."
            )
        return DataFormat(shape, None)
    return DataFormat((1 if hparams["grey"] else 3, hparams["image_size"], hparams["image_size"]), None)


def _is_audio(hparams: Mapping[str, Any]) -> bool:
    kind = hparams["data_kind"]
    if kind == "audio" or (kind == "auto" and (given_tables(hparams) or data_files(hparams, has_audio_suffix))):
        return True
    if data_files(hparams, holds_images):
        return False
    if archives := data_files(hparams, lambda name: name.lower().endswith(_ARCHIVES)):
        raise auricle.InputError(f"{archives[0]} is an archive, and no data lies beside it. Unpack it.")
    if kind == "images":
        raise auricle.InputError(
            f"No images were found in {data_root(hparams)}. Give a data_folder with picture files, .npy or .npz "
            "arrays, or the files of MNIST, CIFAR-10 or ImageNet-32 under their published names."
        )
    return True  # it may lie in shards


def _patches(hparams: Mapping[str, Any], spectrograms: Spectrograms) -> Iterator[auricle.Clip]:
    for clip in auricle.scan(hparams):
        overlap = hparams["patch_overlap"] if clip.split == "train" else 0.0
        yield from [clip] if clip.reason else spectrograms.patches(clip, overlap)


def _images(hparams: Mapping[str, Any], shape: tuple[int, ...]) -> Iterator[auricle.Clip]:
    clips: Iterable[auricle.Clip] = _in_named_splits(hparams, shape)
    if last := hparams["test_last"]:
        clips = list(clips)
        for clip in [clip for clip in clips if not clip.reason and clip.split in ("", "train")][-last:]:
            clip.split = "test"
    return assign_splits(hparams, clips)


def _in_named_splits(hparams: Mapping[str, Any], shape: tuple[int, ...]) -> Iterator[auricle.Clip]:
    """Each image, in the split that the name of its folder, file or array gives it, if any."""
    paths = without_copies(data_files(hparams, holds_images))
    root = data_root(hparams)
    # MNIST's test file is all there is to train on, if it is alone.
    has_training_file = any(os.path.basename(path).startswith("train-") for path in paths)
    for path in progress_bar("Scanning", len(paths), " files", iterable=paths):
        is_mnist_test = has_training_file and os.path.basename(path).startswith("t10k-")
        for member, clips in groupby(image_clips(path, shape, root), lambda clip: clip.labels.get("array", "")):
            split = split_of_file(path, member, hparams, by_name=not is_picture(path))
            if is_mnist_test or (split == "valid" and hparams["test_on_valid"]):
                split = "test"
            for clip in clips:
                clip.split = split
                yield clip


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
            yield from row_clips(path, member, range(len(images)), "", root)
    except auricle.AudioError as error:
        yield whole.rejected(error.reason, error.detail)


def is_data_for(data: DataFormat) -> Callable[[str], bool]:
    """Which names in a folder a model of that data can read."""
    return has_audio_suffix if data.spectrograms else holds_images


def examples_of(path: str, data: DataFormat, channel: int | None = None) -> list[auricle.Clip]:
    """All patches or images of a file that a command was given."""
    if data.spectrograms:
        rate, length = measure_audio(path, channel)
        return list(data.spectrograms.patches(auricle.Clip(path, "", "", length / rate, 0, length, channel=channel)))
    clips = list(image_clips(path, data.shape, "")) or [auricle.Clip(path).rejected("empty", "it has no images")]
    if clips[-1].reason:
        raise auricle.AudioError(clips[-1].reason, clips[-1].detail)
    return clips
