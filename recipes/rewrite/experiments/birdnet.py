#!/usr/bin/env python3
"""Time rewrites of BirdNET beside the original, and compare their best species where the original is confident.

The files are run here by LiteRT itself, without the recipe's code. Give audio that the rewrite has not seen.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np

import auricle
from auricle.data import find_files
from experiments.whole_models import predictor

RATE = 48000
SAMPLES = 3 * RATE
_TIMED_RUNS = 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, help="the original's .tflite file, and then the rewrites'")
    parser.add_argument("--audio", nargs="+", required=True, help="files or folders")
    parser.add_argument("--hop", type=float, default=3.0, help="seconds between windows (default: 3)")
    options = parser.parse_args()
    predictors = [predictor(path) for path in options.models]
    windows = []
    for path, _ in find_files(options.audio):
        wave = auricle.read_audio(path, RATE)
        starts = range(0, len(wave) - SAMPLES + 1, round(options.hop * RATE))
        windows += [wave[None, start : start + SAMPLES] for start in starts]
    logits = [np.concatenate([predict(window) for window in windows]) for predict in predictors]
    is_confident = logits[0].max(1) > 0  # a confidence above 0.5

    seconds: list[list[float]] = [[] for _ in predictors]
    for _ in range(_TIMED_RUNS):  # in turns, so that a busy machine slows all alike
        for times, predict in zip(seconds, predictors, strict=True):
            started = time.thread_time()
            predict(windows[0])
            times.append(time.thread_time() - started)
    medians = list(map(statistics.median, seconds))
    print(f"| model | ms | speed | same, of {is_confident.sum()} confident | same, of all {len(windows)} |")
    for path, median, own in zip(options.models, medians, logits, strict=True):
        same = own.argmax(1) == logits[0].argmax(1)
        print(
            f"| {path} | {1000 * median:.1f} | {medians[0] / median:.2f} | {same[is_confident].sum()} | {same.sum()} |"
        )


if __name__ == "__main__":
    main()
