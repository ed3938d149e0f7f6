#!/usr/bin/env python3
"""Write a pre-trained model's features for audio files, as one .npy each: [frames, width], usually 50 a second.

python recipes/wav2vec/extract_features.py results/wav2vec/pretrain/export talk.mp3 more_audio/
"""

import argparse
from pathlib import Path

import numpy as np

import auricle
from auricle.data import find_files
from auricle.files import write_array
from auricle.inference import Batch, Embedder, add_inference_options, add_shared_options, load_for_command


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_inference_options(parser)
    parser.add_argument("--output_folder", type=Path, default=Path("features"), help="default: features")
    parser.add_argument("--layer", type=int, help="0 is the Transformer's input, -1 its output (the default)")
    parser.add_argument("--mean", action="store_true", help="write one vector per file: the mean of its frames")
    add_shared_options(parser, "num_threads", "overwrite")
    options = parser.parse_args()
    targets = {path: f"{name}.npy" for path, name in find_files(options.audio)}
    model = load_for_command(Embedder, "give frames", options)
    with Batch(options.output_folder, options.overwrite, [model.version(), options.layer, options.mean]) as batch:
        for source, frame_count, blocks, _ in model.frames(model.sources(batch.plan(targets)), options.layer):
            with batch.skipping(source.name), batch.output(source.name) as file:
                if options.mean:
                    total = sum(block.sum(axis=0, dtype=np.float64) for block in blocks)
                    np.save(file, np.float32(total / frame_count))
                else:
                    write_array(file, frame_count, blocks)
        print(f"Wrote the features of {batch.written} files to {options.output_folder}.")


if __name__ == "__main__":
    auricle.run_script(main)
