#!/usr/bin/env python3
"""Join transcribed clips into one recording, align its text, and print the word times' errors and the memory taken.

python -m benchmarks.alignment results/ctc/laptop/export test.csv --corpus=mboshi --word_times=word_times.csv
"""

import argparse
import tempfile
import time
import unicodedata
from pathlib import Path

import numpy as np
import pandas
import soundfile
from rapidfuzz.distance import Levenshtein

import auricle
from auricle.inference import Alignment, Transcriber
from auricle.systems import peak_resident_bytes
from benchmarks.audio import RATE, SpokenWord, read_word_times


def join(paths: list[Path], target: Path) -> list[float]:
    """The second at which each begins."""
    starts = []
    with soundfile.SoundFile(target, "w", RATE, 1) as joined:
        for path in paths:
            starts.append(joined.frames / RATE)
            joined.write(auricle.read_audio(path, RATE))
    return starts


def bare(word: str) -> str:
    """The two sources spell tones differently."""
    return "".join(filter(str.isalpha, unicodedata.normalize("NFD", word.lower())))


def report_errors(alignment: Alignment, expected: list[SpokenWord]) -> None:
    edits = Levenshtein.editops([bare(each.text) for each in alignment.words], [bare(each.word) for each in expected])
    pairs = [
        (alignment.words[run.a + at], expected[run.b + at])
        for run in edits.as_matching_blocks()
        for at in range(run.size)
    ]
    errors = 1000 * np.abs([(found.start - true.begin, found.end - true.end) for found, true in pairs])
    print(f"{len(pairs)} of the {len(alignment.words)} words are spelt alike in the table.")
    print(f"{np.mean(errors[:, 0] <= 300):.1%} of their starts are within 0.3 s.")
    for name, own in (("starts", errors[:, 0]), ("ends", errors[:, 1]), ("both", errors)):
        print(f"{name}: median error {np.median(own):.0f} ms, nine in ten within {np.quantile(own, 0.9):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="an export of the ctc recipe")
    parser.add_argument("table", type=Path, help="clips, in the columns wav and text")
    parser.add_argument("--word_times", type=Path, help="a table with the columns file, begin, end and word")
    parser.add_argument("--corpus", type=Path, default=Path(), help="the folder that its files are named from")
    parser.add_argument("--every", type=int, default=1, help="with 3, only every third clip")
    parser.add_argument("--no_accents", action="store_true", help="for a model of another language")
    options = parser.parse_args()
    table = pandas.read_csv(options.table, keep_default_na=False)[:: options.every]
    text = " ".join(table.text)
    paths = [(options.table.parent / name).resolve() for name in table.wav]

    model = auricle.load(options.model, num_threads=1)
    if not isinstance(model, Transcriber):
        raise auricle.InputError(f"{options.model} cannot transcribe. Give an export of the ctc recipe.")
    with tempfile.TemporaryDirectory() as scratch:
        starts = join(paths, Path(scratch, "joined.wav"))
        loaded = peak_resident_bytes()
        started = time.process_time()
        alignment = model.align(
            Path(scratch, "joined.wav"), " ".join(map(bare, text.split())) if options.no_accents else text
        )
    print(f"{alignment.seconds / 60:.0f} minutes took {time.process_time() - started:.0f} s of a core,", end=" ")
    print(f"and {(peak_resident_bytes() - loaded) / 1e6:.0f} MB beyond the loaded model.")
    print(f"{sum(not fit.is_heard for fit in alignment.fits)} words were not heard.")
    if options.word_times:
        times = read_word_times(options.word_times, options.corpus)
        clips = zip(paths, starts, strict=True)
        expected = [SpokenWord(at + begin, at + end, word) for path, at in clips for begin, end, word in times[path]]
        report_errors(alignment, expected)


if __name__ == "__main__":
    auricle.run_script(main)
