#!/usr/bin/env python3
"""Word times for a known transcript of a recording, of any length, and from those, training data.

python recipes/ctc/align.py results/ctc/laptop/export chapter.mp3 chapter.txt --segments=chapter.csv

Given a folder, it aligns each recording with the text of the same name.
"""

import argparse
from contextlib import nullcontext
from pathlib import Path

import auricle
from auricle.files import Outputs, assuming_encoding, shareable_path
from auricle.inference import (
    Batch,
    Transcriber,
    add_inference_options,
    add_shared_options,
    load_for_command,
    version_of,
)
from ctc.formats import SUFFIXES, format_transcript, output_name
from ctc.segments import Segment, cut_segments
from ctc.texts import Reading, find_readings, read_known_text


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_inference_options(parser, recordings=1)
    parser.add_argument(
        "text", type=Path, nargs="?", help="what is said, or a folder of texts (default: beside the audio)"
    )
    parser.add_argument("--tier", nargs="+", default=[], help="of a text that is an ELAN or Praat file")
    parser.add_argument("--format", type=str.lower, choices=SUFFIXES, default="jsonl", help="default: jsonl")
    parser.add_argument("--output_folder", type=Path, help="write a file per recording there (default: print)")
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


def write_segments(segments: list[tuple[str, Segment]], table: Path, outputs: Outputs) -> None:
    """Each comes with its recording."""
    rows = [((shareable_path(path, table.parent), *each.clip, each.score), each.doubt) for path, each in segments]
    kept = [each for _, each in segments if not each.doubt]
    doubtful = [(*row, doubt) for row, doubt in rows if doubt]
    columns = ("wav", "start_time", "end_time", "text", "score")
    outputs.write_csv(table.name, columns, (row for row, doubt in rows if not doubt))
    outputs.write_csv(doubtful_name(table), (*columns, "doubt"), doubtful)
    minutes = sum(each.clip.end - each.clip.start for each in kept) / 60
    auricle.log.info("%s has %d clips, of %.1f minutes in all.", table, len(kept), minutes)
    auricle.log.info("%d doubtful ones are left out, and listed in %s.", len(doubtful), doubtful_name(table))


def doubtful_name(table: Path) -> str:
    return f"doubtful_{table.name}"


def main() -> None:
    options = parse_options()
    folder = options.output_folder
    table = options.segments
    tables = table and Outputs(table.parent, options.overwrite)
    if tables:
        tables.check([table.name, doubtful_name(table)])
    readings = find_readings(options.audio[0], options.text)
    is_printed = not folder and not (table and len(readings) > 1)
    if is_printed and len(readings) > 1 and options.format != "jsonl":
        raise auricle.InputError("This format is one file per recording. Say where they go with --output_folder.")
    model = load_for_command(Transcriber, "transcribe", options)
    segments: list[tuple[str, Segment]] = []

    def align(reading: Reading, is_left: bool) -> None:
        alignment = model.align(reading.recording, read_known_text(reading, options.tier))
        if is_printed:
            print(format_transcript(options.format, alignment), end="")
        elif folder and is_left:
            place = batch.place_of(reading.recording).parent
            batch.write_text(reading.recording, format_transcript(options.format, alignment, place))
        if tables:
            own = cut_segments(alignment, options.segment_seconds, options.min_score)
            segments.extend((reading.recording, each) for each in own)

    method = [model.version(), options.format, options.tier, version_of(*(each.text for each in readings))]
    with Batch(folder, options.overwrite, method) as batch, assuming_encoding(options.encoding):
        left = set(batch.plan({each.recording: output_name(each.name, options.format) for each in readings}))
        for reading in readings:
            if reading.recording in left or table:
                with batch.skipping(reading.recording) if len(readings) > 1 else nullcontext():
                    align(reading, reading.recording in left)
        if tables:
            write_segments(segments, table, tables)


if __name__ == "__main__":
    auricle.run_script(main)
