#!/usr/bin/env python3
"""Word times for a known transcript of a recording, of any length, and from those, training data.

python recipes/ctc/align.py results/ctc/laptop/export chapter.mp3 chapter.txt --segments=chapter.csv
"""

import argparse
import os
from pathlib import Path

import auricle
from auricle.files import Outputs, assuming_encoding, read_text
from auricle.inference import Batch, Transcriber, add_inference_options, add_shared_options, load_for_command
from ctc.formats import SUFFIXES, format_transcript, output_name
from ctc.segments import Segment, cut_segments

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
    kept = [each for each in segments if not each.doubt]
    doubtful = [each for each in segments if each.doubt]
    columns = ("wav", "start_time", "end_time", "text", "score")
    outputs.write_csv(table.name, columns, ((wav, *clip, score) for clip, score, _ in kept))
    outputs.write_csv(
        doubtful_name(table), (*columns, "doubt"), ((wav, *clip, score, doubt) for clip, score, doubt in doubtful)
    )
    minutes = sum(each.clip.end - each.clip.start for each in kept) / 60
    auricle.log.info("%s has %d clips, of %.1f minutes in all.", table, len(kept), minutes)
    auricle.log.info("%d doubtful ones are left out, and listed in %s.", len(doubtful), doubtful_name(table))


def doubtful_name(table: Path) -> str:
    return f"doubtful_{table.name}"


def main() -> None:
    options = parse_options()
    (recording,) = options.audio
    folder = options.output_folder
    table = options.segments
    tables = table and Outputs(table.parent, options.overwrite)
    if tables:
        tables.check([table.name, doubtful_name(table)])
    with assuming_encoding(options.encoding):
        text = read_text(options.text, _MOST_TEXT_BYTES)
    model = load_for_command(Transcriber, "transcribe", options)

    with Batch(folder, options.overwrite, [model.version(), text, options.format]) as batch:
        is_left = bool(batch.plan({recording: output_name(Path(recording).name, options.format)}))
        if not is_left and not table:
            return
        alignment = model.align(recording, text)
        if not folder:
            print(format_transcript(options.format, alignment), end="")
        elif is_left:
            batch.write_text(recording, format_transcript(options.format, alignment, batch.place_of(recording).parent))
        if tables:
            segments = cut_segments(alignment, options.segment_seconds, options.min_score)
            write_segments(segments, recording, table, tables)


if __name__ == "__main__":
    auricle.run_script(main)
