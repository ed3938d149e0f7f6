"""The program that ELAN starts in the extension's folder. It reads parameters, reports progress, and writes tiers."""

import html
import locale
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from auricle.data.annotations.tiers import DRAFT, MAX_BYTES, Annotation, detail_name
from auricle.data.sources.source import AudioSource
from auricle.errors import InputError
from auricle.files.atomic import read_json, write_text
from auricle.files.reading import read_text
from auricle.inference.loading import open_model
from auricle.inference.options import InferenceOptions
from auricle.inference.scripts import Strict
from auricle.inference.search import Search
from auricle.inference.speech import Transcriber
from auricle.inference.utterances import group_at_pauses, with_margins
from auricle.runner.exits import run_script

SETTINGS_FILE = "settings.json"
_LONGEST_SECONDS = 15.0
_SHORTEST_SECONDS = 0.1
_Line = tuple[Annotation, list[Annotation]]  # an utterance and its words


def main() -> None:
    try:
        run_script(lambda: recognise(_read_parameters(sys.stdin.buffer.read())))
    except SystemExit:
        print("RESULT: FAILED.", flush=True)
        raise
    print("RESULT: DONE.", flush=True)


def recognise(parameters: Mapping[str, str]) -> None:
    if not (parameters.get("source") and parameters.get("output_tier")):
        raise InputError("Choose a recording, and a file for each output, in ELAN's Recognizers tab.")
    targets = [Path(parameters[key]) for key in ("output_tier", "output_words") if parameters.get(key)]
    _check_targets(targets)
    to_fill = _empty_annotations(Path(parameters["input_tier"])) if parameters.get("input_tier") else None

    _report(0, "Loading the model")
    model = _open_model()
    (source,) = model.sources(parameters["source"])
    lines = list(_fill(model, source, to_fill[1]) if to_fill else _draft(model, source))

    name = f"{to_fill[0]}-{DRAFT}" if to_fill else DRAFT
    tiers = [
        _tier_text(name, [utterance for utterance, _ in lines]),
        _tier_text(detail_name(name, "words"), [word for _, words in lines for word in words]),
    ]
    for target, text in zip(targets, tiers, strict=False):
        write_text(target, text)


def _read_parameters(content: bytes) -> dict[str, str]:
    try:
        text = content.decode()
    except UnicodeDecodeError:  # before version 18, Java writes in the system's code page
        text = content.decode(locale.getencoding())
    found = re.findall(r'<param name="([^"]*)"[^>]*>([^<]*)</param>', text)
    return {name: html.unescape(value).strip() for name, value in found}


def _check_targets(targets: Sequence[Path]) -> None:
    """ELAN offers the same files for each run, so a tier's file may be replaced. No other may."""
    if len(set(targets)) < len(targets):
        raise InputError("Both outputs are the same file. Choose one for each.")
    for target in targets:
        if target.is_file() and target.stat().st_size and _parse_tier(target) is None:
            raise InputError(f"{target} is no tier's file, and is left as it is. Choose another output.")


def _open_model() -> Transcriber:
    settings = read_json(Path(SETTINGS_FILE))
    try:
        model = open_model(settings["model"], InferenceOptions(**settings["options"]))
    except InputError as error:
        raise InputError(f"{error} If the run has moved, install it again with `auricle elan RUN`.") from None
    if not isinstance(model, Transcriber):
        model.refuse("transcribe in ELAN")
    return model


def _draft(model: Transcriber, source: AudioSource) -> Iterator[_Line]:
    passes = 1 if model.recognition.lengths.is_speech is False else 2  # for the pauses, and for the words
    (transcript,) = model.transcripts([_Reporting(source, passes)], Search(), Strict())
    words = transcript.words
    for group in group_at_pauses(words, range(len(words)), _LONGEST_SECONDS):
        own = [Annotation(words[at].start, words[at].end, words[at].text) for at in group]
        text = transcript.separator.join(word.text for word in own)
        yield Annotation(*with_margins(words, group, transcript.seconds), text), own


def _fill(model: Transcriber, source: AudioSource, empty: Sequence[Annotation]) -> Iterator[_Line]:
    stretches = model.stretches(source, [(each.start, each.end) for each in empty])
    for number, ((start, end, _), transcript) in enumerate(
        zip(empty, model.transcripts(stretches, Search(), Strict()), strict=True), 1
    ):
        _report(number / (len(empty) + 1), f"Annotation {number} of {len(empty)}")
        words = [Annotation(start + word.start, min(end, start + word.end), word.text) for word in transcript.words]
        yield Annotation(start, end, transcript.text), words


def _report(share: float, message: str) -> None:
    """At 1, ELAN would read the outputs at once."""
    print(f"PROGRESS: {min(share, 0.99):.2f} {message}", flush=True)


@dataclass
class _Reporting:
    """A recording that reports how much of it has been read, of so many passes."""

    source: AudioSource
    passes: int
    percent: float = 0.0

    @property
    def name(self) -> str:
        return self.source.name

    def measure(self) -> tuple[int, int]:
        return self.source.measure()

    def read(self, sample_rate: int, start: int = 0, stop: int | None = None) -> np.ndarray:
        length = self.measure()[1]
        before = int(self.percent)
        self.percent += 100 * len(range(length)[start:stop]) / (self.passes * length)
        if int(self.percent) > before:
            _report(self.percent / 100, "Listening")
        return self.source.read(sample_rate, start, stop)


def _parse_tier(path: Path) -> Element | None:
    with suppress(InputError, ElementTree.ParseError):
        root = ElementTree.fromstring(read_text(path, MAX_BYTES))
        return next(root.iter("TIER"), None) if root.tag in ("TIER", "TIERS") else None
    return None


def _empty_annotations(path: Path) -> tuple[str, list[Annotation]]:
    """The tier's name, and those of its annotations that are to be filled."""
    if (tier := _parse_tier(path)) is None:
        raise InputError(f"{path} is not a tier that ELAN wrote for a recogniser. Choose the input tier again.")
    name = "_".join(tier.get("columns", "").split()) or "tier"  # ELAN takes a space to separate two tiers
    empty = [span for span in tier.iter("span") if not "".join(span.itertext()).strip()]
    spans = [Annotation(_seconds(span.attrib["start"]), _seconds(span.attrib["end"]), "") for span in empty]
    if not (long_enough := [each for each in spans if each.end - each.start >= _SHORTEST_SECONDS]):
        raise InputError(f"The tier {name} has no empty annotations. Choose another, or none for the whole recording.")
    if len(long_enough) < len(spans):
        print(f"{len(spans) - len(long_enough)} annotations are under {_SHORTEST_SECONDS} s, and are left out.")
    return name, long_enough


def _seconds(written: str) -> float:
    """As ELAN reads a time: with no point, it is in milliseconds."""
    return float(written) if "." in written else int(written) / 1000


def _tier_text(name: str, annotations: Sequence[Annotation]) -> str:
    tier = Element("TIER", columns=name)
    for start, end, text in annotations:
        span = SubElement(tier, "span", start=f"{start:.3f}", end=f"{end:.3f}")
        SubElement(span, "v").text = text
        span.tail = "\n"
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(tier, "unicode")}\n'


if __name__ == "__main__":
    main()
