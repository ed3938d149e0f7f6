"""The JSON lines that a recogniser writes: a recording's `file`, its `text`, and its `words` with their times."""

from pathlib import Path

from auricle.data.annotations.tiers import MAX_BYTES, Annotation, Document, Media
from auricle.errors import InputError
from auricle.files import parse_json, read_text

_PAUSE_SECONDS = 0.5
_LONGEST_SECONDS = 15.0


def read_timed_words(path: Path) -> Document:
    """Words are joined into utterances, which end at a pause or with their speaker's turn."""
    line = read_text(path, MAX_BYTES)
    try:
        entry = parse_json(line, path)
        separator = " " if " " in entry["text"] else ""
        words = [
            (str(word.get("speaker", "")), Annotation(float(word["start"]), float(word["end"]), str(word["word"])))
            for word in entry["words"]
        ]
        media = [Media([str(entry["file"])])]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"{path} is not one JSON line with a file, a text, and words that have a word, a start and an end. "
            "Mend it, or move it out of the data."
        ) from None
    utterances: list[tuple[str, Annotation]] = []
    for speaker, word in sorted(words, key=lambda pair: (pair[0], pair[1].start)):
        if word.end <= word.start:
            continue  # an aligner did not hear it
        if utterances and utterances[-1][0] == speaker and _goes_on(utterances[-1][1], word):
            _, before = utterances.pop()
            word = Annotation(before.start, word.end, before.text + separator + word.text)
        utterances.append((speaker, word))
    document = Document.by_speaker(path, utterances)
    document.media = media
    return document


def _goes_on(utterance: Annotation, word: Annotation) -> bool:
    return word.start - utterance.end < _PAUSE_SECONDS and word.end - utterance.start <= _LONGEST_SECONDS
