#!/usr/bin/env python3
"""How well `predict --calls` finds single calls: made-up ones in ESC-10's backgrounds, and those of a soundscape.

Heads on BirdNET learn three kinds of call from Raven tables. Training, tuning and test have different backgrounds.
"""

import argparse
import csv
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
from scipy.optimize import linear_sum_assignment

import auricle
from auricle.data import Table
from auricle.data.annotations import Annotation, raven_lines
from auricle.files import new_folder

RECIPE = Path(__file__).resolve().parents[1]
RATE = 32000
CLIPS_IN_A_RECORDING = 4
BACKGROUNDS = ("Rain", "Sea waves", "Helicopter", "Fire crackling")
PARTS = {"train": ("12", 3), "tune": ("3", 2), "test": ("45", 3)}  # folds, and recordings of each background
LABELLED = ("chip", "trill", "whistle")
SNR_DB = (5, 20)  # within the call's own times and frequencies
POWDERMILL = {"NOCA": "Northern Cardinal", "WOTH": "Wood Thrush", "EATO": "Eastern Towhee"}
POWDERMILL["BCCH"] = "Black-capped Chickadee"
Event = tuple[float, float, float, float]  # start, end, lowest and highest frequency
Events = dict[tuple[str, str], list[Event]]  # by file and class


def made_up_call(kind: str, rng: np.random.Generator) -> tuple[np.ndarray, float, float]:
    """With its lowest and highest frequency. A `stranger` is never labelled, and shares the others' frequencies."""
    seconds = rng.uniform(*{"chip": (0.08, 0.2), "trill": (0.4, 0.9)}.get(kind, (0.25, 0.6)))
    time = np.arange(round(seconds * RATE)) / RATE
    share = time / seconds
    pitch = (
        rng.uniform(0.9, 1.1)
        * {
            "chip": 7000 - 3000 * share,
            "trill": 3200 + 1400 * (time * 14 % 1),
            "whistle": 1700 + 700 * np.sin(np.pi * share),
            "stranger": rng.uniform(2000, 6000) + 300 * np.sin(2 * np.pi * 25 * time),
        }[kind]
    )
    envelope = np.sin(np.pi * share) ** 0.5 * (np.sin(np.pi * time * 14) ** 2 if kind == "trill" else 1)
    return envelope * np.sin(2 * np.pi * np.cumsum(pitch) / RATE), pitch.min(), pitch.max()


def write_recording(path: Path, background: np.ndarray, rng: np.random.Generator) -> None:
    """And its Raven table. Calls come about two seconds apart, so that a window often holds several."""
    wave = background.copy()
    selections = []
    start = rng.uniform(0.2, 2)
    while start < len(wave) / RATE - 1:
        kind = rng.choice([*LABELLED, "stranger"])
        call, low, high = made_up_call(kind, rng)
        place = slice(round(start * RATE), round(start * RATE) + len(call))
        hertz = np.fft.rfftfreq(len(call), 1 / RATE)
        in_band = np.fft.irfft(np.fft.rfft(background[place]) * ((hertz >= low) & (hertz <= high)))
        wave[place] += call * in_band.std() / call.std() * 10 ** (rng.uniform(*SNR_DB) / 20)
        if kind in LABELLED:
            selections.append((Annotation(start, place.stop / RATE, kind), 1.0, low, high))
        start = place.stop / RATE + 0.3 + rng.exponential(1.5)
    soundfile.write(path, 0.5 * wave / np.abs(wave).max(), RATE)
    path.with_suffix(".selections.txt").write_text("".join(raven_lines(selections, path.name, RATE / 2, {})))


def write_part(folder: Path, part: str, table: Path) -> None:
    folds, count = PARTS[part]
    rng = np.random.default_rng(list(PARTS).index(part))
    with table.open(encoding="utf-8") as file:
        listed = list(csv.DictReader(file))
    for name in BACKGROUNDS:
        paths = [table.parent / row["filename"] for row in listed if row["category"] == name and row["fold"] in folds]
        for number, chosen in enumerate(rng.permutation(len(paths))[: count * CLIPS_IN_A_RECORDING].reshape(count, -1)):
            clips = [auricle.read_audio(paths[at], RATE) for at in chosen]
            write_recording(folder / f"{name} {number}.wav", np.concatenate([each / each.std() for each in clips]), rng)


def read_events(folder: Path, names: dict[str, str] | None = None) -> Events:
    """Of the Raven tables in a folder. BirdNET's labels go by their common names."""
    events: Events = defaultdict(list)
    columns = ("begin_time_(s)", "end_time_(s)", "low_freq_(hz)", "high_freq_(hz)")
    for path in folder.glob("*.selections.txt"):
        for _, cells in Table(path, columns):
            label = (cells.get("species") or cells["common_name"]).rpartition("_")[2]
            start, end, low, high = (float(cells[name]) for name in columns)
            if label != "nocall":
                events[path.name.split(".")[0], (names or {}).get(label, label)].append((start, end, low, high))
    return events


def overlap(first: tuple[float, ...], second: tuple[float, ...]) -> float:
    """Of two ranges: their intersection over their union."""
    return max(0, min(first[1], second[1]) - max(first[0], second[0])) / np.ptp([*first, *second])


def scores(truth: Events, found: Events) -> str:
    """A call is matched once at most, by one of its class whose times overlap its own by half."""
    bands = []
    for key in truth.keys() & found.keys():
        fits = np.array([[overlap(a[:2], b[:2]) >= 0.5 for b in found[key]] for a in truth[key]])
        pairs = zip(*linear_sum_assignment(fits, maximize=True), strict=True)
        bands += [overlap(truth[key][a][2:], found[key][b][2:]) for a, b in pairs if fits[a, b]]
    calls, rows = (sum(map(len, each.values())) for each in (truth, found))
    band = f"{np.median(bands):.2f}" if bands else ""
    return f"{calls} | {rows} | {len(bands)} | {2 * len(bands) / (calls + rows):.2f} | {band}"


def run(script: str, *arguments: object) -> None:
    command = [sys.executable, RECIPE / script, *arguments, "--num_threads=1"]
    subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path, help="ESC-10's, with the columns filename, fold and category")
    parser.add_argument("birdnet", type=Path, help="its TFLite file")
    parser.add_argument("labels", type=Path, help="and its labels")
    parser.add_argument("--soundscape", type=Path, help="a folder of the Powdermill set, with its Raven tables")
    parser.add_argument("--part", choices=("tune", "test"), default="test", help="the one to score (default: test)")
    parser.add_argument("--folder", type=Path, default=Path("results/calls"), help="for the audio and the runs")
    options = parser.parse_args()
    folder = options.folder
    for part in ("train", options.part):
        if not (folder / part).exists():
            write_part(new_folder(folder / part), part, options.table)
    frozen = f"--embedder={options.birdnet}", f"--embedding_folder={folder / 'embeddings'}"

    def report(title: str, truth: Events, *arguments: object) -> None:
        tables = folder / "found" / options.part / title
        run("predict.py", *arguments, "--format=raven", f"--output_folder={tables}")
        print(f"| {title} | {scores(truth, read_events(tables))} |", flush=True)

    print("| | calls | rows | matched | F1 | overlap of frequencies |\n|---|---|---|---|---|---|")
    audio = folder / options.part
    for title, has_heads in (("frame-level heads", True), ("the signal", False)):
        model = folder / f"heads_{has_heads}"
        data = f"--data_folder={folder / 'train'}", f"--frame_heads={has_heads}"
        run("train.py", "hparams/embedder.yaml", *frozen, *data, f"--output_folder={model}")
        report(title, read_events(audio), model, audio, "--calls", "--threshold=0.5")
    report("windows", read_events(audio), model, audio, "--threshold=0.5")
    if options.soundscape:
        place = f"--labels={options.labels}", "--latitude=40.16", "--longitude=-79.27", "--no_embeddings"
        truth = read_events(options.soundscape, POWDERMILL)
        report("the soundscape", truth, options.birdnet, options.soundscape, *place, "--calls")


if __name__ == "__main__":
    main()
