#!/usr/bin/env python3
"""Word times for a known transcript of a recording, of any length, and from those, training data.

python recipes/ctc/align.py results/ctc/laptop/export chapter.mp3 chapter.txt --segments=chapter.csv
"""

import argparse
import os
from pathlib import Path

import auricle
from auricle.files import Outputs, assuming_encoding, read_text
from auricle.inference import Transcriber, add_inference_options, add_shared_options, load_for_command
from ctc_formats import SUFFIXES, format_transcript, output_name
from ctc_segments import Segment, cut_segments

_MOST_TEXT_BYTES = 5_000_000


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_inference_options(parser, recordings=1)
    parser.add_argument("text", type=Path, help="a text file with what is said")
    parser.add_argument("--format", type=str.lower, choices=SUFFIXES, default="jsonl", help="default: jsonl")
    parser.add_argument("--output_folder", type=Path, help="write a file there (default: print)")
    parser.add_argument("--segments", type=Path, help="also write a table of training clips, for --train_csv")
    parser.add_argument("--segment_seconds", type=float, default=15.0, help="the longest of them (default: 15)")
    parser.add_argument(
        "--min_score", type=float, default=0.35, help="from 0 to 1; lower ones are doubtful (default: 0.35)"
    )
    add_shared_options(parser, "encoding", "num_threads", "overwrite")
    options = parser.parse_args()
    if not (0 <= options.min_score <= 1 and options.segment_seconds >= 1):
        parser.error("--min_score must be from 0 to 1, and --segment_seconds at least 1")
    return options


def write_segments(segments: list[Segment], recording: str, table: Path, outputs: Outputs) -> None:
    wav = os.path.relpath(recording, table.parent)
    kept, doubtful = ([each for each in segments if bool(each.doubt) == is_doubtful] for is_doubtful in (False, True))
    outputs.write_csv(table.name, ("wav", *Segment._fields[:-1]), ((wav, *each[:-1]) for each in kept))
    outputs.write_csv(doubtful_name(table), ("wav", *Segment._fields), ((wav, *each) for each in doubtful))
    minutes = sum(each.end_time - each.start_time for each in kept) / 60
    auricle.log.info("%s has %d clips, of %.1f minutes in all.", table, len(kept), minutes)
    auricle.log.info("%d doubtful ones are left out, and listed in %s.", len(doubtful), doubtful_name(table))


def doubtful_name(table: Path) -> str:
    return f"doubtful_{table.name}"


def main() -> None:
    options = parse_options()
    (recording,), table = options.audio, options.segments
    name = output_name(Path(recording).name, options.format)
    outputs = options.output_folder and Outputs(options.output_folder, options.overwrite)
    tables = table and Outputs(table.parent, options.overwrite)
    if outputs:
        outputs.check([name])
    if tables:
        tables.check([table.name, doubtful_name(table)])
    with assuming_encoding(options.encoding):
        text = read_text(options.text, _MOST_TEXT_BYTES)

    alignment = load_for_command(Transcriber, "transcribe", options).align(recording, text)
    written = format_transcript(options.format, alignment, options.output_folder or Path())
    if outputs:
        outputs.write_text(name, written)
    else:
        print(written, end="")
    if tables:
        write_segments(cut_segments(alignment, options.segment_seconds, options.min_score), recording, table, tables)


if __name__ == "__main__":
    auricle.run_script(main)
