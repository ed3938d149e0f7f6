"""Subtitles in SRT and WebVTT."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from auricle.data.annotations.tiers import MAX_BYTES, Annotation, Document
from auricle.errors import InputError
from auricle.files.reading import read_text

_CLOCK = r"(?:(\d+):)?(\d{1,2}):(\d{1,2})(?:[.,:](\d{1,3}))?"
_TIMES = re.compile(rf"{_CLOCK}\s*-+>\s*{_CLOCK}(\s.*)?")
_VOICE = re.compile(r"<v(?:\.\S+)?\s+([^>]+)>")
_MARKUP = re.compile(r"<rt\b.*?</rt>|</?(?:[biusv]|c|font|ruby|lang)(?:[.\s][^>]*)?>|<[\d:.]+>|\{\\[^}]*\}", re.I)
_NAMED = re.compile(r"([^:]{1,40}): (.+)")
_NO_CUE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")


def read_subtitles(path: Path) -> Document:
    """A tier for each speaker: by WebVTT's voices, or where every cue begins with a name and a colon."""
    is_vtt = path.suffix.lower() == ".vtt"
    cues = []
    for start, end, lines in _cues(path, is_vtt):
        marked_up = " ".join(line.removeprefix("- ") for line in lines)
        voices = set(_VOICE.findall(marked_up))
        speaker = html.unescape(voices.pop()).strip() if len(voices) == 1 else ""
        text = _MARKUP.sub("", marked_up)
        cues.append((speaker, Annotation(start, end, " ".join((html.unescape(text) if is_vtt else text).split()))))
    named = [match for _, cue in cues if (match := _NAMED.fullmatch(cue.text))]
    if len(named) == len(cues) and not any(speaker for speaker, _ in cues):
        cues = [(match[1], cue._replace(text=match[2])) for match, (_, cue) in zip(named, cues, strict=True)]
    return Document.by_speaker(path, cues)


def _cues(path: Path, is_vtt: bool) -> Iterator[tuple[float, float, list[str]]]:
    lines = [line.strip() for line in read_text(path, MAX_BYTES).split("\n")]
    timed = [at for at, line in enumerate(lines) if "-->" in line or _TIMES.fullmatch(line)]
    if not timed and not is_vtt and any(lines):
        raise InputError(f"{path} has no times, as in 00:00:01,000 --> 00:00:02,500. Save it again as subtitles.")
    for at, following in zip(timed, [*timed[1:], len(lines)], strict=False):
        if not (times := _TIMES.fullmatch(lines[at])):
            raise InputError(f"{path}, line {at + 1}: write the times as in 00:00:01,000 --> 00:00:02,500.")
        own = lines[at + 1 : following]
        has_next_name = following < len(lines) and own and (own[-1].isdecimal() or own[-2:-1] == [""])
        own = own[:-1] if has_next_name else own
        comments = [place for place in range(1, len(own)) if not own[place - 1] and _NO_CUE.match(own[place])]
        yield _seconds(*times.groups()[:4]), _seconds(*times.groups()[4:8]), own[: min(comments, default=len(own))]


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return round(3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}"), 3)


def srt_text(cues: Iterable[Annotation], speakers: Sequence[str] = ()) -> str:
    """Subtitles as an SRT file. With `speakers`, one for each cue, a cue begins with its name."""
    blocks = []
    for at, cue in enumerate(cues):
        name = f"{speakers[at].replace(':', ' ')}: " if speakers else ""
        blocks.append(f"{at + 1}\n{_times(cue).replace('.', ',')}\n{name}{_without_tags(cue.text)}\n\n")
    return "".join(blocks)


def vtt_text(cues: Iterable[Annotation], speakers: Sequence[str] = ()) -> str:
    """Subtitles as a WebVTT file. With `speakers`, one for each cue, a cue has its voice."""
    blocks = ["WEBVTT\n\n"]
    for at, cue in enumerate(cues):
        voice = f"<v {html.escape(speakers[at], quote=False)}>" if speakers else ""
        blocks.append(f"{_times(cue)}\n{voice}{html.escape(_without_tags(cue.text), quote=False)}\n\n")
    return "".join(blocks)


def _without_tags(text: str) -> str:
    """A player would take <unk> for markup."""
    return re.sub(r"<(/?\w+)>", r"[\1]", text)


def _times(cue: Annotation) -> str:
    return f"{_clock(cue.start)} --> {_clock(cue.end)}"


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"
