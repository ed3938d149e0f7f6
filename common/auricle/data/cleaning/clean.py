"""From measured clips to the parts of them that stay, and to rejections that say why the others go."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from auricle.data.cleaning.fingerprints import FINGERPRINTS, QUIET
from auricle.data.cleaning.listening import FRAME_SECONDS, FrameFeatures, Listen, frames_of, listening
from auricle.data.cleaning.repeats import Repeat, find_repeats
from auricle.data.cleaning.speech import SPEECH, runs, speech_spans
from auricle.data.clip import Clip
from auricle.data.spool import in_chunks
from auricle.errors import AudioError, InputError
from auricle.options import Options

log = logging.getLogger(__name__)

NO_SPEECH = "no speech"
REPEAT = "repeat"
_MOST_HOURS = 10_000  # of which all fingerprints are in memory, at 0.5 MB an hour
_SLIVER_SECONDS = 0.6  # what is left beside a repeat is mostly its own edge
_Part = tuple[Clip, np.ndarray | None]  # with its fingerprints, if it is to be searched for repeats


def cleaned(clips: Iterable[Clip], options: Options, may_cut: bool, cache: Path | None) -> Iterator[Clip]:
    """Unless it `may_cut`, a clip stays or goes whole, as its labels are for all of it."""
    senses = [SPEECH] * options.speech_only + [FINGERPRINTS] * options.drop_duplicates
    with listening(senses, options.channel, cache) as listen:
        parts = (part for clip, heard in _heard(clips, listen) for part in _speech_of(clip, heard, options, may_cut))
        if not options.drop_duplicates:
            yield from (clip for clip, _ in parts)
            return
        search = _Search(list(parts))
    yield from search.without_repeats(may_cut)


def _heard(clips: Iterable[Clip], listen: Listen) -> Iterator[tuple[Clip, FrameFeatures]]:
    for chunk in in_chunks(clips):
        answers = listen([clip for clip in chunk if not clip.reason])
        for clip in chunk:
            heard = {} if clip.reason else next(answers)
            yield (clip.rejected(heard.reason, heard.detail), {}) if isinstance(heard, AudioError) else (clip, heard)


def _speech_of(clip: Clip, heard: FrameFeatures, options: Options, may_cut: bool) -> Iterator[_Part]:
    fingerprints = heard.get(FINGERPRINTS.name)
    if SPEECH.name not in heard:
        yield clip, fingerprints
        return
    longest = min(options.speech_max_seconds, options.max_duration or np.inf)
    spans = speech_spans(heard[SPEECH.name], options.speech_threshold, options.speech_pause_seconds, longest)
    if not may_cut:
        is_kept = spans or clip.split in ("valid", "test")  # leaving out the hard ones would flatter the scores
        yield (clip, fingerprints) if is_kept else (clip.rejected(NO_SPEECH, "none was heard in it"), None)
        return
    is_speech = np.zeros(frames_of(clip), bool)
    for span in spans:
        is_speech[span.start : span.stop] = True
    for span in sorted([*spans, *runs(~is_speech)], key=lambda span: span.start):
        part = _part(clip, span)
        if is_speech[span.start]:
            yield part, None if fingerprints is None else fingerprints[span.start : span.stop]
        else:
            yield part.rejected(NO_SPEECH, _times(part)), None


def _part(clip: Clip, frames: range, count: int | None = None) -> Clip:
    """The last of a clip's `count` frames runs to its end."""
    assert clip.stop is not None
    start, stop = (clip.start + round(frame * FRAME_SECONDS * clip.rate) for frame in (frames.start, frames.stop))
    stop = clip.stop if frames.stop >= (count or frames_of(clip)) else stop
    if (start, stop) == (clip.start, clip.stop):
        return clip
    return replace(clip.part(start, stop), labels={})  # a transcript would not be that of the part


def _times(clip: Clip) -> str:
    start = clip.start / clip.rate
    return f"{start:.2f} to {start + clip.duration:.2f} s"


class _Search:
    """The first copy stays. Test and validation clips come first, so it is the training copy that goes."""

    def __init__(self, parts: list[_Part]) -> None:
        self.parts = parts
        fingerprints = dict[tuple[object, ...], np.ndarray]()
        self.clips: list[Clip] = []  # in the order of the row; rows that name the same audio are there once
        by_split = sorted(parts, key=lambda part: {"test": 0, "valid": 1}.get(part[0].split, 2))
        for clip, own in by_split:
            if own is not None and fingerprints.setdefault(clip.stretch, own) is own:
                self.clips.append(clip)
        self.bounds = np.cumsum([0, *map(len, fingerprints.values())])
        if self.bounds[-1] * FRAME_SECONDS > 3600 * _MOST_HOURS:
            raise InputError(
                f"drop_duplicates takes up to {_MOST_HOURS:,} hours. Clean the data in parts, or without it."
            )
        self.row = np.concatenate([np.empty(0, FINGERPRINTS.dtype), *fingerprints.values()])

    def without_repeats(self, may_cut: bool) -> Iterator[Clip]:
        repeats: dict[tuple[object, ...], list[Repeat]] = defaultdict(list)
        for repeat in find_repeats(self.row, self.bounds):
            (clip, time) = self._place(repeat.frames.start)
            (original, then) = self._place(repeat.original)
            if clip.path != original.path or abs(time - then) > _SLIVER_SECONDS:  # or two rows just overlap
                repeats[clip.stretch].append(repeat)
        partly = 0
        for clip, _ in self.parts:
            if clip.reason or clip.stretch not in repeats:
                yield clip
            elif may_cut:
                yield from self._cut(clip, repeats[clip.stretch])
            elif main := self._main_repeat(repeats[clip.stretch]):
                yield clip.rejected(REPEAT, self._describe(clip, main))
            else:
                partly += 1
                yield clip
        if partly:
            log.warning("%d labelled clips repeat a small part of another. They stay, as labels cannot be cut.", partly)

    def _span_at(self, frame: int) -> tuple[int, range]:
        number = int(self.bounds.searchsorted(frame, "right")) - 1
        return number, range(self.bounds[number], self.bounds[number + 1])

    def _place(self, frame: int) -> tuple[Clip, float]:
        """The clip, and the time in its recording."""
        number, span = self._span_at(frame)
        clip = self.clips[number]
        return clip, clip.start / clip.rate + (frame - span.start) * FRAME_SECONDS

    def _describe(self, clip: Clip, repeat: Repeat) -> str:
        original, time = self._place(repeat.original)
        return f"{_times(clip)} was heard in {original.path}, at {time:.2f} s"

    def _cut(self, clip: Clip, repeats: list[Repeat]) -> Iterator[Clip]:
        _, span = self._span_at(repeats[0].frames.start)
        is_repeat = np.zeros(len(span), bool)
        for repeat in repeats:
            is_repeat[repeat.frames.start - span.start : repeat.frames.stop - span.start] = True
        for rest in runs(~is_repeat):
            is_repeat[rest.start : rest.stop] = len(rest) * FRAME_SECONDS < _SLIVER_SECONDS
        for frames in sorted(runs(is_repeat) + runs(~is_repeat), key=lambda frames: frames.start):
            part = _part(clip, frames, len(span))
            inside = (each for each in repeats if each.frames.start - span.start in frames)
            yield part.rejected(REPEAT, self._describe(part, next(inside))) if is_repeat[frames.start] else part

    def _main_repeat(self, repeats: list[Repeat]) -> Repeat | None:
        """The longest, if half of this clip's sound or of its original's is repeated."""

        def sounding(frames: range) -> int:
            return int(np.count_nonzero(self.row[frames.start : frames.stop] != QUIET))

        longest = max(repeats, key=lambda repeat: len(repeat.frames))
        own, theirs = (sounding(self._span_at(frame)[1]) for frame in (longest.frames.start, longest.original))
        repeated = sum(sounding(repeat.frames) for repeat in repeats)
        return longest if 2 * repeated >= own or 2 * sounding(longest.frames) >= theirs else None
