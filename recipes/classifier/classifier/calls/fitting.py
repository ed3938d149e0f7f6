"""Fitting frame-level heads to the times of the training recordings' labels."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

import auricle
from auricle.data import derive_rng, measure_audio
from auricle.data.annotations import Annotation
from auricle.files import Outputs
from auricle.reporting import progress_bar

from ..data.labels import Labeller, class_name
from .head import FRAME_HEADS, Example, FrameHead, frame_features, packed_heads
from .locate import MARGIN
from .spectrum import Spectrum

FEWEST_CALLS = 10
_MOST_STRETCHES = 150  # around a class's own calls; half as many are around other classes'
_FRAMES_OF_EACH = 200
Timed = dict[str, list[Annotation]]  # by recording


def save_frame_heads(
    outputs: Outputs, hparams: Any, datasets: Mapping[str, auricle.Dataset], design: Mapping[str, Any]
) -> None:
    """Into the run folder, as an export reads no data."""
    try:
        timed = timed_labels(hparams.data_sets, datasets) if hparams.frame_heads else {}
    except auricle.InputError as error:  # the run took its labels from elsewhere, and must not be lost for this
        auricle.log.warning("No frame-level head is fitted: %s", error)
        timed = {}
    classes = hparams.heads[0].classes
    if heads := fit_heads(timed, classes, design["sample_rate"], design["window_seconds"], hparams.channel):
        auricle.log.info("%d of the %d classes have a frame-level head, for --calls.", len(heads), len(classes))
        with outputs.file(FRAME_HEADS) as file:
            file.write(packed_heads(heads))
    elif outputs.holds_own(FRAME_HEADS):
        (outputs.folder / FRAME_HEADS).unlink()


def timed_labels(sets: Iterable[Any], datasets: Mapping[str, auricle.Dataset]) -> Timed:
    """Of the training recordings. Nothing is learnt from those that are held out."""
    paths = {
        split: {dataset.manifest[row].path for row in range(len(dataset.manifest))}
        for split, dataset in datasets.items()
    }
    trained = paths.pop("train")
    held_out = set[str]().union(*paths.values())
    timed: Timed = {}
    for each in (each for each in sets if each.hparams["data_folder"]):
        found = Labeller(each.hparams, each.split).read_selections(sorted(trained | held_out))
        for path in sorted(found.keys() & trained - held_out):
            timed[path] = [Annotation(row.start, row.end, class_name(row.text)) for row in found[path].values()]
    return timed


def fit_heads(
    timed: Timed, classes: Collection[str], rate: int, window: float, channel: int | None
) -> dict[str, FrameHead]:
    """For each class with enough calls. Labels that span whole windows, as predict.py's do, time no call."""
    calls = defaultdict(list)
    for path, labels in timed.items():
        for label in labels:
            calls[label.text].append((path, label))
    fitted = [
        name
        for name in classes
        if len(calls[name]) >= FEWEST_CALLS
        and np.mean([abs(label.end - label.start - window) < 0.01 for _, label in calls[name]]) < 0.5
    ]
    heads = {}
    bins = Spectrum(np.zeros(rate, np.float32), rate, window).excess.shape[1]
    with progress_bar("Frame heads", len(fitted), "class", transient=True) as bar:
        for name in fitted:
            rng = derive_rng("frame head", name)
            # Only where the class occurs is it certain that someone listened for it.
            annotated = dict.fromkeys(path for path, _ in calls[name])
            others = [(path, label) for path in annotated for label in timed[path] if label.text != name]
            examples = []
            for path, label in _some(calls[name], _MOST_STRETCHES, rng) + _some(others, _MOST_STRETCHES // 2, rng):
                own = [each for each in timed[path] if each.text == name]
                with suppress(auricle.AudioError):  # the scan has reported it, or a label past the recording's end
                    examples.append(_example(path, channel, label, own, rate, window, rng))
            if any(each.is_call.any() for each in examples) and not all(each.is_call.all() for each in examples):
                heads[name] = FrameHead.fit(examples, bins)
            bar.update()
    return heads


def _some(items: list[Any], most: int, rng: np.random.Generator) -> list[Any]:
    return [items[at] for at in rng.permutation(len(items))[:most]]


def _example(
    path: str,
    channel: int | None,
    around: Annotation,
    calls: list[Annotation],
    rate: int,
    window: float,
    rng: np.random.Generator,
) -> Example:
    """From as long a stretch as a detected window is looked at in."""
    own_rate, length = measure_audio(path, channel)
    begin = max(0.0, rng.choice([around.start, around.end]) - window * (MARGIN + rng.random()))
    stop = min(length, round((begin + window * (1 + 2 * MARGIN)) * own_rate))
    spectrum = Spectrum(auricle.read_audio(path, rate, round(begin * own_rate), stop, channel), rate, window)
    frames = rng.permutation(len(spectrum.excess))[:_FRAMES_OF_EACH]
    times = begin + frames[:, None] * spectrum.frame_seconds
    starts, ends = np.array([(each.start, each.end) for each in calls]).T
    return Example(frame_features(spectrum)[frames], ((times >= starts) & (times < ends)).any(1))
