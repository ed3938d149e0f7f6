#!/usr/bin/env python3
"""List the places where an ONNX or TFLite model can be cut, costliest first.

python recipes/rewrite/blocks.py model.onnx
"""

import argparse
import re

import torch

import auricle
from auricle.inference import add_shared_options
from rewrite.graphs.blocks import describe, list_blocks
from rewrite.graphs.formats import open_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="an .onnx or .tflite file, or an export folder")
    parser.add_argument("--input_shape", default="", help="of one example, if the model leaves it free: [3,224,224]")
    add_shared_options(parser, "num_threads")
    options = parser.parse_args()
    torch.set_num_threads(options.num_threads or torch.get_num_threads())
    graph = open_model(options.model, [int(size) for size in re.findall(r"\d+", options.input_shape)])
    whole = graph.everything
    print(describe(graph, list_blocks(graph)))
    print(f"\nIn all: {graph.parameters(whole):,} parameters, {graph.operations(whole):,} multiply-accumulates.")
    print("Neighbouring blocks can be replaced as one: name the first's input_tensor and the last's output_tensor.")


if __name__ == "__main__":
    auricle.run_script(main)
