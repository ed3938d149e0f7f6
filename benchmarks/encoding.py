"""Time w2v-BERT's first layers, from audio to frames, beside transformers and ONNX Runtime.

With no --model, it has w2v-BERT's sizes and random weights, which take as long. With no --audio, clips are noise.
"""

import argparse
import copy
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

import auricle
from auricle import devices
from auricle.data.folders import find_files
from auricle.export.pretrained import fetch_model, quiet_transformers
from benchmarks import turns

RATE = 16000
Encode = Callable[[list[np.ndarray]], list[np.ndarray]]


def random_model(folder: Path, layers: int) -> str:
    transformers.Wav2Vec2BertModel(transformers.Wav2Vec2BertConfig(num_hidden_layers=layers)).save_pretrained(folder)
    transformers.SeamlessM4TFeatureExtractor().save_pretrained(folder)
    return str(folder)


def read_clips(folder: str | None, count: int) -> list[np.ndarray]:
    if folder is None:
        rng = np.random.default_rng(0)
        return [0.1 * rng.standard_normal(round(RATE * each), np.float32) for each in rng.uniform(1.5, 4.5, count)]
    paths = sorted(path for path, _ in find_files([folder]))
    return [auricle.read_audio(path, RATE) for path in paths[:: max(1, len(paths) // count)][:count]]


def in_auricle(source: str, layers: int, precision: str, device: torch.device) -> Encode:
    model: Any = auricle.load(source, device=str(device), precision=precision)
    return partial(model.embed, sample_rate=RATE, layer=layers)


def in_transformers(model: Any, extractor: Any, precision: str, device: torch.device) -> Encode:
    """Its weights are in that precision, which is faster than autocast. A GPU gets batches of similar lengths."""
    dtype = devices.DTYPES[precision]
    model = copy.deepcopy(model).to(device, dtype)
    at_once = 64 if device.type == "cuda" else 1

    @torch.inference_mode()
    def encode(waves: list[np.ndarray]) -> list[np.ndarray]:
        order = sorted(range(len(waves)), key=lambda index: len(waves[index]))
        found: dict[int, np.ndarray] = {}
        for start in range(0, len(order), at_once):
            batch = order[start : start + at_once]
            inputs = extractor([waves[index] for index in batch], sampling_rate=RATE, return_tensors="pt")
            frames = model(**inputs.to(device, dtype)).last_hidden_state.float().cpu().numpy()
            found |= dict(zip(batch, frames, strict=True))
        return [found[index] for index in range(len(waves))]

    return encode


class _Frames(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, features: Tensor) -> Tensor:
        return self.model(features).last_hidden_state


def in_onnx_runtime(model: Any, extractor: Any, folder: Path) -> Encode:
    """With its dynamic int8 for the matrix products, as its makers advise for Transformers."""
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    example = (torch.zeros(1, 100, model.config.feature_projection_input_dim),)
    names: dict[str, Any] = {"input_names": ["features"], "dynamic_axes": {"features": {1: "frames"}}}
    torch.onnx.export(_Frames(model).eval(), example, folder / "float.onnx", dynamo=False, **names)
    quantize_dynamic(folder / "float.onnx", folder / "int8.onnx", op_types_to_quantize=["MatMul"], per_channel=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(folder / "int8.onnx", settings)

    def encode(wave: np.ndarray) -> np.ndarray:
        return session.run(None, {"features": extractor(wave, sampling_rate=RATE).input_features})[0][0]

    return lambda waves: [encode(wave) for wave in waves]


def contenders(source: str, layers: int, device: torch.device, scratch: Path) -> dict[str, Encode]:
    """The first is Auricle's fastest."""
    model = transformers.AutoModel.from_pretrained(fetch_model(source), num_hidden_layers=layers)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(fetch_model(source))
    floats = list(dict.fromkeys([devices.choose_precision("auto", device), "fp32"]))
    ours = ["int8", *floats] if device.type == "cpu" else floats
    found = {f"Auricle, {each}": in_auricle(source, layers, each, device) for each in ours}
    if device.type == "cpu":
        found["ONNX Runtime, int8"] = in_onnx_runtime(model, extractor, scratch)
    return found | {f"transformers, {each}": in_transformers(model, extractor, each, device) for each in floats}


def difference(found: list[np.ndarray], exact: list[np.ndarray], counts: list[int]) -> float:
    """Relative, over so many frames of each clip: the peers add padding."""
    ours, theirs = (np.concatenate([clip[:n] for clip, n in zip(each, counts, strict=True)]) for each in (found, exact))
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="such as facebook/w2v-bert-2.0")
    parser.add_argument("--audio", help="a folder of clips")
    parser.add_argument("--clips", type=int, help="default: 8 on a CPU, and 256 on a GPU")
    parser.add_argument("--layers", type=int, default=15)
    turns.add_options(parser, rounds=2)
    options = parser.parse_args()
    device = turns.set_up(options)
    waves = read_clips(options.audio, options.clips or (256 if device.type == "cuda" else 8))
    frames: dict[str, list[np.ndarray]] = {}

    def run(name: str, encode: Encode) -> None:
        frames[name] = encode(waves)

    with tempfile.TemporaryDirectory() as scratch, quiet_transformers():
        source = options.model or random_model(Path(scratch, "model"), options.layers)
        encoders = contenders(source, options.layers, device, Path(scratch))
        works = {name: partial(run, name, encode) for name, encode in encoders.items()}
        seconds = turns.take_turns(works, options.rounds, device)

    heard = sum(map(len, waves)) / RATE
    fastest = next(iter(seconds.values()))
    counts = [len(clip) - 1 for clip in frames["Auricle, fp32"]]
    exact = frames["transformers, fp32"]
    print(f"| {options.layers} layers | times real time | time against the first | difference from fp32 |")
    print("|---|---|---|---|")
    for name, taken in seconds.items():
        print(
            f"| {name} | {heard / taken:.1f} | {taken / fastest:.2f} | {difference(frames[name], exact, counts):.1e} |"
        )


if __name__ == "__main__":
    auricle.run_script(main)
