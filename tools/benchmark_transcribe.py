#!/usr/bin/env python3
"""Time transcription in Auricle and in transformers' pipeline, by turns: decoding the files included, loading not."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from transformers import Wav2Vec2ForCTC, pipeline

import auricle
from auricle.export.pretrained import load_model
from auricle.export.wav2vec import WAV2VEC_RATE
from auricle.inference import FrameReader, add_inference_options
from auricle.nn import cpu
from auricle.reporting.error_rates import error_rates

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "recipes" / "ctc"))


def main() -> None:
    from ctc_vocabulary import read_vocabulary

    parser = argparse.ArgumentParser(description=__doc__)
    add_inference_options(parser)
    parser.add_argument("--rounds", type=int, default=2, help="default: 2")
    options = parser.parse_args()
    paths = [path for path, _ in auricle.find_files(options.audio)]
    seconds = sum(len(auricle.read_audio(path, WAV2VEC_RATE)) for path in paths) / WAV2VEC_RATE
    texts: dict[str, list[str]] = {}

    def timed(name: str, transcribe: Callable[[], list[str]]) -> float:
        started = time.perf_counter()
        texts[name] = transcribe()
        return time.perf_counter() - started

    recognise = pipeline("automatic-speech-recognition", model=options.model)

    def theirs() -> list[str]:
        return [recognise(auricle.read_audio(path, WAV2VEC_RATE))["text"] for path in paths]

    recognise(auricle.read_audio(paths[0], WAV2VEC_RATE))
    times = {"pipeline as installed": [timed("pipeline as installed", theirs)]}  # the allocator cannot be set back
    cpu.keep_freed_memory()
    model, vocabulary = (
        load_model(Wav2Vec2ForCTC, options.model, ("masked_spec_embed",))[0],
        read_vocabulary(options.model),
    )
    assert vocabulary is not None

    def ours(precision: str) -> list[str]:
        reader = FrameReader(
            model.wav2vec2, argparse.Namespace(**vars(options) | {"precision": precision}), head=model.lm_head
        )
        return [
            vocabulary.decode(i for block in blocks for i in block.argmax(-1).tolist())
            for *_, blocks in reader.read(paths)
        ]

    contenders: dict[str, Callable[[], list[str]]] = {
        "pipeline, Auricle's allocator settings": theirs,
        "auricle": partial(ours, options.precision),
        "auricle --precision=auto": partial(ours, "auto"),
    }
    for _ in range(options.rounds):
        for name, transcribe in contenders.items():
            times.setdefault(name, []).append(timed(name, transcribe))
    print("| | times real time | against the pipeline as installed | words that differ |\n|---|---|---|---|")
    for name, taken in times.items():
        differing = error_rates(texts["pipeline as installed"], texts[name])["word_errors"]
        gain = times["pipeline as installed"][0] / statistics.median(taken)
        print(f"| {name} | {seconds / statistics.median(taken):.1f} | {gain:.2f} | {differing} |")


if __name__ == "__main__":
    auricle.run_script(main)
