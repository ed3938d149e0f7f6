#!/usr/bin/env python3
"""Find sounds in recordings of any length, with an exported classifier or with a published one such as BirdNET.

python recipes/classifier/predict.py results/classifier/classifier/export night.flac more_audio/
python recipes/classifier/predict.py birdnet.tflite season/ --labels=labels.txt --latitude=40.2 --longitude=-79.3
"""

import argparse
import io
import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import auricle
from auricle.data import find_files
from auricle.files import assuming_encoding, shareable_path, write_array
from auricle.inference import Batch, TableBatch, Windows, add_shared_options, file_progress
from classifier.formats import BAND_COLUMNS, CLOCK, TABLE_COLUMNS, Recording, table_rows, write_audacity, write_raven
from classifier.frozen.embedder import USUAL_FOLDER
from classifier.predictor import Predictor
from classifier.published.model import ACTIVATIONS
from classifier.season.clock import recording_start
from classifier.season.sites import SiteTable
from classifier.season.tables import ANALYSIS, DETECTIONS, RECORDINGS, Effort, write_recordings

SUFFIXES = {"csv": "", "raven": ".selections.txt", "audacity": ".labels.txt", "embeddings": ".npy"}
WRITERS = {"raven": write_raven, "audacity": write_audacity}
start_of = cache(recording_start)


def add_published_options(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    add = parser.add_argument_group("for a published model").add_argument
    return [
        add("--labels", type=Path, help="its classes, one a line"),
        add("--species", type=Path, help="those to listen for, one a line, by scientific or common name"),
        add("--latitude", type=float, help="with --longitude: listen for the species that BirdNET expects there"),
        add("--longitude", type=float, help="in degrees; west is negative"),
        add("--week", type=int, help="from 1 to 48, four to a month (default: the whole year)"),
        add("--location_model", type=Path, help="default: BirdNET's, beside the model"),
        add("--location_threshold", type=float, default=0.03, help="how likely a species must be (default: 0.03)"),
        add("--detector", action="append", default=[], help="also report these heads on the model; may be repeated"),
        add("--embedding_folder", help=f"where embeddings are kept for search.py (default: {USUAL_FOLDER})"),
        add("--no_embeddings", action="store_true", help="keep none; BirdNET's take 2.5 MB an hour"),
        add("--embedding_tensor", help="default: the output so called, or the last layer's input"),
        add("--embedder_rate", type=int, help="the sample rate, if it is neither BirdNET nor Perch"),
        add("--activation", choices=ACTIVATIONS, help="the same: what turns its output into confidences"),
        add("--window_seconds", type=float, help="if it takes any length (default: 5)"),
    ]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="a run's export folder, or an ONNX or TFLite file")
    parser.add_argument("audio", nargs="+", help="audio files, or folders to search")
    parser.add_argument("--format", choices=SUFFIXES, default="csv", help="csv, the default, is one file for all")
    parser.add_argument("--output_folder", type=Path, default=Path("detections"), help="default: detections")
    parser.add_argument("--threshold", type=float, default=0.1, help="the lowest confidence to report (default: 0.1)")
    parser.add_argument("--thresholds", help="per class: `validation` for the export's own, or a table of yours")
    parser.add_argument("--calls", action="store_true", help="a row for each call, with its times and frequencies")
    parser.add_argument("--sites", type=Path, help="a table with the columns folder and site (default: the folders)")
    parser.add_argument("--merge_gap", type=float, help="join a class's detections at most so many seconds apart")
    parser.add_argument("--silence_db", type=float, default=-80.0, help="quieter windows get none (default: -80)")
    parser.add_argument("--overlap", type=float, default=0.0, help="seconds that windows share (default: 0)")
    parser.add_argument("--head", default="label", help="whose classes to report (default: label)")
    add_shared_options(parser, "channel", "encoding", "num_threads", "overwrite")
    parser.add_argument("--batch_size", type=int, default=8, help="windows per pass (default: 8)")
    published = add_published_options(parser)
    options = parser.parse_args()
    given = [each.dest for each in published if getattr(options, each.dest) != each.default]
    has_place = {"latitude", "longitude"} <= set(given)
    of_place = [name for name in given if name.startswith(("latitude", "longitude", "week", "location"))]
    for is_sound, cure in (
        (0 <= options.threshold <= 1, "--threshold runs from 0 to 1"),
        (1 <= options.batch_size <= 4096, "--batch_size runs from 1 to 4096"),
        ((options.merge_gap or 0) >= 0, "--merge_gap starts at 0"),
        (-math.inf <= options.silence_db <= 0, "--silence_db ends at 0"),
        (options.labels or not given, f"--{', --'.join(given)}: that is for a published model, with its --labels"),
        (options.format == "csv" or not options.sites, "--sites goes with --format=csv"),
        (options.format != "embeddings" or not (options.labels or options.calls), "--format=embeddings has no classes"),
        (has_place or not of_place, "give both --latitude and --longitude"),
        (abs(options.latitude or 0) <= 90 and abs(options.longitude or 0) <= 180, "that is no place on earth"),
        (options.week is None or 1 <= options.week <= 48, "--week runs from 1 to 48: there are four in each month"),
        (options.embedder_rate is None or 1000 <= options.embedder_rate <= 500000, "--embedder_rate is 1000 to 500000"),
        (options.window_seconds is None or 0.1 <= options.window_seconds <= 600, "--window_seconds is 0.1 to 600"),
    ):
        if not is_sound:
            parser.error(cure)
    return options


def recording_of(windows: Windows, shown_as: str, has_clock: bool = True) -> Recording:
    highest_hz = min(windows.rate, windows.model.sample_rate) / 2
    return Recording(shown_as, windows.seconds, highest_hz, start_of(windows.source.name), has_clock)


def rows_of(predictor: Predictor, windows: Windows, folder: Path) -> Iterator[object]:
    """A list for each detection, and at the end a dictionary for the recording itself."""
    path = windows.source.name
    from_folder = shareable_path(path, folder)
    recording = recording_of(windows, from_folder if os.path.isabs(path) else path)
    yield from table_rows(recording, predictor.detections(windows))
    start = recording.began.isoformat() if recording.began else ""
    heard = windows.seconds_heard
    yield Effort(recording.path, from_folder, start, heard, heard * windows.silent_share)._asdict()


def write_tables(predictor: Predictor, files: dict[str, str], batch: TableBatch) -> None:
    options = predictor.options
    with assuming_encoding(options.encoding):
        sites = SiteTable(options.sites) if options.sites else None
    if sites:
        sites.check(files)
    left = batch.plan_rows(files)
    with file_progress(len(left)) as bar:
        for path in left:
            with batch.skipping(path):
                batch.write_rows(path, rows_of(predictor, predictor.windows(path, bar), batch.outputs.folder))

    efforts = [Effort(**row) for row in batch.rows() if isinstance(row, dict)]
    columns = [*TABLE_COLUMNS, *(BAND_COLUMNS if options.calls else ())]
    has_clock = any(each.start for each in efforts)
    kept = [place for place, name in enumerate(columns) if name != CLOCK or has_clock]
    rows = ([row[place] for place in kept] for row in batch.rows() if isinstance(row, list))
    batch.outputs.write_csv(DETECTIONS, [columns[place] for place in kept], rows, for_excel=True)
    write_recordings(batch.outputs, efforts, sites)
    batch.outputs.write_json(ANALYSIS, predictor.analysis())


def write_a_file_each(predictor: Predictor, files: dict[str, str], batch: Batch) -> None:
    kind = predictor.options.format
    has_clock = any(map(start_of, files))
    left = batch.plan({path: name + SUFFIXES[kind] for path, name in files.items()})
    with file_progress(len(left)) as bar:
        for path in left:
            with batch.skipping(path), batch.output(path) as file:
                windows = predictor.windows(path, bar)
                if kind == "embeddings":
                    write_array(file, len(windows), windows.outputs("embedding"))
                    continue
                recording = recording_of(windows, shareable_path(path, batch.place_of(path).parent), has_clock)
                text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
                WRITERS[kind](text, recording, predictor.detections(windows))
                text.detach()


def main() -> None:
    options = parse_options()
    files = dict(find_files(options.audio))
    folder = options.output_folder
    predictor = Predictor(options)
    if predictor.licence:
        print(predictor.licence)
    how = options.overwrite, predictor.method()
    tables = [DETECTIONS, RECORDINGS, ANALYSIS]
    with TableBatch(folder, tables, *how) if options.format == "csv" else Batch(folder, *how) as batch:
        if isinstance(batch, TableBatch):
            write_tables(predictor, files, batch)
        else:
            write_a_file_each(predictor, files, batch)
        if predictor.silent:
            print(f"{predictor.silent} windows are silent, and got no detection. See --silence_db.")
        if predictor.locator and predictor.locator.whole_windows:
            print(f"In {predictor.locator.whole_windows} detections no sound stood out, so they span their window.")
        print(f"Wrote the results of {batch.written} files to {folder}.")


if __name__ == "__main__":
    auricle.run_script(main)
