#!/usr/bin/env python3
"""Does an audio LLM improve a recogniser's transcripts? Prints the error rates of clips, for each weight.

  auricle audio_llm experiments/rescoring RECOGNISER LLM valid.csv --frames_folder=frames

Choose the weight on validation, and then give only that one with the test's table.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch

import auricle
from auricle.data import Table, measure_audio
from auricle.encoders import load_encoder
from auricle.export import read_model_file
from auricle.inference import LayerStore, Rescoring, Search, make_decoder
from auricle.reporting import progress_bar
from auricle.text import TextRules, error_rates, read_vocabulary
from auricle.training import Ranks


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recogniser", help="a run of ctc's best.yaml")
    parser.add_argument("llm", help="a run of speech.yaml")
    parser.add_argument("table", type=Path, help="with the columns wav and text")
    parser.add_argument("--weights", nargs="+", type=float, default=[0, 0.2, 0.4, 0.7, 1], help="0 is no rescoring")
    parser.add_argument("--frames_folder", type=Path, default=Path("results/frames"), help="that of those runs")
    return parser.parse_args()


def read_rows(path: Path) -> list[dict[str, str]]:
    table = Table(path, ("wav", "text"))
    if not {"wav", "text"} <= set(table.columns):
        raise auricle.InputError(f"{path} needs the columns wav and text, with a whole file for each row.")
    return [row for _, row in table]


def whole_clip(path: Path) -> auricle.Clip:
    rate, length = measure_audio(str(path))
    return auricle.Clip(str(path), "", "", length / rate, 0, length)


@torch.no_grad()
def main() -> None:
    options = parse_options()
    table = read_rows(options.table)
    clips = [whole_clip(options.table.parent / row["wav"]) for row in table]
    rules = replace(TextRules(), **read_model_file(options.recogniser, "spelling.json"))
    vocabulary = read_vocabulary(options.recogniser)
    if vocabulary is None:
        raise auricle.InputError(f"{options.recogniser} is no recogniser. Give a run of ctc's best.yaml.")
    encoder = load_encoder(options.recogniser, ctc_head=True)
    judge = auricle.load(options.llm, device="cpu").judge_for(encoder)

    ranks = Ranks("cpu")
    precision = LayerStore.choose_precision("auto", "fp32", ranks.device)
    store = LayerStore(encoder, encoder.model.config.ctc_head_layers, precision, options.frames_folder)
    store.store_all(ranks, clips, lambda: None)
    frames = (torch.from_numpy(store.read_clip(clip))[None] for clip in clips)
    rows = [torch.cat([encoder.head(each), judge.hear(each, None)], dim=-1)[0].numpy() for each in frames]

    references = [rules(row["text"]) for row in table]
    search = Search().for_model(options.recogniser)
    print("| weight | WER | CER |\n|---|---|---|")
    for weight in options.weights:
        decode = make_decoder(vocabulary, search, Rescoring(judge, weight) if weight else None)
        decoding = progress_bar("Decoding", len(rows), "clip", transient=True, iterable=rows)
        texts = [vocabulary.separator.join(word.text for word in decode(each)) for each in decoding]
        rates = error_rates(references, texts)
        print(f"| {weight:g} | {rates['wer']:.3f} | {rates['cer']:.3f} |", flush=True)


if __name__ == "__main__":
    auricle.run_script(main)
