"""A frozen model that turns a window into an embedding: an export, a speech encoder, or someone's ONNX or TFLite."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import auricle
from auricle.encoders import SpeechEncoder, load_encoder
from auricle.export import Network, fetch_model, open_network, require_onnx, to_onnx
from auricle.files import kept_copy, note_dependency, read_json, sha256
from auricle.inference import find_classifier

from .known import open_published, recognise

EMBEDDER_KEYS = ("embedder", "embedding_tensor", "embedder_rate", "embedder_layer", "embedding_folder")
USUAL_FOLDER = "results/embeddings"
DESIGN = "design.json"  # in an export: what it takes to build its model again
_SUFFIXES = (".onnx", ".tflite")
_TOLERANCE = 1e-3  # of the largest value


@dataclass
class Frozen:
    network: Network  # it gives `embedding`, and maybe more
    sample_rate: int
    samples: int
    folder: Path  # of its stored embeddings. The name stands for all that they depend on.
    origin: str | None = None  # the name of the published model that it is, or was cut from

    @property
    def seconds(self) -> float:
        return self.samples / self.sample_rate

    @cached_property
    def width(self) -> int:
        return self.embed(np.zeros((1, self.samples), np.float32)).shape[1]

    def embed(self, windows: np.ndarray) -> np.ndarray:
        return self.network.run("embedding", windows)

    def bare(self) -> Network:
        """Without any heads of its own."""
        is_bare = self.network.outputs == ["embedding"]
        return self.network if is_bare else self.network.embedder("embedding", self.samples)


@dataclass(frozen=True)
class Embedder:
    """The options that choose a frozen model. `seconds` is the window of one that takes any length."""

    source: str
    tensor: str | None = None
    rate: int | None = None
    layer: int | None = None
    folder: str | None = None
    seconds: float = 5.0
    device: str = "auto"

    def open(self) -> Frozen:
        path = self._model_file()
        frozen = self._of_file(path) if path else self._of_speech_encoder()
        if self.rate not in (None, frozen.sample_rate):
            raise auricle.InputError(f"{self.source} takes audio at {frozen.sample_rate} Hz. Leave embedder_rate out.")
        auricle.log.info(
            "%s hears windows of %g s at %d Hz. Its embeddings are kept in %s.",
            self.source,
            frozen.seconds,
            frozen.sample_rate,
            frozen.folder,
        )
        return frozen

    def _model_file(self) -> Path | None:
        """None for a speech encoder."""
        kept = kept_copy(self.source)
        given = kept or Path(os.path.expanduser(self.source))
        file = kept / Path(self.source).name if kept else given
        if file.is_file():
            return file
        if self.source.lower().endswith(_SUFFIXES):
            raise auricle.InputError(f"The embedder {self.source} does not exist. Check its path.")
        return find_classifier(given)

    def _of_file(self, path: Path) -> Frozen:
        if self.layer is not None:
            raise auricle.InputError("embedder_layer is for speech encoders. In a file, name an embedding_tensor.")
        is_ours = is_export(path)
        network = (open_network if is_ours else open_published)(path, torch.get_num_threads(), self.device)
        beside = [f"{path.name}.data", *(["model.json", DESIGN, "README.md"] if is_ours else [])]
        note_dependency(self.source, [path, *map(path.with_name, beside)])
        if is_ours:
            rate = read_json(path.with_name("model.json"))["sample_rate"]
            origin = read_json(path.with_name(DESIGN)).get("origin")
        else:
            known = recognise(network)
            rate = known.sample_rate if known else self.rate
            origin = known.name if known else None
        if rate is None:
            raise auricle.InputError(f"{path} does not say which sample rate it takes. Give --embedder_rate.")
        samples = network.samples or round(self.seconds * rate)
        if is_ours and self.tensor is None and "embedding" in network.outputs:
            # Heads that were trained on a frozen model share its embeddings.
            if path.stem == "model" and (identity := read_json(path.with_name(DESIGN)).get("embeddings")):
                return Frozen(network, rate, samples, self._folder(identity), origin)
        else:
            network = network.embedder(self.tensor, samples)
        return Frozen(network, rate, samples, self.folder_for(path, rate, samples), origin)

    def folder_for(self, path: Path, rate: int, samples: int) -> Path:
        """Where the embeddings of a model's file are kept."""
        return self._folder(_digest([path, path.with_name(f"{path.name}.data")], self.tensor, rate, samples))

    def _of_speech_encoder(self) -> Frozen:
        """It is turned into ONNX once, so that heads are exported in seconds."""
        if self.tensor is not None:
            raise auricle.InputError("embedding_tensor is for ONNX and TFLite. In a speech encoder, name a layer.")
        rate = SpeechEncoder.sample_rate
        source = fetch_model(self.source)
        files = sorted(path for path in source.iterdir() if path.suffix == ".safetensors" or "config" in path.name)
        files += [] if any(source.glob("*.safetensors")) else sorted(source.glob("*.bin"))
        samples = round(self.seconds * rate)
        path = self._folder(_digest(files, self.layer, samples)) / "model.onnx"
        if not path.is_file():
            auricle.log.info("Turning %s into ONNX, once.", self.source)
            _save_as_onnx(_Pooled(self.source, self.layer).eval(), samples, path)
        return Frozen(open_network(path, torch.get_num_threads(), self.device), rate, samples, path.parent)

    def _folder(self, identity: str) -> Path:
        return Path(os.path.expanduser(self.folder or USUAL_FOLDER), Path(identity).name)


def is_export(path: Path) -> bool:
    """Whether a model's file is one that Auricle exported. A model.json that a person wrote does not make it so."""
    return find_classifier(path) is not None and "step" in read_json(path.with_name("model.json"))


class _Pooled(nn.Module):
    """The mean of a layer's frames, and their spread, which tells a rattle from a drone."""

    def __init__(self, source: str, layer: int | None) -> None:
        super().__init__()
        self.encoder = load_encoder(source)
        self.layer = layer
        if (layer or 0) > self.encoder.depth:
            raise auricle.InputError(f"embedder_layer: {source} has layers 0 to {self.encoder.depth}.")
        self.model = self.encoder.model

    def forward(self, waves: Tensor) -> Tensor:
        frames = self.encoder(self.encoder.prepare_batch(waves), layer=self.layer)
        mean = frames.mean(1)
        return torch.cat([mean, (frames - mean[:, None]).square().mean(1).sqrt()], dim=1)


@torch.no_grad()
def _save_as_onnx(pooled: _Pooled, samples: int, path: Path) -> None:
    require_onnx(pooled)
    noise = 0.1 * torch.randn(2, samples, generator=torch.Generator().manual_seed(0))
    proto = to_onnx(pooled, noise, "waveform", ["embedding"], free_batch=True)
    expected = pooled(noise[:1]).numpy()
    network = open_network(path, torch.get_num_threads(), "cpu", proto)
    network.save_checked(path, noise[:1].numpy(), {"embedding": expected}, _TOLERANCE * np.abs(expected).max())


def _digest(files: list[Path], *settings: object) -> str:
    contents = [sha256(path) for path in files if path.is_file()]
    return hashlib.sha256(ascii((contents, settings)).encode()).hexdigest()[:16]
