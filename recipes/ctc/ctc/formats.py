"""A file's transcript as text, JSON lines, subtitles, speakers' turns, or a draft for ELAN or Praat."""

import argparse
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import auricle
from auricle.data.annotations import Annotation, Template, note_draft, rttm_text, srt_text, vtt_text
from auricle.files import shareable_path
from auricle.inference import Alignment, TimedWord, Transcript

from .annotations import Translate, draft_text
from .utterances import timelines

SUFFIXES = {"text": ".txt", "jsonl": ".jsonl", "srt": ".srt", "vtt": ".vtt", "eaf": ".eaf", "textgrid": ".TextGrid"}
SUFFIXES_BY_SPEAKER = SUFFIXES | {"rttm": ".rttm"}
_PAUSE_SECONDS = 0.8
_CUE_SECONDS = 6.0
_CUE_CHARACTERS = 80


def format_transcript(
    kind: str,
    transcript: Transcript,
    folder: Path | None = None,
    template: Template | None = None,
    translate: Translate = None,
) -> str:
    """`folder` is where it is to lie, unless it is printed."""
    if kind in ("eaf", "textgrid"):
        return draft_text(kind, transcript, folder or Path(), template, translate)
    if kind == "text":
        return _by_turn(transcript) if transcript.speakers else f"{transcript.text}\n"
    if kind == "rttm":
        text = rttm_text(transcript.file, transcript.turns)
    elif kind == "jsonl":
        text = _json_line(transcript, folder)
    else:
        text = _subtitles(kind, transcript)
    note_draft(text, SUFFIXES_BY_SPEAKER[kind], is_machines=not isinstance(transcript, Alignment))
    return text


def open_template(options: argparse.Namespace, by_speaker: bool) -> Template | None:
    """The one that a command's options name, if any."""
    if options.template and options.format not in (None, "eaf"):
        raise auricle.InputError(f"--template makes ELAN files, and not {options.format}. Leave --format out.")
    return Template(options.template, options.tier, by_speaker) if options.template else None


def output_name(name: str, kind: str) -> str:
    """Praat and the corpus reader pair a TextGrid with the recording of the same stem."""
    suffix = SUFFIXES_BY_SPEAKER[kind]
    return str(Path(name).with_suffix(suffix)) if kind in ("eaf", "textgrid") else name + suffix


def _json_line(transcript: Transcript, folder: Path | None) -> str:
    words = [dict(zip(("word", "start", "end", "confidence"), word, strict=True)) for word in transcript.words]
    for word, speaker in zip(words, transcript.speakers, strict=False):
        word["speaker"] = speaker
    file = shareable_path(transcript.file, folder) if folder and os.path.isabs(transcript.file) else transcript.file
    return json.dumps({"file": file, "text": transcript.text, "words": words}, ensure_ascii=False) + "\n"


def _by_turn(transcript: Transcript) -> str:
    """With the speaker in brackets, which training takes for a remark."""
    return "".join(f"[{name}] {turn.text}\n" for turn, name in _spoken(transcript, lambda words: iter([words])))


def _subtitles(kind: str, transcript: Transcript) -> str:
    spoken = _spoken(transcript, _cues)
    write = vtt_text if kind == "vtt" else srt_text
    return write([cue for cue, _ in spoken], [name for _, name in spoken if name])


def _spoken(
    transcript: Transcript, cut: Callable[[list[TimedWord]], Iterator[list[TimedWord]]]
) -> list[tuple[Annotation, str]]:
    """The parts that `cut` makes of each turn, in order, with their speakers."""
    return sorted(
        (Annotation(part[0].start, part[-1].end, transcript.separator.join(word.text for word in part)), speaker)
        for words, turns in timelines(transcript)
        for speaker, turn in turns
        for part in cut(words[turn.start : turn.stop])
    )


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
