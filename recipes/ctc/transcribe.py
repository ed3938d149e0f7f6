#!/usr/bin/env python3
"""Transcribe audio files or folders, of any length.

python recipes/ctc/transcribe.py results/ctc/finetune/export talk.mp3 more_audio/

Given an ELAN or Praat file, it transcribes the empty annotations, into a new tier of a copy.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

import auricle
from auricle.data import find_files
from auricle.data.annotations import is_annotation_file
from auricle.files import assuming_encoding, read_text
from auricle.inference import (
    Batch,
    Rescoring,
    Search,
    Transcriber,
    add_inference_options,
    add_shared_options,
    load_for_command,
    version_of,
)
from ctc.annotations import PAUSE_IN_DRAFTS, filled_text
from ctc.formats import SUFFIXES_BY_SPEAKER, format_transcript, open_template, output_name
from ctc.speakers import Speakers, add_speaker_options

_MOST_HOT_WORD_BYTES = 1_000_000


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_inference_options(parser)
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=SUFFIXES_BY_SPEAKER,
        help="eaf is for ELAN, textgrid for Praat (default: text)",
    )
    parser.add_argument(
        "--tier", nargs="+", default=[], help="the template's tier for the text, or an ELAN or Praat file's to fill"
    )
    parser.add_argument("--template", type=Path, help="an ELAN template, or any .eaf, whose tiers the drafts get")
    add_speaker_options(parser)
    parser.add_argument("--output_folder", type=Path, help="write a file per recording there (default: print)")
    parser.add_argument("--lm", help="an n-gram model, ARPA or KenLM, or off (default: the export's, if it has one)")
    parser.add_argument("--beam_size", type=int, help="use beam search (default: greedy, or 50 with a language model)")
    parser.add_argument("--lm_weight", type=float, help="default: the export's, or 0.5 with --lm")
    parser.add_argument("--word_bonus", type=float, help="added per word (default: the export's, or 1.5 with --lm)")
    parser.add_argument("--hot_words", type=Path, help="a text file of names and terms to favour, one on each line")
    parser.add_argument(
        "--hot_word_bonus", type=float, default=Search.hot_word_bonus, help="per character (default: %(default)s)"
    )
    parser.add_argument(
        "--rescore", help="an audio LLM of speech.yaml, which helps to choose among the likeliest texts"
    )
    parser.add_argument("--rescore_weight", type=float, default=Rescoring.weight, help="default: %(default)s")
    parser.add_argument("--translate", help="an audio LLM of translation.yaml, which adds a tier to eaf or textgrid")
    add_shared_options(parser, "encoding", "num_threads", "overwrite")
    options = parser.parse_args()
    if options.template and not options.format:
        options.format = "eaf"
    if options.format == "rttm" and options.speakers == "off":
        options.speakers = "auto"
    return options


def read_hot_words(options: argparse.Namespace) -> tuple[str, ...]:
    if options.hot_words is None:
        return ()
    with assuming_encoding(options.encoding):
        lines = read_text(options.hot_words, _MOST_HOT_WORD_BYTES).split("\n")
    if not (phrases := tuple(line.strip() for line in lines if line.strip())):
        raise auricle.InputError(f"--hot_words: {options.hot_words} is empty. Write a name or term on each line.")
    return phrases


def name_outputs(options: argparse.Namespace) -> dict[str, str]:
    """By the path of each recording or annotation file."""
    kind = options.format or "text"
    names = {}
    for path, name in find_files(options.audio):
        names[path] = name if is_annotation_file(path) else output_name(name, kind)
        if is_annotation_file(path) and (options.template or options.turns or options.speakers != "off"):
            raise auricle.InputError(f"{path} has its tiers already. For speakers or a template, give its recording.")
        if is_annotation_file(path) and options.format and not path.lower().endswith(options.format):
            raise auricle.InputError(f"{path} is filled in its own format, and not as {kind}. Leave --format out.")
    for name, count in Counter(names.values()).most_common(1):
        if count > 1:
            raise auricle.InputError(f"{count} inputs would be written to {name}. Give only one, or rename the others.")
    if options.translate and kind not in ("eaf", "textgrid") and not all(map(is_annotation_file, names)):
        raise auricle.InputError("--translate fills a tier. Add --format=eaf or --format=textgrid.")
    are_documents = kind not in ("text", "jsonl", "rttm") or any(map(is_annotation_file, names))
    if are_documents and len(names) > 1 and not options.output_folder:
        raise auricle.InputError("This format is one file per recording. Say where they go with --output_folder.")
    return names


def main() -> None:
    options = parse_options()
    kind = options.format or "text"
    folder = options.output_folder
    names = name_outputs(options)
    search = Search(options.beam_size, options.lm, options.lm_weight, options.word_bonus)
    search = replace(search, hot_words=read_hot_words(options), hot_word_bonus=options.hot_word_bonus)
    with assuming_encoding(options.encoding):
        speakers = Speakers(options, len(names))
        template = open_template(options, speakers.is_wanted)
    model = load_for_command(Transcriber, "transcribe", options)
    method = [model.version(), search, version_of(options.lm), kind, options.tier]
    if options.rescore:
        judge = auricle.load(options.rescore, device=options.device, num_threads=options.num_threads)
        model.rescore_with(judge, options.rescore_weight)
        method += [judge.version(), options.rescore_weight]
    translate = None
    if options.translate:
        translator = auricle.load(options.translate, device=options.device, num_threads=options.num_threads)
        translate = translator.text_translator()
        method.append(translator.version())
    model.decoder(search)  # a bad language model is no fault of any one file

    def place_of(path: str) -> Path | None:
        return batch.place_of(path).parent if folder else None

    def write(path: str, text: str) -> None:
        if folder:
            batch.write_text(path, text)
        else:
            tqdm.write(f"{path}\t{text}" if kind == "text" and not is_annotation_file(path) else text, end="")

    method += [speakers.version(), version_of(options.template)] if speakers.is_wanted or template else []
    with Batch(folder, options.overwrite, method) as batch, assuming_encoding(options.encoding):
        left = batch.plan(names)
        for path in filter(is_annotation_file, left):
            with batch.skipping(path):
                write(path, filled_text(Path(path), options.tier, model, search, place_of(path) or Path(), translate))
        recordings = [path for path in left if not is_annotation_file(path)]
        pause_seconds = PAUSE_IN_DRAFTS if kind in ("eaf", "textgrid") else None
        for transcript in speakers.transcripts(recordings, model, search, batch, pause_seconds):
            with batch.skipping(transcript.file):
                text = format_transcript(kind, transcript, place_of(transcript.file), template, translate)
                write(transcript.file, text)
        if folder:
            auricle.log.info("Wrote %d files to %s.", batch.written, folder)


if __name__ == "__main__":
    auricle.run_script(main)
