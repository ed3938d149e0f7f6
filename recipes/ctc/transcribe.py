#!/usr/bin/env python3
"""Transcribe audio files or folders, of any length.

python recipes/ctc/transcribe.py results/ctc/finetune/export talk.mp3 more_audio/
"""

import argparse
from pathlib import Path

from tqdm import tqdm

import auricle
from auricle.data import find_files
from auricle.files import Outputs, assuming_encoding, read_text
from auricle.inference import Faults, Search, Transcriber, add_inference_options, add_shared_options, load_for_command
from ctc_formats import format_transcript

SUFFIXES = {"text": ".txt", "jsonl": ".jsonl", "srt": ".srt", "vtt": ".vtt"}
_MOST_HOT_WORD_BYTES = 1_000_000


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_inference_options(parser)
    parser.add_argument("--format", choices=SUFFIXES, default="text", help="jsonl has word times (default: text)")
    parser.add_argument("--output_folder", type=Path, help="write a file per recording there (default: print)")
    parser.add_argument("--lm", help="an n-gram model, ARPA or KenLM, or off (default: the export's, if it has one)")
    parser.add_argument("--beam_size", type=int, help="use beam search (default: greedy, or 50 with a language model)")
    parser.add_argument("--lm_weight", type=float, help="default: the export's, or 0.5 with --lm")
    parser.add_argument("--word_bonus", type=float, help="added per word (default: the export's, or 1.5 with --lm)")
    parser.add_argument("--hot_words", type=Path, help="a text file of names and terms to favour, one on each line")
    parser.add_argument(
        "--hot_word_bonus", type=float, default=Search.hot_word_bonus, help="per character (default: %(default)s)"
    )
    parser.add_argument("--encoding", help="the code page of --hot_words, if it is not Unicode (default: cp1252)")
    add_shared_options(parser, "num_threads", "overwrite")
    return parser.parse_args()


def read_hot_words(options: argparse.Namespace) -> tuple[str, ...]:
    if options.hot_words is None:
        return ()
    with assuming_encoding(options.encoding):
        lines = read_text(options.hot_words, _MOST_HOT_WORD_BYTES).split("\n")
    if not (phrases := tuple(line.strip() for line in lines if line.strip())):
        raise auricle.InputError(f"--hot_words: {options.hot_words} is empty. Write a name or term on each line.")
    return phrases


def main() -> None:
    options = parse_options()
    targets = {path: name + SUFFIXES[options.format] for path, name in find_files(options.audio)}
    outputs, faults = options.output_folder and Outputs(options.output_folder, options.overwrite), Faults()
    if outputs:
        outputs.check(targets.values())
    elif options.format in ("srt", "vtt") and len(targets) > 1:
        raise auricle.InputError("Subtitles are one file per recording. Say where they go with --output_folder.")

    hot = {"hot_words": read_hot_words(options), "hot_word_bonus": options.hot_word_bonus}
    search = Search(options.beam_size, options.lm, options.lm_weight, options.word_bonus, **hot)
    model = load_for_command(Transcriber, "transcribe", options)
    for transcript in model.transcripts(model.sources(list(targets)), search, faults):
        text = format_transcript(options.format, transcript)
        if outputs:
            with faults.skipping(transcript.file):
                outputs.write_text(targets[transcript.file], text)
        else:
            tqdm.write(f"{transcript.file}\t{text}" if options.format == "text" else text, end="")
    faults.raise_if_any()


if __name__ == "__main__":
    auricle.run_script(main)
