#!/usr/bin/env python3
"""Prints a student's size as ONNX in int8, and how much faster than its teacher it hears the same clips.

  auricle hubert experiments/size_and_speed STUDENT TEACHER FOLDER

STUDENT is a run of the ctc recipe with --export_onnx=True. Both models are timed in int8 on one thread, clip by clip.
"""

import argparse
import tempfile
import time
from itertools import islice
from pathlib import Path

import torch
from onnxruntime.quantization import quantize_dynamic

import auricle
from auricle.data import find_files
from auricle.encoders import load_encoder
from auricle.export import fetch_model


@torch.no_grad()
def seconds_for(source: str, waves: list[torch.Tensor]) -> float:
    """From audio to logits."""
    encoder = load_encoder(source, ctc_head=True)
    encoder.use_int8()
    encoder.head(encoder(encoder.prepare_batch(waves[0])))  # the first pass sets up the kernels
    started = time.process_time()
    for wave in waves:
        encoder.head(encoder(encoder.prepare_batch(wave)))
    return time.process_time() - started


def megabytes_in_int8(source: str) -> float:
    whole = fetch_model(source) / "model.onnx"
    if not whole.is_file():
        raise auricle.InputError(f"{source} has no model.onnx. Run it again with --mode=export --export_onnx=True.")
    with tempfile.TemporaryDirectory() as scratch:
        quantize_dynamic(whole, small := Path(scratch, "int8.onnx"), op_types_to_quantize=["MatMul"])
        return small.stat().st_size / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("student", help="its run or export")
    parser.add_argument("teacher", help="the same for the recogniser that taught it")
    parser.add_argument("folder", help="of short clips")
    parser.add_argument("--clips", type=int, default=15, help="how many are timed (default: %(default)s)")
    options = parser.parse_args()
    if options.clips < 1:
        parser.error("--clips must be at least 1")
    torch.set_num_threads(1)
    print(f"The student takes {megabytes_in_int8(options.student):.1f} MB in int8.")
    files = islice(find_files([options.folder]), options.clips)
    waves = [torch.from_numpy(auricle.read_audio(path, 16000))[None] for path, _ in files]
    audio = sum(wave.shape[1] for wave in waves) / 16000
    student = seconds_for(options.student, waves)
    teacher = seconds_for(options.teacher, waves)
    print(f"For {audio:.0f} s it takes {student:.2f} s and its teacher {teacher:.2f} s: {teacher / student:.0f} times.")


if __name__ == "__main__":
    auricle.run_script(main)
