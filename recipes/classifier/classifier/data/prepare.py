"""From one or several labelled data sets to manifests, with annotated recordings cut into windows."""

import json
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

import auricle
from auricle.data import data_sets, split_by_class
from auricle.data.annotations import Selection

from ..frozen.embedder import EMBEDDER_KEYS, Embedder
from ..start import open_start
from .labels import Labeller, classes_asked_about, labels_of

SET_KEYS = ("classes", "label_column", "label_separator", "audio_column", "group_column", "valid_fold", "test_fold")


def prepare(hparams: Mapping[str, Any]) -> Iterator[auricle.Clip]:
    sets = data_sets(hparams, SET_KEYS)
    window = cache(partial(_window, hparams))
    for each in sets:
        labeller = Labeller(each.hparams, each.split)
        if hparams["stratify"]:
            unsplit = ChainMap({"valid_share": 0.0, "test_share": 0.0}, each.hparams)  # type: ignore[arg-type]
            scanned = auricle.scan(unsplit, annotate=labeller, lists_annotations=False)
            clips = iter(split_by_class(each.hparams, scanned, partial(_strata, labeller)))
        else:
            clips = auricle.scan(each.hparams, annotate=labeller, lists_annotations=False)
        for clip in clips:
            clip.labels["set"] = each.name
            clip.id = f"{each.name}/{clip.id}" if len(sets) > 1 else clip.id
            if clip.reason or clip.path not in labeller.selections:
                yield clip
            else:
                seconds, rate = window()
                _check_audible(labeller.selections[clip.path], rate, clip.rate)
                yield from _windows(clip, seconds, labeller.selections[clip.path], labeller, hparams)


def _strata(labeller: Labeller, clip: auricle.Clip) -> set[str] | None:
    """What a clip counts as in the split. A folder of hard negatives only trains, as in BirdNET."""
    if clip.path in labeller.selections:
        return set(json.loads(labeller.encode(each.text for each in labeller.selections[clip.path].values()))) or {""}
    present = set(labels_of(clip))
    asked = set(classes_asked_about(clip))
    if asked and not clip.source:
        return None
    return present | {f"\tnot {name}" for name in asked - present} or {""}


def _window(hparams: Mapping[str, Any]) -> tuple[float, int]:
    """Its seconds and its sample rate. A frozen model, or an export that is carried on, has its own."""
    if hparams["embedder"]:
        named = (hparams[key] for key in EMBEDDER_KEYS)
        opened = Embedder(*named, seconds=hparams["window_seconds"]).open()  # type: ignore[misc]
        return opened.seconds, opened.sample_rate
    start = open_start(hparams["init_from"])
    design = start.design if start else hparams
    return design["window_seconds"], design["sample_rate"]


def _check_audible(selections: dict[str, Selection], rate: int, recorded_at: int) -> None:
    """A sound above half the model's rate is resampled away, and the model would learn from what is left."""
    for source, selection in selections.items():
        if selection.low_hertz >= rate / 2 and recorded_at > rate:
            raise auricle.InputError(
                f"{source}: this sound lies above {selection.low_hertz:,.0f} Hz, and at sample_rate={rate} the model "
                f"hears only up to {rate // 2:,} Hz. Train a new model with --sample_rate={recorded_at}."
            )


def _windows(
    clip: auricle.Clip,
    seconds: float,
    selections: dict[str, Selection],
    labeller: Labeller,
    hparams: Mapping[str, Any],
) -> Iterator[auricle.Clip]:
    """A window has the labels of the selections that overlap it enough. With none, it is a negative example."""
    assert clip.stop is not None
    rate = clip.rate
    seconds = min(seconds, clip.duration)
    for source, (start, *_) in selections.items():
        if start * rate >= clip.stop and clip.start == 0:
            yield replace(clip, source=source, duration=0.0).rejected("past the end", f"it begins at {start:g} s")
    sources = list(selections)
    begins = np.array([each.start for each in selections.values()], float)
    ends = np.array([each.end for each in selections.values()], float)
    needed = np.minimum(np.minimum((ends - begins) / 2, seconds / 2), hparams["raven_min_seconds"])
    windows = list(clip.windows(seconds, hparams["raven_overlap"] if clip.split == "train" else 0.0))
    if windows[1:] and windows[-1].start - windows[-2].start <= hparams["raven_sliver"] * seconds * rate:
        windows.pop()  # it would be the same audio again
    for window in windows:
        overlap = np.minimum(ends, window.start / rate + seconds) - np.maximum(begins, window.start / rate)
        heard = {sources[at]: selections[sources[at]].text for at in np.flatnonzero(overlap >= needed)}
        window.labels = clip.labels | {"label": labeller.encode(heard.values())}
        unnamed = next((source for source, label in heard.items() if not label), None)  # a sound, so not a negative
        yield window.rejected("no label", f"the selection at {unnamed} has none") if unnamed else window
