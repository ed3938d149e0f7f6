"""A file's transcript as text, JSON lines, subtitles, or a draft for ELAN or Praat."""

import html
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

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
    blocks = ["WEBVTT\n\n"] if kind == "vtt" else []
    for number, cue in enumerate(_cues([word for word in transcript.words if word.end > word.start]), 1):
        times = f"{_clock(cue[0].start)} --> {_clock(cue[-1].end)}"
        line = transcript.separator.join(word.text for word in cue)
        line = re.sub(r"<(/?\w+)>", r"[\1]", line)  # a player would take <unk> for markup
        if kind == "vtt":
            blocks.append(f"{times}\n{html.escape(line, quote=False)}\n\n")
        else:
            blocks.append(f"{number}\n{times.replace('.', ',')}\n{line}\n\n")
    return "".join(blocks)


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


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"
