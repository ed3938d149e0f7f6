"""What several test files need."""

import csv
import io
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import auricle
from auricle.config.command_line import parse_command_line
from auricle.data.scanning import scan
from auricle.reporting import Logger
from support.processes import Started

ROOT = Path(__file__).resolve().parents[2]
AURICLE = ROOT / "common/auricle/__main__.py"
SAMPLES = ROOT / "sample_corpus"
RELEASED_NAMES = ("wav2vec", "ctc", "classifier", "audio_llm", "diffusion", "rewrite", "bestrq")
NAMES = (*RELEASED_NAMES, "hubert")
RELEASES = {1: "a1cdedc", 2: "5c7c303"}  # the commit of each format version
WAV2VEC, CTC, CLASSIFIER, AUDIO_LLM, DIFFUSION, REWRITE, BESTRQ, HUBERT = (ROOT / "recipes" / name for name in NAMES)
MACHINE = ["--num_threads=1", "--precision=fp32", "--device=cpu"]
IN_PROCESS = {"num_threads": 1, "precision": "fp32", "device": "cpu", "conv_channels": 16}  # for ctc
QUICK = ["--max_steps=4", "--update_seconds=4", *MACHINE]


def noise(seconds, rate=16000, seed=0):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, round(seconds * rate)).astype(np.float32)


def write_audio(path, seconds=1.0, rate=16000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, noise(seconds, rate, seed=sum(path.name.encode())), rate, **options)
    return path


def speech_table(folder, cells):
    """A clip for each row's cells, each with other noise and by default the same word."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = [{"wav": f"{number}.wav", "text": "one", **own} for number, own in enumerate(cells)]
    for number, line in enumerate(lines):
        soundfile.write(folder / line["wav"], noise(1, seed=number), 16000)
    with open(folder / "metadata.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([lines[0], *(line.values() for line in lines)])
    return folder / "metadata.csv"


def prepared(recipe, run, data, **options):
    """The run folder after `--mode=prepare`, and its summary."""
    if recipe == WAV2VEC:
        options.setdefault("probe_folder", None)
    auricle.train(recipe, "hparams/tiny.yaml", mode="prepare", output_folder=run, data_folder=data, **options)
    return run, json.loads((run / "manifests/summary.json").read_text())


def settings(*options, recipe=WAV2VEC, yaml="hparams/tiny.yaml"):
    return parse_command_line([str(yaml), "--schedule_steps=10", *map(str, options)], recipe)


def scanned(*options):
    """The clips that a scan keeps, and those it rejects."""
    clips = list(scan(settings(*options).values()))
    return [clip for clip in clips if not clip.reason], [clip for clip in clips if clip.reason]


def train(run, *options, recipe=WAV2VEC, yaml="hparams/tiny.yaml", data=SAMPLES / "valid", **how):
    data_option = [f"--data_folder={data}"] if data else []
    quick = [*QUICK, "--probe_folder=null"] if recipe in (WAV2VEC, BESTRQ, HUBERT) else QUICK
    return Started([recipe / "train.py", yaml, f"--output_folder={run}", *data_option, *quick, *options], **how)


def start(recipe, run, *options, yaml="hparams/tiny.yaml", **how):
    return Started([recipe / "train.py", yaml, f"--output_folder={run}", *MACHINE, *options], **how)


def write_onnx(path, nodes, weights, shape, outputs=("y",), opset=17):
    """A model from `x`, of `shape`. Each node is (operator, inputs, output, attributes)."""
    from onnx import TensorProto, helper, numpy_helper

    graph = helper.make_graph(
        [helper.make_node(kind, inputs.split(), [output], **more) for kind, inputs, output, more in nodes],
        "test",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [shape[0], None]) for name in outputs],
        [numpy_helper.from_array(values, name) for name, values in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)
    helper.set_model_props(model, {"classes": "a, b"})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def small_cnn(folder, batch="n", opset=17):
    """A CNN with a residual block, whose flattening reads the shape of an inner tensor, and inputs for it."""
    rng, same = np.random.default_rng(0), {"pads": [1, 1, 1, 1]}
    sizes = {"w1": (8, 3, 3, 3), "w2": (8, 8, 3, 3), "w3": (8, 8, 3, 3), "w4": (24, 8, 3, 3), "w5": (384, 5)}
    weights = {
        name: (rng.normal(size=size) * (0.05 if name == "w5" else 0.15)).astype("f") for name, size in sizes.items()
    }
    nodes = [
        *[("Conv", "x w1", "c1", same), ("Relu", "c1", "a", {}), ("Conv", "a w2", "c2", same), ("Relu", "c2", "b", {})],
        *[("Conv", "b w3", "c3", same), ("Add", "c3 a", "sum", {}), ("Relu", "sum", "c", {})],
        *[("Conv", "c w4", "c4", same), ("Shape", "c4", "shape", {}), ("Gather", "shape first", "rows", {})],
        *[("Relu", "c4", "r4", {}), ("MaxPool", "r4", "d", {"kernel_shape": [2, 2], "strides": [2, 2]})],
        *[("Concat", "rows rest", "flat", {"axis": 0}), ("Reshape", "d flat", "e", {}), ("MatMul", "e w5", "y", {})],
    ]
    (folder / "data").mkdir(parents=True)
    np.save(folder / "data/inputs.npy", rng.normal(size=(60, 3, 8, 8)).astype("f"))
    weights |= {"first": np.array([0]), "rest": np.array([-1])}
    return write_onnx(folder / "model/model.onnx", nodes, weights, [batch, 3, 8, 8], opset=opset)


class TwoLayers(torch.nn.Module):
    """A user's own replacement for a block."""

    def __init__(self, before, after):
        super().__init__()
        self.conv, self.linear = torch.nn.Conv2d(before[0], after[0], 3, 2, 1), torch.nn.Linear(after[2], after[2])

    def forward(self, values):
        return self.linear(self.conv(values).tanh())


def piano_piece(path, notes, pedal=(), seconds=3.0):
    """Noise, with a MIDI file of these notes beside it."""
    import pretty_midi

    midi, piano = pretty_midi.PrettyMIDI(resolution=1000), pretty_midi.Instrument(0)
    piano.notes = [pretty_midi.Note(velocity, pitch, onset, offset) for onset, offset, pitch, velocity in notes]
    piano.control_changes = [pretty_midi.ControlChange(64, value, time) for time, value in pedal]
    midi.instruments.append(piano)
    midi.write(str(write_audio(path, seconds).with_suffix(".mid")))
    return path.with_suffix(".mid")


# Injected actions live here, because a started process cannot import a test module.
def prune(checkpointer, checkpoint):
    shutil.rmtree(checkpoint.path)


def forget_on_load(part):
    from auricle.training import Checkpointer

    def load(checkpointer, checkpoint, only=None):
        whole(checkpointer, checkpoint, [name for name in only or checkpointer.recoverables if only or name != part])

    whole, Checkpointer.load = Checkpointer.load, load


def run_out_above(seconds):
    """No micro-batch of more audio fits."""
    from auricle.data import Dataset

    def load(dataset, task):
        if task.training and task.micro_batch.seconds > seconds:
            raise torch.OutOfMemoryError
        return whole(dataset, task)

    whole, Dataset.__getitem__ = Dataset.__getitem__, load


def set_environment(variables):
    os.environ.update(variables)


def refuse(*_):
    raise RuntimeError("no room")


def collapse(gradients, *_):
    gradients.modules["model"].quantizer.weight_proj.bias.data[[0, 32]] = 1e4


def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def results(run):
    return json.loads((run / "results.json").read_text())


def small_config(style, **changes):
    """Wide enough in its convolutions, and long enough in its positions, to take every fast path."""
    from transformers import Wav2Vec2Config

    off = dict.fromkeys(["hidden_dropout", "attention_dropout", "activation_dropout", "layerdrop"], 0.0)
    sizes = {
        "conv_dim": [16, 16, 16, 256, 32, 32, 32],
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 48,
        "num_conv_pos_embeddings": 64,
        "num_conv_pos_embedding_groups": 4,
        "num_codevectors_per_group": 8,
        "codevector_dim": 16,
        "proj_codevector_dim": 16,
    }
    large = style == "layer"
    return Wav2Vec2Config(feat_extract_norm=style, conv_bias=large, do_stable_layer_norm=large, **sizes | off | changes)


class LastLoss(Logger):
    """A user's own logger."""

    def log(self, step, stage, metrics):
        (self.folder / f"{stage}.txt").write_text(str(step))


def write_table(path, lines):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(lines)


def released_recipe(name, version, target):
    """Write a recipe as a release had it, from git's history."""
    archive = subprocess.run(["git", "archive", f"{RELEASES[version]}:recipes/{name}"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs a clone with its history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(target, filter="data")
    return target
