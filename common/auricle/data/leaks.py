"""Keeping a corrected draft of a held-out recording out of training."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from auricle.data.clip import Clip
from auricle.data.file_facts import sample_content

log = logging.getLogger(__name__)

_FROM_ANNOTATIONS = re.compile(r"\.(eaf|textgrid), tier ", re.IGNORECASE)


def without_held_out_annotations(clips: Iterable[Clip]) -> Iterator[Clip]:
    """Reject training annotations of audio that is validated or tested on. A copy is known by its bytes."""
    held_out, waiting = list[Clip](), list[Clip]()
    for clip in clips:
        if not clip.reason and clip.split != "train":
            held_out.append(clip)
        if waiting or _is_annotation_to_learn(clip):
            waiting.append(clip)  # in order, until every held-out clip is known
        else:
            yield clip
    if waiting:
        yield from _checked(waiting, held_out)


def _is_annotation_to_learn(clip: Clip) -> bool:
    return not clip.reason and clip.split == "train" and bool(_FROM_ANNOTATIONS.search(clip.source))


def _checked(clips: list[Clip], held_out: list[Clip]) -> Iterator[Clip]:
    content_of, by_content, leaks = cache(sample_content), defaultdict(list), 0
    for clip in held_out:
        by_content[content_of(clip.path)].append(clip)
    for clip in clips:
        same_recording = by_content[content_of(clip.path)] if _is_annotation_to_learn(clip) else []
        same = next((other for other in same_recording if _overlap(clip, other)), None)
        leaks += same is not None
        yield clip.rejected("held out", f"it is {same.path}, of the {same.split} split") if same else clip
    if leaks:
        log.warning("%d annotations are of validation or test audio, and are not trained on.", leaks)


def _overlap(first: Clip, second: Clip) -> bool:
    return max(first.start, second.start) < min(first.stop or 0, second.stop or 0)
