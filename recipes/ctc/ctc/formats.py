"""A file's transcript as text, JSON lines, subtitles, or a draft for ELAN or Praat."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from auricle.data.annotations import Annotation, srt_text, vtt_text
from auricle.files import shareable_path
from auricle.inference import TimedWord, Transcript

from .annotations import draft_text

SUFFIXES = {"text": ".txt", "jsonl": ".jsonl", "srt": ".srt", "vtt": ".vtt", "eaf": ".eaf", "textgrid": ".TextGrid"}
_PAUSE_SECONDS = 0.8
_CUE_SECONDS = 6.0
_CUE_CHARACTERS = 80


def format_transcript(kind: str, transcript: Transcript, folder: Path | None = None) -> str:
    """`folder` is where it is to lie, unless it is printed."""
    if kind in ("eaf", "textgrid"):
        return draft_text(kind, transcript, folder or Path())
    if kind == "text":
        return f"{transcript.text}\n"
    if kind == "jsonl":
        words = [dict(zip(("word", "start", "end", "confidence"), word, strict=True)) for word in transcript.words]
        file = shareable_path(transcript.file, folder) if folder and os.path.isabs(transcript.file) else transcript.file
        return json.dumps({"file": file, "text": transcript.text, "words": words}, ensure_ascii=False) + "\n"
    heard = [word for word in transcript.words if word.end > word.start]
    cues = [
        Annotation(cue[0].start, cue[-1].end, transcript.separator.join(word.text for word in cue))
        for cue in _cues(heard)
    ]
    return vtt_text(cues) if kind == "vtt" else srt_text(cues)


def output_name(name: str, kind: str) -> str:
    """Praat and the corpus reader pair a TextGrid with the recording of the same stem."""
    return str(Path(name).with_suffix(SUFFIXES[kind])) if kind in ("eaf", "textgrid") else name + SUFFIXES[kind]


def _cues(words: list[TimedWord]) -> Iterator[list[TimedWord]]:
    """A subtitle ends at a pause, or when it would be too long to read."""
    cue: list[TimedWord] = []
    for word in words:
        if cue and (
            word.start - cue[-1].end > _PAUSE_SECONDS
            or word.end - cue[0].start > _CUE_SECONDS
            or sum(len(each.text) + 1 for each in cue) + len(word.text) > _CUE_CHARACTERS
        ):
            yield cue
            cue = []
        cue.append(word)
    if cue:
        yield cue
