#!/usr/bin/env python3
"""Time transcription in Auricle, transformers' pipeline and plain onnxruntime: reading the files included, loading not.

The contenders take turns, each in a process of its own. Run it on an idle machine.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import torch

import auricle
from auricle import devices
from auricle.commands.doctor.isolation import Child
from auricle.encoders import WAV2VEC_RATE
from auricle.export import open_onnx, to_onnx
from auricle.inference import Faults, Search, Transcriber, add_inference_options, add_shared_options, load_for_command
from auricle.inference.options import PRECISIONS
from auricle.run import load_settings
from auricle.shipped import find_recipe
from auricle.text import TextRules, error_rates

Transcribe = Callable[[list[str]], list[str]]


def in_pipeline(options: argparse.Namespace, our_allocator: bool = False) -> Transcribe:
    from transformers import pipeline

    if our_allocator:
        devices.keep_freed_memory()
    recognise = pipeline("automatic-speech-recognition", model=options.model, device=options.device_for_peers)
    return lambda paths: [recognise(auricle.read_audio(path, WAV2VEC_RATE))["text"] for path in paths]


class _Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: torch.Tensor) -> tuple[torch.Tensor]:
        return (self.model(inputs).logits,)


def in_onnxruntime(options: argparse.Namespace, int8: bool = False) -> Transcribe:
    """transformers' own forward pass as ONNX. In int8, its matrix products are quantised as onnxruntime advises."""
    from onnxruntime.quantization import quantize_dynamic
    from transformers import AutoModelForCTC, AutoProcessor

    processor = AutoProcessor.from_pretrained(options.model)
    path = Path(options.scratch, "model.onnx")

    def inputs(wave: np.ndarray) -> np.ndarray:
        return processor.feature_extractor(wave, sampling_rate=WAV2VEC_RATE, return_tensors="np").input_values

    if not path.exists():
        model = _Logits(AutoModelForCTC.from_pretrained(options.model)).eval()
        example = torch.randn(1, WAV2VEC_RATE)
        proto = to_onnx(model, example, "inputs", ["logits"], free_batch=False, free_length=True)
        del proto.graph.value_info[:]  # the quantiser infers the shapes again, and refuses any that differ
        path.write_bytes(proto.SerializeToString())
    if int8:
        whole = path
        path = path.with_name("int8.onnx")
        quantize_dynamic(whole, path, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
    session = open_onnx(path, torch.get_num_threads(), "cpu")

    def one(file: str) -> str:
        (logits,) = session.run(None, {"inputs": inputs(auricle.read_audio(file, WAV2VEC_RATE))})
        return processor.decode(logits[0].argmax(-1))

    return lambda paths: [one(file) for file in paths]


def in_auricle(options: argparse.Namespace, precision: str) -> Transcribe:
    model = load_for_command(Transcriber, "transcribe", argparse.Namespace(**vars(options) | {"precision": precision}))
    return lambda paths: [each.text for each in model.transcripts(model.sources(paths), Search(), Faults())]


CONTENDERS: dict[str, Callable[[argparse.Namespace], Transcribe]] = {
    "pipeline": in_pipeline,
    "pipeline+allocator": partial(in_pipeline, our_allocator=True),
    "onnxruntime": in_onnxruntime,
    "onnxruntime-int8": partial(in_onnxruntime, int8=True),
    **{f"auricle-{precision}": partial(in_auricle, precision=precision) for precision in PRECISIONS},
}


def serve(name: str, options: argparse.Namespace, connection: Connection) -> None:
    transcribe = CONTENDERS[name](options)
    while True:
        paths = connection.recv()
        started = time.perf_counter()
        texts = transcribe(paths)
        connection.send((time.perf_counter() - started, texts))


def turn(child: Child, paths: list[str]) -> tuple[float, list[str]]:
    child.connection.send(paths)
    return child.connection.recv()


def transcripts_of(audio: list[str], scratch: str) -> dict[Path, str]:
    """Those that the folders among `audio` come with, in any layout that training reads."""
    found: dict[Path, str] = {}
    for folder in (each for each in audio if Path(each).is_dir()):
        typed = [("data_folder", folder), ("output_folder", scratch)]
        clips = auricle.scan(load_settings("hparams/finetune.yaml", find_recipe("ctc"), typed).values())
        found |= {Path(clip.path).resolve(): clip.labels["wrd"] for clip in clips if clip.labels.get("wrd")}
    return found


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_inference_options(parser)
    parser.add_argument("--rounds", type=int, default=2, help="default: 2")
    usual = [name for name in CONTENDERS if not name.endswith("16")]
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=usual, help="beside the pipeline")
    add_shared_options(parser, "num_threads")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    options.device_for_peers = None if options.device == "auto" else options.device
    return options


def main() -> None:
    options = parse_options()
    paths = [path for path, _ in auricle.data.find_files(options.audio)]
    asked = {f"auricle-{options.precision}"} if options.precision != "fp32" else set()
    names = [name for name in CONTENDERS if name in {"pipeline", *options.only, *asked}]
    with ExitStack() as stack:
        options.scratch = stack.enter_context(tempfile.TemporaryDirectory())
        children = {}
        for name in names:
            children[name] = stack.enter_context(closing(Child(partial(serve, name, options))))
            turn(children[name], paths[:1])
        rounds = [{name: turn(child, paths) for name, child in children.items()} for _ in range(options.rounds)]
        said = transcripts_of(options.audio, options.scratch)

    seconds = sum(len(auricle.read_audio(path, WAV2VEC_RATE)) for path in paths) / WAV2VEC_RATE
    texts = {name: [TextRules()(text) for text in rounds[0][name][1]] for name in names}
    references = [TextRules()(said.get(Path(path).resolve(), "")) for path in paths]
    print("| | times real time | against the pipeline | words that differ | word errors |\n|---|---|---|---|---|")
    for name in names:
        speed = seconds / statistics.median(each[name][0] for each in rounds)
        gain = statistics.median(each["pipeline"][0] / each[name][0] for each in rounds)
        differing = error_rates(texts["pipeline"], texts[name])["word_errors"]
        errors = error_rates(references, texts[name])["word_errors"] if all(references) else ""
        print(f"| {name} | {speed:.1f} | {gain:.2f} | {differing} | {errors} |")


if __name__ == "__main__":
    auricle.run_script(main)
