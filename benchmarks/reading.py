#!/usr/bin/env python3
"""What a piece of a compressed recording costs to read, and a whole pass, in short files and in long ones."""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

import auricle
from auricle.data import measure_audio
from benchmarks.audio import CODECS, RATE, encode

_PIECE = 5 * RATE
_PIECES = 200


def piece_milliseconds(paths: list[str]) -> float:
    """At random, from files that the process has met."""
    rng = np.random.default_rng(0)
    lengths = [measure_audio(path)[1] for path in paths]
    started = time.process_time()
    for at in rng.integers(len(paths), size=_PIECES):
        start = int(rng.integers(lengths[at] - _PIECE))
        auricle.read_audio(paths[at], RATE, start, start + _PIECE)
    return 1000 * (time.process_time() - started) / _PIECES


def pass_seconds(path: str) -> float:
    """Piece by piece, from a file that the process has not met."""
    started = time.process_time()
    for start in range(0, measure_audio(path)[1] - _PIECE, _PIECE):
        auricle.read_audio(path, RATE, start, start + _PIECE)
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, nargs="+", default=[6, 60], help="default: 6 60")
    options = parser.parse_args()
    print("| files | minutes each | ms for 5 s at random | s for a pass over one |\n|---|---|---|---|")
    for suffix, count in ((".m4a", 1), (".aac", 1), (".mp3", 40)):
        for minutes in options.minutes:
            noise = np.random.default_rng(0).standard_normal(round(60 * minutes * RATE), np.float32) / 10
            with tempfile.TemporaryDirectory() as scratch:
                first = encode(Path(scratch, f"first{suffix}"), CODECS[suffix], noise, RATE)
                copies = [shutil.copyfile(first, f"{scratch}/{number}{suffix}") for number in range(count)]
                costs = f"{piece_milliseconds(copies):.1f} | {pass_seconds(str(first)):.2f}"
            print(f"| {count} {suffix} | {minutes:g} | {costs} |")


if __name__ == "__main__":
    auricle.run_script(main)
