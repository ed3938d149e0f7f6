"""The last step of every scan: nothing that is validated or tested on is learnt from, under any name or encoding."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from auricle.data.audio_index import AudioIndex, Overlap, times_of
from auricle.data.cleaning.fingerprints import FINGERPRINTS
from auricle.data.cleaning.listening import CACHE_NAME, Listen, listening
from auricle.data.clip import RESERVED, TRAINED_ON, Clip
from auricle.data.passages import Passage, is_audio, passages
from auricle.data.scanning import cache_of
from auricle.data.spool import spooled
from auricle.options import Options

log = logging.getLogger(__name__)

HELD_OUT = "held out"
TRAINED_FINGERPRINTS = "trained.fingerprints"  # among the manifests: arrays in NumPy's format, one after the other
_TOUCHING_SECONDS = 0.1  # neighbouring clips may share so much, as times are rounded
_SLIVER_SECONDS = 0.6  # what is left beside held-out audio is mostly its own edge


def without_held_out(clips: Iterable[Clip], options: Options, trained_fingerprints: BinaryIO) -> Iterator[Clip]:
    """The held-out side wins. A clip with labels goes whole, and of any other only the stretch that overlaps.

    The fingerprints of what is left to learn from are written to `trained_fingerprints`.
    """
    lost_clips = 0
    lost_seconds = 0.0
    with spooled(clips) as again, _listening(options) as listen:
        index = _index_of(again(), listen)
        for passage in passages((clip for clip in again() if clip.split != RESERVED), listen):
            for clip, parts in _checked(passage, index, max(options.min_duration, _SLIVER_SECONDS)):
                lost = [] if clip.reason else [part.duration for part in parts if part.reason]
                lost_clips += bool(lost)
                lost_seconds += sum(lost)
                for part in parts:
                    if (
                        is_audio(part)
                        and not part.is_held_out
                        and (fingerprints := passage.fingerprints_of(part)) is not None
                    ):
                        np.save(trained_fingerprints, fingerprints)
                yield from parts
    if lost_clips:
        log.warning(
            "%d clips to learn from hold validation or test audio. Those %.1f s are left out, and are in rejected.csv.",
            lost_clips,
            lost_seconds,
        )


def with_trained_apart(
    clips: Iterable[Clip], options: Options, trained_fingerprints: Path | None, trained: Iterable[Clip] = ()
) -> Iterator[Clip]:
    """For an evaluation: held-out clips that a model has learnt from move to a split of their own.

    What it learnt from is known by a run's `trained_fingerprints`, and else by its `trained` clips.
    """
    with spooled(clips) as again, _listening(options) as listen:
        index = _index_of(again(), listen)
        if trained_fingerprints:
            overlaps = (
                overlap
                for fingerprints in _read_fingerprints(trained_fingerprints)
                for overlap in index.by_sound(fingerprints)
            )
        else:
            overlaps = (
                each for passage in passages(trained, listen) for _, own in _overlaps(passage, index) for each in own
            )
        known = {overlap.original.stretch for overlap in overlaps}
        for clip in again():
            if clip.split != RESERVED:
                is_known = not clip.reason and clip.is_held_out and clip.stretch in known
                yield replace(clip, split=TRAINED_ON) if is_known else clip


def _listening(options: Options) -> AbstractContextManager[Listen | None]:
    if options.match_held_out == "path":
        return nullcontext()
    return listening([FINGERPRINTS], options.channel, cache_of(options, CACHE_NAME), "Fingerprinting")


def _index_of(clips: Iterable[Clip], listen: Listen | None) -> AudioIndex:
    held_out = (replace(clip, labels={}) for clip in clips if clip.is_held_out and is_audio(clip))
    return AudioIndex((clip, each.fingerprints_of(clip)) for each in passages(held_out, listen) for clip in each.clips)


def _overlaps(passage: Passage, index: AudioIndex) -> Iterator[tuple[Clip, list[Overlap]]]:
    """Each clip, with what it shares with the index. Those that are held out themselves share nothing."""
    found: list[Overlap] = []
    if passage.whole and not all(clip.is_held_out for clip in passage.clips):
        found = index.by_span(passage.whole)
        if passage.fingerprints is not None:
            by_span = list(found)
            found += [
                each for each in index.by_sound(passage.fingerprints, passage.start) if not _is_itself(each, by_span)
            ]
    for clip in passage.clips:
        yield clip, [] if clip.is_held_out else [each for each in found if _shares_audio(clip, each)]


def _is_itself(by_sound: Overlap, by_span: list[Overlap]) -> bool:
    """A passage may run across a held-out clip of its own recording, whose exact times are known."""
    middle = (by_sound.start + by_sound.end) / 2
    return any(each.original is by_sound.original and each.start <= middle <= each.end for each in by_span)


def _shares_audio(clip: Clip, overlap: Overlap) -> bool:
    start, end = times_of(clip)
    shared = min(end, overlap.end) - max(start, overlap.start)
    return shared > min(_TOUCHING_SECONDS, clip.duration / 2, (overlap.end - overlap.start) / 2)


def _checked(passage: Passage, index: AudioIndex, shortest: float) -> Iterator[tuple[Clip, list[Clip]]]:
    """Each clip, with what becomes of it."""
    for clip, overlaps in _overlaps(passage, index):
        if not overlaps:
            yield clip, [clip]
        elif clip.labels:
            yield clip, [_rejected(clip, overlaps[0].original)]
        else:
            yield clip, list(_cut(clip, overlaps, shortest))


def _cut(clip: Clip, overlaps: list[Overlap], shortest: float) -> Iterator[Clip]:
    assert clip.stop is not None
    rate = clip.rate
    reached = clip.start
    for overlap in sorted(overlaps, key=lambda each: each.start):
        start = round(overlap.start * rate)
        stop = round(overlap.end * rate)
        if start - reached >= shortest * rate:
            yield clip.part(reached, start)
            reached = start
        if clip.stop - stop < shortest * rate:
            stop = clip.stop
        if stop > reached:
            yield _rejected(clip.part(reached, stop), overlap.original)
            reached = stop
    if reached < clip.stop:
        yield clip.part(reached, clip.stop)


def _rejected(clip: Clip, original: Clip) -> Clip:
    start, end = times_of(clip)
    side = "which the recogniser holds out" if original.split == RESERVED else f"of the {original.split} split"
    return clip.rejected(HELD_OUT, f"{start:.2f} to {end:.2f} s has audio of {original.path}, {side}")


def _read_fingerprints(path: Path) -> Iterator[np.ndarray]:
    size = path.stat().st_size
    with path.open("rb") as file:
        while file.tell() < size:
            yield np.load(file)
