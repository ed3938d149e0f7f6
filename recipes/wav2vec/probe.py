#!/usr/bin/env python3
"""Which encoder, and which of its layers, suits my language? Train a small CTC head on frozen features, and score it.

python recipes/wav2vec/probe.py openai/whisper-tiny /my/labelled --layers 2 3 4
"""

import argparse
import tempfile
from pathlib import Path

import torch

import auricle
from auricle.encoders import load_encoder
from auricle.inference import add_shared_options, choose_device
from auricle.run import load_settings
from auricle.training import Probe


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a speech encoder of any family: a run, an export or a hub name")
    parser.add_argument("folder", help="audio with transcripts, as the CTC recipe reads it")
    parser.add_argument("--layers", type=int, nargs="+", help="0 is the Transformer's input (default: its output)")
    parser.add_argument("--steps", help="the head's updates (default: as in pre-training)")
    parser.add_argument("--minutes", help="of labelled audio to train on (default: as in pre-training)")
    add_shared_options(parser, "device", "num_threads")
    return parser.parse_args()


@torch.no_grad()
def main() -> None:
    options = parse_options()
    encoder = load_encoder(options.model)
    device = choose_device(options.device)
    encoder.model.to(device).eval()
    layers = options.layers or [encoder.depth]
    if not all(0 <= layer <= encoder.depth for layer in layers):
        raise auricle.InputError(f"--layers: this model has layers 0 to {encoder.depth}.")
    typed = {"probe_folder": options.folder, "probe_steps": options.steps, "probe_minutes": options.minutes}
    with tempfile.TemporaryDirectory() as scratch:  # for the scan's notes
        given = [(key, text) for key, text in (typed | {"output_folder": scratch}).items() if text is not None]
        probe = Probe(load_settings("hparams/pretrain.yaml", Path(__file__).resolve().parent, given).values(), encoder)
    for layer in layers:
        probe.layer = layer
        print(f"layer {layer}: CER {probe.character_error_rate(str(device), lambda: None):.3f}", flush=True)


if __name__ == "__main__":
    auricle.run_script(main)
