#!/usr/bin/env python3
"""Draft the stretches to transcribe next, as ELAN files: a plain spread over speakers and recordings.

python recipes/ctc/next.py results/ctc/laptop/export recordings/ --minutes=10

Stretches that a person has transcribed in an ELAN or Praat file beside the recording are passed over.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import auricle
from auricle.data import find_files
from auricle.data.annotations import (
    UNKNOWN,
    Annotation,
    Document,
    Recordings,
    Utterance,
    is_annotation_file,
    read_document,
    unchecked_in,
)
from auricle.files import assuming_encoding
from auricle.inference import (
    Batch,
    Search,
    Transcriber,
    add_inference_options,
    add_shared_options,
    load_for_command,
    version_of,
)
from ctc.annotations import PAUSE_IN_DRAFTS, drafts_text, utterances_of
from ctc.formats import open_template, output_name
from ctc.speakers import Speakers, add_speaker_options
from ctc.spread import Candidate, spread

_SHORTEST_SECONDS = 1.0  # a shorter stretch takes longer to open than to type


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_inference_options(parser)
    parser.add_argument("--minutes", type=float, default=10.0, help="of speech, in all (default: 10)")
    parser.add_argument("--output_folder", type=Path, default=Path("next"), help="default: next")
    parser.add_argument("--template", type=Path, help="an ELAN template, or any .eaf, whose tiers the drafts get")
    parser.add_argument("--tier", nargs="+", default=[], help="the template's tier for the text")
    add_speaker_options(parser, default="auto")
    add_shared_options(parser, "encoding", "num_threads", "overwrite")
    parser.set_defaults(format="eaf")
    options = parser.parse_args()
    if not 0 < options.minutes < 1e6:
        parser.error("--minutes must be a number above 0")
    return options


def transcribed(folders: set[Path]) -> dict[Path, list[Annotation]]:
    """What people have written or checked in those folders' ELAN and Praat files, by recording."""
    found = defaultdict(list)
    for path in (path for folder in folders if folder.is_dir() for path in folder.iterdir()):
        if not is_annotation_file(path.name):
            continue
        try:
            document = read_document(path)
            recording, origin = Recordings(str(path.parent)).of(document)
        except auricle.InputError as error:
            auricle.log.warning("What %s transcribes may be chosen again (%s).", path, error)
            continue
        for each in written_in(document):
            found[Path(recording).resolve()].append(Annotation(each.start + origin, each.end + origin, each.text))
    return found


def written_in(document: Document) -> Iterator[Annotation]:
    for tier in document.drafted() or document.candidates():
        unchecked = unchecked_in(tier, document) or {}
        yield from (each for each in tier.annotations if each.text and each not in unchecked)


def is_open(utterance: Utterance, done: list[Annotation]) -> bool:
    length = utterance.end - utterance.start
    overlaps = (min(each.end, utterance.end) - max(each.start, utterance.start) for each in done)
    return length >= _SHORTEST_SECONDS and not any(overlap > length / 4 for overlap in overlaps)


def main() -> None:
    options = parse_options()
    names = {path: output_name(name, "eaf") for path, name in find_files(options.audio)}
    with assuming_encoding(options.encoding):
        speakers = Speakers(options, len(names))
        template = open_template(options, speakers.is_wanted)
        done = transcribed({Path(path).parent for path in names})
    model = load_for_command(Transcriber, "transcribe", options)
    method = [model.version(), speakers.version(), version_of(options.template), options.tier, options.minutes, names]
    with Batch(options.output_folder, options.overwrite, method) as batch:
        lengths = {}
        said: list[tuple[str, str, Utterance]] = []
        for transcript in speakers.transcripts(list(names), model, Search(), batch, PAUSE_IN_DRAFTS):
            path = transcript.file
            lengths[path] = transcript.seconds
            own = done.get(Path(path).resolve(), [])
            said += [(path, name, each) for name, each in utterances_of(transcript) if is_open(each, own)]
        # A voice with no name may be anyone's in the next recording.
        candidates = [
            Candidate(path, f"{name} in {path}" if name.startswith(UNKNOWN) else name, each.end - each.start)
            for path, name, each in said
        ]
        chosen = defaultdict(list)
        for number in (numbers := spread(candidates, 60 * options.minutes)):
            path, name, utterance = said[number]
            chosen[path].append((name, utterance))
        for path in batch.plan({path: names[path] for path in chosen}):
            with batch.skipping(path):
                folder = batch.place_of(path).parent
                batch.write_text(path, drafts_text("eaf", chosen[path], path, lengths[path], folder, template))
        minutes = sum(candidates[number].seconds for number in numbers) / 60
        auricle.log.info(
            "%d stretches of %d recordings, %.1f minutes in all, are drafted in %s.",
            *(len(numbers), len(chosen), minutes, options.output_folder),
        )


if __name__ == "__main__":
    auricle.run_script(main)
