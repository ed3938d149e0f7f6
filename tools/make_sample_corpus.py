#!/usr/bin/env python3
"""Synthesise the sample corpus with Piper's voices. Needs `pip install piper-tts`.

The voices add noise of their own, so no two runs give the same corpus.
"""

import argparse
import csv
import random
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from tqdm import tqdm

from auricle.files import new_folder

VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium",
    "john": "en/en_US/john/medium/en_US-john-medium",
    "cori": "en/en_GB/cori/high/en_GB-cori-high",
}
CLIPS = {"train": 390, "valid": 30, "test": 20}
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
SENTENCE = [["open", "close", "find", "paint"], ["the", "my"], ["red", "green", "small"], ["door", "box", "window"]]


def distinct_texts(count: int, rng: random.Random) -> list[str]:
    """No text comes twice, so a held-out clip cannot be recalled whole."""
    texts: dict[str, None] = {}
    while len(texts) < count:
        if rng.random() < 0.6:
            words = rng.choices(DIGITS, k=rng.randint(1, 3))
        else:
            words = [rng.choice(choices) for choices in SENTENCE] + rng.choices(DIGITS, k=rng.randint(0, 1))
        texts[" ".join(words)] = None
    return rng.sample(list(texts), count)


def load_voice(path: str) -> Any:
    from piper import PiperVoice

    model, config = (hf_hub_download("rhasspy/piper-voices", path + suffix) for suffix in (".onnx", ".onnx.json"))
    return PiperVoice.load(model, config)


def main() -> None:
    from piper import SynthesisConfig

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = new_folder(parser.parse_args().folder)
    rng = random.Random(0)
    voices = [(name, load_voice(path)) for name, path in VOICES.items()]
    texts = iter(distinct_texts(sum(CLIPS.values()), rng))
    for split, count in CLIPS.items():
        (folder / split).mkdir(parents=True, exist_ok=True)
        with open(folder / split / "metadata.csv", "w", newline="") as file:
            table = csv.writer(file, lineterminator="\n")
            table.writerow(["file_name", "text", "voice"])
            for number in tqdm(range(count), desc=split):
                (name, voice) = voices[number % len(voices)]
                text = next(texts)
                chunks = voice.synthesize(f"{text}.", SynthesisConfig(length_scale=rng.uniform(0.85, 1.1)))
                wave = np.concatenate([chunk.audio_float_array for chunk in chunks])
                wave = 0.7 * soxr.resample(wave, voice.config.sample_rate, 16000)
                path = folder / split / f"synthetic_{number:03d}.opus"
                soundfile.write(path, wave, 16000, format="OGG", subtype="OPUS", compression_level=0.94)
                table.writerow([path.name, text, name])


if __name__ == "__main__":
    main()
