#!/usr/bin/env python3
"""Compose random pieces and synthesise them, as a small corpus in MAESTRO's layout.

A piece is a melody over bass notes and chords, in a key, tempo and timbre of its own, with uneven timing and
the sustain pedal at times. The sound is a sum of decaying, slightly inharmonic partials with a hammer's noise.
"""

import argparse
import csv
from pathlib import Path
from typing import Any

import numpy as np
import pretty_midi
import soundfile
from tqdm import trange

from auricle.files import new_folder

RATE = 16000
MAJOR = np.array([0, 2, 4, 5, 7, 9, 11])


def compose(seconds: float, rng: np.random.Generator) -> Any:
    piano = pretty_midi.Instrument(0)
    key = int(rng.integers(12))
    beat = rng.uniform(0.4, 0.7)

    def play(degree: int, start: float, length: float) -> None:
        start = max(0.0, start + rng.normal(0, 0.008))
        pitch = 36 + key + 12 * (degree // 7) + int(MAJOR[degree % 7])
        if start + length < seconds - 0.1:
            piano.notes.append(pretty_midi.Note(int(rng.integers(45, 110)), pitch, start, start + length))

    time = rng.uniform(0.1, 0.5)
    degree = 19
    while time < seconds:
        length = beat * rng.choice([0.5, 0.5, 0.5, 1, 1, 2])
        degree = int(np.clip(degree + rng.integers(-3, 4), 14, 25))
        play(degree, time, length * rng.uniform(0.6, 0.9))
        time += length
    for bar in np.arange(piano.notes[0].start, seconds - 2 * beat, 2 * beat):
        root = int(rng.integers(2, 9))
        for interval in (0, 4, 2)[: rng.integers(1, 4)]:
            play(root + interval, bar, beat * rng.uniform(0.8, 1.8))
        if rng.random() < 0.2:
            piano.control_changes += [
                pretty_midi.ControlChange(64, v, bar + at * beat) for v, at in ((100, 0.1), (0, 1.9))
            ]
    return piano


def synthesise(piano: Any, seconds: float, rng: np.random.Generator) -> np.ndarray:
    wave = rng.normal(0, 3e-4, round(seconds * RATE)).astype(np.float32)
    brightness = rng.uniform(0.9, 1.6)
    decay = rng.uniform(1.0, 2.5)
    tuning = rng.normal(0, 0.03)
    pedal = [
        (down.time, up.time) for down, up in zip(piano.control_changes[::2], piano.control_changes[1::2], strict=True)
    ]
    for note in piano.notes:
        end = next((up for down, up in pedal if down <= note.end < up), note.end)
        first = round(note.start * RATE)
        time = np.arange(min(round((end - note.start + 0.15) * RATE), len(wave) - first), dtype=np.float32) / RATE
        orders = np.arange(1, 11, dtype=np.float32)[:, None]
        hertz = float(440 * 2 ** ((note.pitch + tuning - 69) / 12)) * orders * np.sqrt(1 + 3e-4 * orders**2)
        levels = (hertz < RATE / 2) * orders**-brightness * rng.uniform(0.6, 1, orders.shape).astype(np.float32)
        tone = (levels * np.exp(-decay * np.sqrt(orders) * time) * np.sin(2 * np.pi * hertz * time)).sum(0)
        tone += 0.1 * rng.normal(size=len(time)) * np.exp(-time / 0.01)
        envelope = np.minimum(time / 0.004, 1) * np.exp(-np.maximum(time - (end - note.start), 0) / 0.025)
        wave[first : first + len(time)] += 0.15 * (note.velocity / 127) ** 2 * tone * envelope
    return wave.clip(-1, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pieces", type=int, nargs=3, default=[400, 6, 20], help="to train, validate and test on")
    parser.add_argument("--seconds", type=float, default=30.0, help="of each piece (default: 30)")
    options = parser.parse_args()
    new_folder(options.folder)
    rows = [["split", "midi_filename", "audio_filename"]]
    for number, (split, count) in enumerate(zip(("train", "validation", "test"), options.pieces, strict=True)):
        for index in trange(count, desc=split, mininterval=5):
            rng = np.random.default_rng([number, index])
            name = f"{split}_{index:03d}"
            midi = pretty_midi.PrettyMIDI()
            midi.instruments.append(piano := compose(options.seconds, rng))
            midi.write(str(options.folder / f"{name}.midi"))
            soundfile.write(options.folder / f"{name}.wav", synthesise(piano, options.seconds, rng), RATE)
            rows.append([split, f"{name}.midi", f"{name}.wav"])
    with open(options.folder / "maestro-v0.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)


if __name__ == "__main__":
    main()
