"""The inputs that the doctor makes for itself: audio with labels, and an ONNX model."""

from pathlib import Path

import numpy as np
import soundfile

from auricle.errors import import_extra

RATE = 16000
_PITCHES = {"low": 220.0, "mid": 440.0, "high": 880.0}  # Hz
_CLIPS = {"train": 18, "valid": 3, "test": 3}


def labelled_audio(folder: Path) -> Path:
    """Two tones in noise in each clip, with their names as its `text`, and the first as its `label`."""
    rng = np.random.default_rng(0)
    names = list(_PITCHES)
    for split, count in _CLIPS.items():
        (folder / split).mkdir(parents=True, exist_ok=True)
        rows = ["file_name,text,label"]
        for number in range(count):
            words = [names[number % len(names)], names[rng.integers(len(names))]]
            times = np.arange(RATE // 2 + RATE // 8 * (number % 2)) / RATE
            tones = np.concatenate([np.sin(2 * np.pi * _PITCHES[word] * times) for word in words])
            wave = 0.3 * tones + 0.05 * rng.standard_normal(len(tones))
            soundfile.write(folder / split / f"{split}_{number}.flac", wave, RATE)
            rows.append(f"{split}_{number}.flac,{' '.join(words)},{words[0]}")
        (folder / split / "metadata.csv").write_text("\n".join(rows) + "\n", "utf-8")
    return folder


def noise_clips(folder: Path, count: int, seconds: float) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for number in range(count):
        soundfile.write(folder / f"{number}.flac", 0.1 * rng.standard_normal(round(seconds * RATE)), RATE)
    return folder


def small_cnn(path: Path) -> Path:
    """Two convolutions and a linear layer, for the examples of `pictures`."""
    onnx = import_extra("onnx", "onnx")
    helper = onnx.helper
    rng = np.random.default_rng(0)
    shapes = {"first": (8, 3, 3, 3), "second": (16, 8, 3, 3), "linear": (16 * 8 * 8, 5)}
    weights = [
        onnx.numpy_helper.from_array(rng.normal(0, 0.1, shape).astype(np.float32), name)
        for name, shape in shapes.items()
    ]
    nodes = [
        helper.make_node("Conv", ["x", "first"], ["a"], pads=[1, 1, 1, 1]),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("Conv", ["b", "second"], ["c"], pads=[1, 1, 1, 1]),
        helper.make_node("Relu", ["c"], ["d"]),
        helper.make_node("Flatten", ["d"], ["e"]),
        helper.make_node("MatMul", ["e", "linear"], ["y"]),
    ]
    given = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 3, 8, 8])
    returned = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["n", 5])
    graph = helper.make_graph(nodes, "doctor", [given], [returned], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def pictures(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "inputs.npy", np.random.default_rng(0).standard_normal((60, 3, 8, 8), np.float32))
    return folder
