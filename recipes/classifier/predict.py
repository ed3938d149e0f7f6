#!/usr/bin/env python3
"""Find sounds in recordings of any length, with an exported classifier.

python recipes/classifier/predict.py results/classifier/classifier/export night.flac more_audio/
"""

import argparse
import io
import math
import shutil
from pathlib import Path
from typing import BinaryIO

import numpy as np
from tqdm import tqdm

import auricle
from auricle.data import find_files
from auricle.files import Outputs, assuming_encoding, sha256, write_array
from auricle.inference import (
    Classifier,
    Faults,
    Progress,
    Windows,
    add_shared_options,
    clock_start,
    file_progress,
    load_for_command,
)
from classifier_formats import Recording, csv_header, write_audacity, write_csv, write_raven
from classifier_thresholds import thresholds_for

SUFFIXES = {"csv": "", "raven": ".selections.txt", "audacity": ".labels.txt", "embeddings": ".npy"}
TABLE = "detections.csv"
WRITERS = {"csv": write_csv, "raven": write_raven, "audacity": write_audacity}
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
    """Writes one recording's results at a time."""

    def __init__(self, options: argparse.Namespace, has_clock: bool) -> None:
        self.options, self.has_clock, self.silent = options, has_clock, 0
        self.model = load_for_command(Classifier, "classify", options)
        self.model.check("embedding" if options.format == "embeddings" else f"{options.head}_logits", options.overlap)
        self.thresholds: list[float] = []
        if options.format != "embeddings":
            with assuming_encoding(options.encoding):
                self.thresholds = thresholds_for(self.model, options.head, options.threshold, options.thresholds)

    def identity(self) -> list[object]:
        """All that the results depend on, besides the recordings."""
        chosen = [getattr(self.options, name) for name in DECIDE_RESULTS]
        return [sha256(self.model.network.path), self.model.classes, self.thresholds, self.has_clock, *chosen]

    def write(self, path: str, file: BinaryIO, bar: tqdm) -> None:
        options, model = self.options, self.model
        windows = Windows(model, model.sources(path)[0], options.overlap, bar, options.batch_size)
        if options.format == "embeddings":
            write_array(file, len(windows), windows.outputs("embedding"))
            return
        highest_hz = min(windows.rate, model.sample_rate) / 2
        recording = Recording(path, windows.seconds, highest_hz, clock_start(path), self.has_clock)
        found = windows.detections(options.head, np.array(self.thresholds), options.merge_gap, options.silence_db)
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        WRITERS[options.format](text, recording, found)
        text.detach()
        self.silent += windows.silent


def main() -> None:
    options = parse_options()
    files, is_one_table = dict(find_files(options.audio)), options.format == "csv"
    targets = {path: name + SUFFIXES[options.format] for path, name in files.items()}
    outputs, faults = Outputs(options.output_folder, options.overwrite), Faults()
    predictor = Predictor(options, has_clock=any(map(clock_start, files)))
    progress = Progress.of_files(options.output_folder, predictor.identity(), targets)

    def is_done(path: str) -> bool:
        return progress.has(path) and (is_one_table or (outputs.folder / targets[path]).exists())

    left = [path for path in files if not is_done(path)]
    outputs.check([TABLE] if is_one_table else [targets[path] for path in left])
    if len(left) < len(files):
        print(f"Carrying on: {len(files) - len(left)} of the {len(files)} files were done before the stop.")
    with file_progress(len(left)) as bar:
        for path in left:
            with faults.skipping(path), progress.doing(path) as part:
                if is_one_table:
                    predictor.write(path, part, bar)
                else:
                    with outputs.file(targets[path]) as file:
                        predictor.write(path, file, bar)
    if is_one_table:
        with outputs.file(TABLE) as table:
            table.write(csv_header(predictor.has_clock).encode("utf-8-sig"))  # without the mark, Excel garbles accents
            for path in filter(progress.has, files):
                with progress.parts[path].open("rb") as rows:
                    shutil.copyfileobj(rows, table)
    progress.finish()
    if predictor.silent:
        print(f"{predictor.silent} windows are silent, and got no detection. See --silence_db.")
    print(f"Wrote the results of {len(files) - len(faults.paths)} files to {options.output_folder}.")
    faults.raise_if_any()


if __name__ == "__main__":
    auricle.run_script(main)
