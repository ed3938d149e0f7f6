#!/usr/bin/env python3
"""Does a recogniser do as well on a whole recording as on its clips? This joins a table's clips, and scores both.

auricle ctc experiments/whole_recordings results/ctc/best test.csv --every=5
"""

import argparse
import csv
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.signal import lfilter

import auricle
from auricle.export import read_model_file
from auricle.text import TextRules, error_rates

RATE = 16000
NOISE_DECIBELS = 25  # below the speech
CONDITIONS = {"0.1": (0.1, False), "0.4": (0.4, False), "2": (2.0, False), "noise": (0.4, True)}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a run, an export or a hub name")
    parser.add_argument("table", type=Path, help="with the columns wav and text")
    parser.add_argument("--every", type=int, default=1, help="take only every so manyth clip")
    parser.add_argument("--pauses", nargs="+", choices=CONDITIONS, default=list(CONDITIONS), help="in seconds")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--rescore", help="an audio LLM, as for transcribe")
    return parser.parse_args()


def room_noise(samples: int, level: float) -> np.ndarray:
    """Mostly low frequencies, as from a fan."""
    noise = lfilter([1.0], [1.0, -0.95], np.random.default_rng(0).standard_normal(samples))
    return (noise * level / noise.std()).astype(np.float32)


def joined(waves: list[np.ndarray], pause_seconds: float, is_noisy: bool) -> tuple[np.ndarray, list[np.ndarray]]:
    """The recording, and its clips as they sound in it."""
    pause = round(pause_seconds * RATE)
    recording = np.concatenate([np.pad(wave, (0, pause)) for wave in waves])
    if is_noisy:
        recording += room_noise(len(recording), np.concatenate(waves).std() * 10 ** (-NOISE_DECIBELS / 20))
    starts = np.cumsum([0, *(len(wave) + pause for wave in waves)])
    return recording, [recording[start : start + len(wave)] for start, wave in zip(starts, waves, strict=False)]


def main() -> None:
    options = parse_options()
    with open(options.table, encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))[:: options.every]
    model: Any = auricle.load(options.model, precision=options.precision)
    if options.rescore:
        model.rescore_with(auricle.load(options.rescore))
    rules = replace(TextRules(case="lower"), **read_model_file(options.model, "spelling.json"))
    reference = " ".join(rules(row["text"]) for row in rows)
    waves = [auricle.read_audio(options.table.parent / row["wav"], RATE) for row in rows]

    def cer(audio: list[np.ndarray]) -> float:
        heard = " ".join(transcript.text for transcript in model.transcribe(audio, RATE))
        return error_rates([reference], [rules(heard)])["cer"]

    alone: dict[bool, float] = {}
    for name in options.pauses:
        pause_seconds, is_noisy = CONDITIONS[name]
        recording, clips = joined(waves, pause_seconds, is_noisy)
        if is_noisy not in alone:
            alone[is_noisy] = cer(clips)
        condition = f"pauses of {pause_seconds:g} s" + ", with noise" * is_noisy
        print(f"{condition}: CER {alone[is_noisy]:.3f} as clips, {cer([recording]):.3f} as one recording", flush=True)


if __name__ == "__main__":
    auricle.run_script(main)
