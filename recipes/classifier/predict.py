#!/usr/bin/env python3
"""Find sounds in recordings of any length, with an exported classifier.

python recipes/classifier/predict.py results/classifier/classifier/export night.flac more_audio/
"""

import argparse
import io
import math
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

import auricle
from auricle.data import find_files
from auricle.files import assuming_encoding, sha256, shareable_path, write_array
from auricle.inference import (
    Batch,
    Classifier,
    Detection,
    TableBatch,
    Windows,
    add_shared_options,
    clock_start,
    file_progress,
    load_for_command,
)
from classifier.formats import TABLE_COLUMNS, Recording, table_rows, write_audacity, write_raven
from classifier.scoring.thresholds import thresholds_for

SUFFIXES = {"csv": "", "raven": ".selections.txt", "audacity": ".labels.txt", "embeddings": ".npy"}
TABLE = "detections.csv"
WRITERS = {"raven": write_raven, "audacity": write_audacity}
DECIDE_RESULTS = ("format", "overlap", "head", "channel", "merge_gap", "silence_db")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="a run's export folder, or an ONNX or TFLite file in it")
    parser.add_argument("audio", nargs="+", help="audio files, or folders to search")
    parser.add_argument("--format", choices=SUFFIXES, default="csv", help="csv, the default, is one file for all")
    parser.add_argument("--output_folder", type=Path, default=Path("detections"), help="default: detections")
    parser.add_argument("--threshold", type=float, default=0.1, help="the lowest confidence to report (default: 0.1)")
    parser.add_argument("--thresholds", help="per class: `validation` for the export's own, or a table of yours")
    parser.add_argument("--merge_gap", type=float, help="join a class's detections at most so many seconds apart")
    parser.add_argument("--silence_db", type=float, default=-80.0, help="quieter windows get none (default: -80)")
    parser.add_argument("--overlap", type=float, default=0.0, help="seconds that windows share (default: 0)")
    parser.add_argument("--head", default="label", help="whose classes to report (default: label)")
    add_shared_options(parser, "channel", "encoding", "num_threads", "overwrite")
    parser.add_argument("--batch_size", type=int, default=8, help="windows per pass (default: 8)")
    options = parser.parse_args()
    if not 0 <= options.threshold <= 1 or not 1 <= options.batch_size <= 4096:
        parser.error("--threshold runs from 0 to 1, and --batch_size from 1 to 4096")
    if not (options.merge_gap or 0) >= 0 or not -math.inf <= options.silence_db <= 0:
        parser.error("--merge_gap starts at 0, and --silence_db ends at 0")
    return options


class Predictor:
    """Listens to one recording at a time."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.silent = 0
        self.model = load_for_command(Classifier, "classify", options)
        self.model.check("embedding" if options.format == "embeddings" else f"{options.head}_logits", options.overlap)
        self.thresholds: list[float] = []
        if options.format != "embeddings":
            with assuming_encoding(options.encoding):
                self.thresholds = thresholds_for(self.model, options.head, options.threshold, options.thresholds)

    def method(self) -> list[object]:
        """All that the results depend on, besides the recordings."""
        chosen = [getattr(self.options, name) for name in DECIDE_RESULTS]
        return [sha256(self.model.network.path), self.model.classes, self.thresholds, *chosen]

    def windows(self, path: str, bar: tqdm) -> Windows:
        return Windows(self.model, self.model.sources(path)[0], self.options.overlap, bar, self.options.batch_size)

    def detections(self, windows: Windows) -> Iterator[Detection]:
        options = self.options
        yield from windows.detections(options.head, np.array(self.thresholds), options.merge_gap, options.silence_db)
        self.silent += windows.silent

    def recording(self, windows: Windows, shown_as: str, has_clock: bool) -> Recording:
        highest_hz = min(windows.rate, self.model.sample_rate) / 2
        return Recording(shown_as, windows.seconds, highest_hz, clock_start(windows.source.name), has_clock)


def write_one_table(predictor: Predictor, files: dict[str, str], batch: TableBatch) -> None:
    left = batch.plan_rows(files)
    with file_progress(len(left)) as bar:
        for path in left:
            with batch.skipping(path):
                windows = predictor.windows(path, bar)
                shown_as = shareable_path(path, batch.outputs.folder) if os.path.isabs(path) else path
                recording = predictor.recording(windows, shown_as, has_clock=True)
                batch.write_rows(path, table_rows(recording, predictor.detections(windows)))
    has_clock = any(map(clock_start, files)) or any(row[-1] for row in batch.rows())
    columns = TABLE_COLUMNS if has_clock else TABLE_COLUMNS[:-1]
    batch.outputs.write_csv(TABLE, columns, (row[: len(columns)] for row in batch.rows()), for_excel=True)


def write_a_file_each(predictor: Predictor, files: dict[str, str], batch: Batch) -> None:
    kind = predictor.options.format
    has_clock = any(map(clock_start, files))
    left = batch.plan({path: name + SUFFIXES[kind] for path, name in files.items()})
    with file_progress(len(left)) as bar:
        for path in left:
            with batch.skipping(path), batch.output(path) as file:
                windows = predictor.windows(path, bar)
                if kind == "embeddings":
                    write_array(file, len(windows), windows.outputs("embedding"))
                    continue
                recording = predictor.recording(windows, shareable_path(path, batch.place_of(path).parent), has_clock)
                text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
                WRITERS[kind](text, recording, predictor.detections(windows))
                text.detach()


def main() -> None:
    options = parse_options()
    files = dict(find_files(options.audio))
    folder = options.output_folder
    predictor = Predictor(options)
    how = options.overwrite, predictor.method()
    with TableBatch(folder, [TABLE], *how) if options.format == "csv" else Batch(folder, *how) as batch:
        if isinstance(batch, TableBatch):
            write_one_table(predictor, files, batch)
        else:
            write_a_file_each(predictor, files, batch)
        if predictor.silent:
            print(f"{predictor.silent} windows are silent, and got no detection. See --silence_db.")
        print(f"Wrote the results of {batch.written} files to {folder}.")


if __name__ == "__main__":
    auricle.run_script(main)
