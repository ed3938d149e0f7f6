#!/usr/bin/env python3
"""Rewrite whole models, and test each beside plain int8 quantisation, on data that no training or choice has seen.

`large`, `quant` and `arena` are of MLPerf Tiny's CIFAR-10 ResNets. `esc10` is a classifier that was trained without
fold 5. The files are scored here by their own runtimes, without the recipe's code.
Other options go to the recipe.
"""

import argparse
import csv
import json
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import auricle
from auricle.files import Outputs
from rewrite.graphs.formats import open_model

TRAIN = Path(__file__).resolve().parents[1] / "train.py"
_CIFAR = "--pixel_range=[0,255] --valid_share=0.13 --test_share=0.33 --min_agreement=0.8 --turns=1 --turn_share=0.1"
OPTIONS = {
    "large": f"{_CIFAR} --int8=True --minimise=latency --runtime=litert --max_arena=0 --target_factor=11.5 "
    "--cost_shares=[0.37,0.2,0.1] --max_steps=1500",
    "quant": f"{_CIFAR} --runtime=tflite-micro --latency_runs=3 --cost_shares=[0.5,0.3] --target_factor=1.3 "
    "--max_steps=300",
    "arena": f"{_CIFAR} --minimise=arena --turns=0 --max_steps=800",
    "esc10": "--valid_share=0.15 --minimise=latency --min_agreement=0.9 --target_factor=2 --cost_shares=[0.37,0.2,0.1] "
    "--turns=1 --trial_examples=24 --start_examples=64 --latency_runs=15 --max_steps=100",
}
_IN_INT8 = "pretrainedResnet_quant.tflite"
TFLITE = {"large": "pretrainedResnet_large_float.tflite", "quant": _IN_INT8, "arena": _IN_INT8}
_CALIBRATION_EXAMPLES = 100
_TIMED_RUNS = 300
Predict = Callable[[np.ndarray], np.ndarray]


class Task(NamedTuple):
    model: Path
    options: list[str]
    read: Callable[[str], tuple[np.ndarray, int]]  # a file's input and class, by its name in the data


def cifar_task(data: Path, name: str) -> Task:
    folder = data / "cifar10"
    classes = sorted(path.name for path in folder.iterdir() if path.is_dir())

    def read(file: str) -> tuple[np.ndarray, int]:
        return np.asarray(Image.open(folder / file), np.float32)[None], classes.index(Path(file).parent.name)

    return Task(data / "tflite" / TFLITE[name], [f"--data_folder={folder}"], read)


def esc10_task(data: Path, export: Path, runs: Path) -> Task:
    folder = data / "esc10"
    facts = json.loads((export / "model.json").read_text())
    with open(folder / "meta.csv", newline="") as table:
        rows = {row["filename"]: row for row in csv.DictReader(table)}
    options = [f"--data_folder={folder}", f"--labels={folder / 'meta.csv'}"]
    for split in ("train", "test"):
        files = [[file] for file, row in rows.items() if (row["fold"] == "5") == (split == "test")]
        Outputs(runs).write_csv(f"{split}.csv", ["wav"], files)
        options.append(f"--{split}_csv={runs / split}.csv")

    def read(file: str) -> tuple[np.ndarray, int]:
        wave = auricle.read_audio(folder / file, facts["sample_rate"])[: facts["samples"]]
        label = facts["classes"]["label"].index(rows[file]["category"])
        return np.pad(wave, (0, facts["samples"] - len(wave)))[None], label

    return Task(export / "model.onnx", options, read)


def files_of(run: Path, split: str) -> list[str]:
    with open(run / f"manifests/{split}.csv", newline="") as manifest:
        return list(dict.fromkeys(row["wav"].removeprefix("$data_root/") for row in csv.DictReader(manifest)))


def predictor(path: Path) -> Predict:
    """On one thread."""
    if path.suffix == ".onnx":
        session = auricle.export.open_onnx(path, 1)
        return lambda values: session.run(None, {"waveform": values})[0]
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    (first,) = interpreter.get_input_details()
    (last,) = interpreter.get_output_details()
    scale, zero = first["quantization"]

    def predict(values: np.ndarray) -> np.ndarray:
        codes = (np.rint(values / scale) + zero).astype(first["dtype"]) if scale else values
        interpreter.set_tensor(first["index"], codes)
        interpreter.invoke()
        return interpreter.get_tensor(last["index"])

    return predict


def in_int8(source: Path, target: Path, examples: list[np.ndarray]) -> Path:
    graph = open_model(str(source))
    target.write_bytes(graph.in_int8([{graph.inputs[0]: each} for each in examples], graph.weight_bits).to_bytes())
    return target


def compare(name: str, task: Task, run: Path) -> None:
    models = {"original": task.model}
    if task.model.name != _IN_INT8:
        training = files_of(run, "train")
        examples = [task.read(file)[0] for file in training[:: max(1, len(training) // _CALIBRATION_EXAMPLES)]]
        models["plain int8"] = in_int8(task.model, run.with_name(f"{name}-int8{task.model.suffix}"), examples)
    models["rewritten"] = run / f"export/model{task.model.suffix}"
    predictors = {kind: predictor(path) for kind, path in models.items()}
    inputs, truth = zip(*map(task.read, files_of(run, "test")), strict=True)
    choices = {kind: np.array([predict(each).argmax() for each in inputs]) for kind, predict in predictors.items()}
    seconds: dict[str, list[float]] = {kind: [] for kind in models}
    for _ in range(_TIMED_RUNS):  # in turns, so that a busy machine slows all alike
        for kind, predict in predictors.items():
            started = time.thread_time()
            predict(inputs[0])
            seconds[kind].append(time.thread_time() - started)
    latencies = {kind: statistics.median(times) for kind, times in seconds.items()}
    for kind, path in models.items():
        right = (choices[kind] == truth).sum()
        agreement = (choices[kind] == choices["original"]).mean()
        latency = f"{1000 * latencies[kind]:.2f} ms ({latencies[kind] / latencies['original']:.2f})"
        print(f"| {name} | {kind} | {right} of {len(truth)} | {agreement:.3f} | {latency} | {path.stat().st_size:,} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with tflite/, cifar10/ and esc10/")
    parser.add_argument("--classifier", type=Path, default=Path("results/esc10/fold5/export"), help="for esc10")
    parser.add_argument("--folder", type=Path, default=Path("results/rewrites"), help="for the runs")
    parser.add_argument("--only", nargs="+", choices=OPTIONS, default=list(OPTIONS))
    options, more = parser.parse_known_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    print(f"| model | form | right | agreement | latency | bytes |\n{'|---' * 6}|")
    for name in options.only:
        is_cifar = name in TFLITE
        task = (
            cifar_task(options.data, name) if is_cifar else esc10_task(options.data, options.classifier, options.folder)
        )
        run = options.folder / name
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [sys.executable, str(TRAIN), "hparams/tiny.yaml", "--blocks=auto", f"--model={task.model}"]
        command += [*task.options, *OPTIONS[name].split(), f"--output_folder={run}", *more]
        if subprocess.run(command, stdout=sys.stderr).returncode not in (0, auricle.GuardError.exit_status):
            sys.exit(f"The run of {name} failed.")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        minutes = (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / 60
        print(f"{name} took {minutes:.1f} CPU minutes in this start.", file=sys.stderr)
        if (run / f"export/model{task.model.suffix}").exists():
            compare(name, task, run)
        else:
            print(f"| {name} | no model met the budget | | | | |")


if __name__ == "__main__":
    main()
