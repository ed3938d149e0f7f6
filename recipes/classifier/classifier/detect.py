#!/usr/bin/env python3
"""Run the classifier in this folder on a small computer, such as a Raspberry Pi. It prints a CSV of detections.

pip install numpy soundfile ai-edge-litert    # for model.onnx: onnxruntime in place of ai-edge-litert
python detect.py night.wav more.flac --threshold=0.5 > detections.csv
"""

import argparse
import csv
import json
import math
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import soundfile

SILENCE = 1e-4  # a window whose peak is lower gets no detection
SLIVER = 0.05  # of a window; so little at a recording's end gets none of its own
READ_AT_ONCE = 8  # windows, as in predict.py, so that both resample the same stretches
Model = Callable[[np.ndarray], np.ndarray]


def open_model(path: Path, output: str, threads: int) -> Model:
    """From one window to its logits."""
    if path.suffix == ".tflite":
        from ai_edge_litert.interpreter import Interpreter

        run = Interpreter(str(path), num_threads=threads).get_signature_runner()
        ((name, details),) = run.get_input_details().items()
        # A model that takes several windows at a time gets this one in each place.
        return lambda window: run(**{name: np.resize(window, details["shape"])})[output][0]
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    (entry,) = session.get_inputs()
    shape = [size if isinstance(size, int) else 1 for size in entry.shape]
    return lambda window: session.run([output], {entry.name: np.resize(window, shape)})[0][0]


def resample(wave: np.ndarray, rate: int, wanted: int) -> np.ndarray:
    """Through the spectrum. The low-pass follows that of soxr, which Auricle uses, and the padding keeps ends apart."""
    if rate == wanted:
        return wave
    unit = rate // math.gcd(rate, wanted)
    padded = unit * 2 ** math.ceil(math.log2((len(wave) + rate / 10) / unit))
    share = np.fft.rfftfreq(padded, 1 / rate) / (min(rate, wanted) / 2)
    edge = np.linspace(0.9, 1, 200)
    gains = np.interp(share, edge, [math.erfc((each - 0.9568) / 0.0167) / 2 for each in edge])
    resampled = np.fft.irfft(np.fft.rfft(wave, padded) * gains.astype(np.float32), padded * wanted // rate)
    return resampled[: round(len(wave) * wanted / rate)] * (wanted / rate)


def windows(sound: soundfile.SoundFile, rate: int, size: int, hop: int) -> Iterator[tuple[float, np.ndarray]]:
    """Those that are not silent, each with its start in seconds. The last is moved back, to hold no padding."""
    length = round(sound.frames / sound.samplerate * rate)
    count = 1 + max(0, math.ceil((length - SLIVER * size - size) / hop))
    starts = [number * hop for number in range(count)] if length >= rate / 20 else []
    if starts[1:] and starts[-1] > length - size:
        starts[-1] = round(round(1000 * (length - size) / rate) * rate / 1000)  # on a whole millisecond
    for first in range(0, len(starts), READ_AT_ONCE):
        some = starts[first : first + READ_AT_ONCE]
        begin, end = (round(sample * sound.samplerate / rate) for sample in (some[0], some[-1] + size))
        sound.seek(begin)
        wave = resample(sound.read(end - begin, "float32", always_2d=True).mean(1), sound.samplerate, rate)
        for start in some:
            window = wave[start - some[0] :][:size]
            if np.ptp(window) / 2 >= SILENCE:
                yield start / rate, np.pad(window, (0, size - len(window)))


def main() -> None:
    here = Path(__file__).parent
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("audio", nargs="+", help="audio files")
    parser.add_argument("--threshold", type=float, default=0.1, help="the lowest confidence to report (default: 0.1)")
    parser.add_argument("--overlap", type=float, default=0.0, help="seconds that windows share (default: 0)")
    parser.add_argument("--head", default="label", help="whose classes to report (default: label)")
    parser.add_argument("--model", type=Path, default=max(here.glob("model.[ot]*")), help="default: the TFLite file")
    parser.add_argument("--num_threads", type=int, default=os.cpu_count(), help="default: one per core")
    options = parser.parse_args()
    facts = json.loads((here / "model.json").read_text("utf-8"))
    rate = facts["sample_rate"]
    window_seconds = facts["samples"] / rate
    if options.head not in facts["classes"] or not 0 <= options.overlap <= 0.99 * window_seconds:
        parser.error(f"--head is one of {list(facts['classes'])}, and --overlap is under {window_seconds:g} s")
    model = open_model(options.model, f"{options.head}_logits", options.num_threads)
    hop = round((window_seconds - options.overlap) * rate)

    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["Start (s)", "End (s)", "Label", "Confidence", "File"])
    skipped = []
    for path in options.audio:
        try:
            with soundfile.SoundFile(path) as sound:
                for start, window in windows(sound, rate, facts["samples"], hop):
                    confidences = 1 / (1 + np.exp(-model(window).clip(-80)))
                    times = f"{start:.3f}", f"{min(start + window_seconds, sound.frames / sound.samplerate):.3f}"
                    for index in np.argsort(-confidences, kind="stable")[: (confidences >= options.threshold).sum()]:
                        label = facts["classes"][options.head][index]
                        table.writerow([*times, as_text(label), f"{confidences[index]:.4f}", as_text(path)])
        except soundfile.SoundFileError as error:
            skipped.append(f"{path} is skipped: {error}")
    sys.exit("\n".join(skipped) or 0)


def as_text(cell: str) -> str:
    """So that a spreadsheet does not run it."""
    return f"'{cell}" if cell.lstrip("'").startswith(("=", "+", "-", "@")) else cell


if __name__ == "__main__":
    main()
