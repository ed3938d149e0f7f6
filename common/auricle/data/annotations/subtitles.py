"""Subtitles in SRT and WebVTT."""

import html
import re
from collections.abc import Iterable

from auricle.data.annotations.tiers import Annotation


def srt_text(cues: Iterable[Annotation]) -> str:
    """Subtitles as an SRT file."""
    return "".join(
        f"{number}\n{_times(cue).replace('.', ',')}\n{_without_tags(cue.text)}\n\n"
        for number, cue in enumerate(cues, 1)
    )


def vtt_text(cues: Iterable[Annotation]) -> str:
    """Subtitles as a WebVTT file."""
    blocks = (f"{_times(cue)}\n{html.escape(_without_tags(cue.text), quote=False)}\n\n" for cue in cues)
    return "WEBVTT\n\n" + "".join(blocks)


def _without_tags(text: str) -> str:
    """A player would take <unk> for markup."""
    return re.sub(r"<(/?\w+)>", r"[\1]", text)


def _times(cue: Annotation) -> str:
    return f"{_clock(cue.start)} --> {_clock(cue.end)}"


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"
