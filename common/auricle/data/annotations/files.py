"""Opening a file of timed annotations of any kind, and telling which of a folder's files are such."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from auricle.data.annotations.audacity import is_label_line, read_labels
from auricle.data.annotations.elan import read_elan
from auricle.data.annotations.praat import read_praat
from auricle.data.annotations.rttm import read_rttm
from auricle.data.annotations.subtitles import read_subtitles
from auricle.data.annotations.tiers import Document
from auricle.data.annotations.timed_words import read_timed_words
from auricle.data.sources.audio_file import has_audio_suffix
from auricle.errors import InputError
from auricle.files import read_lines

log = logging.getLogger(__name__)

# Where a recording has several, the first is read.
_READERS: dict[str, Callable[[Path], Document]] = {
    ".eaf": read_elan,
    ".textgrid": read_praat,
    ".txt": read_labels,
    ".lab": read_labels,
    ".vtt": read_subtitles,
    ".srt": read_subtitles,
    ".jsonl": read_timed_words,
    ".rttm": read_rttm,
}
_LANGUAGE = re.compile(r"\.([a-z]{2,3}(?:[-_]\w+)?)\.(?i:srt|vtt)$")  # as in talk.pt-BR.srt


def is_annotation_file(name: str) -> bool:
    """Whether a file is named like ELAN's or Praat's."""
    return name.lower().endswith((".eaf", ".textgrid"))


def is_timed_file(path: Path) -> bool:
    """Whether `read_document` reads it. A `.txt` or `.lab` may also be a plain transcript, and a `.jsonl` a table."""
    suffix = path.suffix.lower()
    if suffix == ".jsonl":
        return has_audio_suffix(path.stem)
    if suffix in (".txt", ".lab"):
        try:
            return is_label_line(path, next(filter(str.strip, read_lines(path)), ""))
        except InputError:
            return False  # whoever reads it as a transcript says what is wrong
    return suffix in _READERS


def read_document(path: Path) -> Document:
    """The tiers of a file of ELAN, Praat, Audacity or HTK, of subtitles, of RTTM or of a recogniser's JSON lines."""
    return _READERS.get(path.suffix.lower(), read_praat)(path)


def recording_stem(name: str) -> str:
    """`talk`, for talk.eaf, talk.wav.srt and talk.en.vtt."""
    stem = Path(name).stem
    return Path(stem).stem if has_audio_suffix(stem) or _language(name) else stem


def _language(name: str) -> str:
    found = _LANGUAGE.search(name)
    return found[1] if found and not has_audio_suffix(Path(name).stem) else ""


def timed_files(folder: str, names: Sequence[str], tiers: Sequence[str] = ()) -> list[Path]:
    """Those to read: all of ELAN and Praat, and for any other recording the best. `tiers` may name a language."""
    by_recording = defaultdict(list)
    for name in names:
        if name.lower().endswith(tuple(_READERS)) and is_timed_file(Path(folder, name)):
            by_recording[recording_stem(name)].append(name)
    return [Path(folder, name) for own in by_recording.values() for name in _best_of(folder, own, tiers)]


def _best_of(folder: str, names: list[str], tiers: Sequence[str]) -> list[str]:
    if with_tiers := list(filter(is_annotation_file, names)):
        return with_tiers
    names = [name for name in names if _language(name) in tiers] or names
    names.sort(key=lambda name: (has_audio_suffix(Path(name).stem), list(_READERS).index(Path(name).suffix.lower())))
    languages = sorted({_language(name) for name in names} - {""})
    if len(languages) > 1:
        raise InputError(
            f"{Path(folder, recording_stem(names[0]))} has subtitles in {', '.join(languages)}. Name the language "
            f"that is spoken, as in --tier={languages[0]}."
        )
    if names[1:]:
        log.info("%s is read, and not %s.", Path(folder, names[0]), ", ".join(names[1:]))
    return names[:1]
