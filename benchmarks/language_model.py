#!/usr/bin/env python3
"""Time the estimating of n-gram models on made-up text, or with MODEL and AUDIO, the decoding with an export's own."""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import auricle
from auricle.inference import Faults, Search, Transcriber
from auricle.systems import peak_resident_bytes
from auricle.text import as_tokens, write_ngram_model

_VOCABULARY = 200_000
_SENTENCE = 15


def sentences(words: int) -> Iterator[str]:
    """Words by Zipf's law, in no order: real text has fewer distinct n-grams."""
    rng = np.random.default_rng(0)
    lengths = 2 + np.log10(np.arange(1, _VOCABULARY + 1)).astype(int) + rng.integers(3, size=_VOCABULARY)
    names = np.array([bytes(rng.integers(ord("a"), ord("z") + 1, length, np.uint8)).decode() for length in lengths])
    shares = np.cumsum(1 / np.arange(1, _VOCABULARY + 1))
    for _ in range(words // _SENTENCE):
        yield " ".join(names[shares.searchsorted(shares[-1] * rng.random(_SENTENCE))].tolist())


def estimate(words: int) -> str:
    """Both of the models that `lm=auto` makes of a large text."""
    text = list(sentences(words))
    seconds = []
    with tempfile.TemporaryDirectory() as scratch:
        for tokens, order in ((map(str.split, text), 4), (map(as_tokens, text), 6)):
            started = time.process_time()
            write_ngram_model(tokens, order, Path(scratch, "model.arpa"), prune=True)
            seconds.append(f"{time.process_time() - started:.1f}")
    return f"| {words:,} | {' | '.join(seconds)} | {peak_resident_bytes() / 1e9:.2f} |"


def time_decoding(source: str, audio: list[str]) -> None:
    model = auricle.load(source, num_threads=1)
    if not isinstance(model, Transcriber) or not Search().for_model(model.source).lm:
        raise auricle.InputError(f"{source} has no language model. Give the export of a ctc run with --lm=auto.")
    recordings = model.sources([path for path, _ in auricle.data.find_files(audio)])
    taken = []
    for search in (Search(lm="off"), Search()):
        list(model.transcripts(recordings[:1], search, Faults()))  # loading is not timed
        started = time.process_time()
        seconds = sum(each.seconds for each in model.transcripts(recordings, search, Faults()))
        taken.append(time.process_time() - started)
    greedy, with_model = taken
    print(f"On one core, {seconds:.0f} s of audio take {greedy:.1f} s greedily, and {with_model:.1f} s with the model.")
    print(f"Beyond the network, that is {seconds / (with_model - greedy):.0f} times real time.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", help="an export with a language model")
    parser.add_argument("audio", nargs="*", help="audio files, or folders to search")
    parser.add_argument("--words", type=int, nargs="+", default=[10**6, 10**7], help="default: 1 and 10 million")
    options = parser.parse_args()
    if bool(options.model) != bool(options.audio):
        parser.error("give both MODEL and AUDIO, or neither")
    if options.model:
        time_decoding(options.model, options.audio)
        return
    print("| words | s for the word model | s for the character model | peak GB |\n|---|---|---|---|")
    for words in options.words:
        with multiprocessing.Pool(1) as pool:  # a process for each, as a peak never falls
            print(pool.apply(estimate, [words]))


if __name__ == "__main__":
    auricle.run_script(main)
