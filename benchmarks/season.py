#!/usr/bin/env python3
"""A season's two costs: predict.py beside plain LiteRT on BirdNET, and summarise.py on a million detections.

Each command is a process of its own, on one thread, and its start-up is counted.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import soundfile

RECIPE = Path(__file__).resolve().parents[1] / "recipes/classifier"
PLAIN_LITERT = """
import sys, numpy, soundfile
from ai_edge_litert.interpreter import Interpreter
model = Interpreter(sys.argv[1], num_threads=1)
model.allocate_tensors()
for window in soundfile.blocks(sys.argv[2], 144000, dtype="float32", fill_value=0):
    model.set_tensor(model.get_input_details()[0]["index"], window[None])
    model.invoke()
    scores = 1 / (1 + numpy.exp(-model.get_tensor(model.get_output_details()[0]["index"])))
"""
SITES = 20
DAYS = 90
CLASSES = 100


def measure(title: str, *arguments: object) -> None:
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=sys.stderr)
    _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{title} failed.")
    megabytes = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"| {title} | {used.ru_utime + used.ru_stime:.1f} | {megabytes:.0f} |", flush=True)


def write_detections(folder: Path, count: int) -> None:
    """Ten minutes of every hour at each site. It goes in parts, as a child process starts with its parent's memory."""
    rng = np.random.default_rng(0)
    starts = [datetime(2024, 4, 1, tzinfo=UTC) + timedelta(hours=hour) for hour in range(24 * DAYS)]
    with open(folder / "recordings.csv", "w") as recordings, open(folder / "detections.csv", "w") as detections:
        recordings.write("File,Site,Start,Seconds\n")
        detections.write("Start (s),End (s),Label,Confidence,File,Clock Time\n")
        for site in range(SITES):
            names = [f"season/site {site}/{start:%Y%m%d_%H%M%S}.WAV" for start in starts]
            recordings.writelines(
                f"{name},{site},{at.isoformat()},600\n" for name, at in zip(names, starts, strict=True)
            )
            for file, window, label, score in rng.integers((len(names), 200, CLASSES, 9000), size=(count // SITES, 4)):
                cells = f"{3 * window}.000,{3 * window + 3}.000,Genus species_Bird {label},0.{1000 + score}"
                detections.write(f"{cells},{names[file]},2024-04-01 00:00:00.000\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("birdnet", nargs="*", type=Path, help="its TFLite file and its labels; without, no predict.py")
    parser.add_argument("--minutes", type=int, default=60, help="of audio at 48 kHz (default: 60)")
    parser.add_argument("--detections", type=int, default=1_000_000, help="default: a million")
    parser.add_argument("--export", type=Path, help="of heads on BirdNET, to measure its detect.py on the same audio")
    options = parser.parse_args()
    print("| | CPU seconds | peak MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.detections:
            write_detections(folder, options.detections)
            measure("summarise", RECIPE / "summarise.py", folder, "--by=site,date,hour", "--timezone=America/New_York")
        if options.birdnet:
            model, labels = options.birdnet
            with soundfile.SoundFile(audio := folder / "noise.wav", "w", 48000, 1) as file:
                for minute in range(options.minutes):
                    file.write(np.random.default_rng(minute).uniform(-0.1, 0.1, 60 * 48000))
            measure("plain LiteRT", "-c", PLAIN_LITERT, model, audio)
            places = f"--output_folder={folder / 'found'}", f"--embedding_folder={folder / 'embeddings'}"
            measure("predict", RECIPE / "predict.py", model, audio, f"--labels={labels}", *places, "--num_threads=1")
            if options.export:
                measure("detect.py", options.export / "detect.py", audio, "--threshold=1", "--num_threads=1")


if __name__ == "__main__":
    main()
