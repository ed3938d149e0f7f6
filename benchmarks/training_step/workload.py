"""What the benchmark times: a recipe's model of some size, a batch, and how often."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from auricle.config.command_line import parse_command_line
from auricle.encoders import conformer_config, frame_counter
from auricle.encoders.spectra import USUAL_BANDS
from auricle.encoders.wav2vec_folder import WAV2VEC_RATE
from auricle.shipped import find_recipe

Peer = tuple[torch.nn.Module, Callable[[], torch.Tensor]]  # its weights, and its loss on the batch
_SMALL_WAV2VEC = {"conv_channels": 128, "hidden_size": 256, "num_layers": 4, "num_heads": 4, "feed_forward_size": 1024}
_DROPOUT = {"dropout": 0.1, "layer_drop": 0.0}
#: By recipe and size: a YAML, and what is changed in it. It gives every contender its sizes and optimizer.
SIZES: dict[str, dict[str, tuple[str, dict[str, object]]]] = {
    "wav2vec": {
        "base": ("pretrain", {**_DROPOUT}),
        "small": ("pretrain", _SMALL_WAV2VEC | _DROPOUT),
        "tiny": ("tiny", {}),
    },
    "bestrq": {"base": ("pretrain", {**_DROPOUT}), "small": ("small", {}), "tiny": ("tiny", {})},
}
STYLES = {"group": [], "layer": ["--conv_norm=layer", "--conv_bias=True", "--pre_norm=True"]}
_KERNELS_AND_STRIDES = [(10, 5), *[(3, 2)] * 4, *[(2, 2)] * 2]


@dataclass(frozen=True)
class Workload:
    size: str = "base"
    clips: int = 4  # per step
    seconds: float = 8.0  # per clip
    rounds: int = 5  # turns per contender
    warmup: int = 2  # untimed steps at the start
    steps: int = 1  # per turn
    style: str = "group"
    precision: str = "auto"
    device: str = "auto"
    num_threads: int | None = None
    compile: bool = False  # Auricle's step
    recipe: str = "wav2vec"

    @property
    def yaml(self) -> str:
        return f"hparams/{SIZES[self.recipe][self.size][0]}.yaml"

    @property
    def samples(self) -> int:
        return round(self.seconds * WAV2VEC_RATE)

    @property
    def frames(self) -> int:
        if self.recipe == "wav2vec":
            return self._convolved_frames()[-1]
        return frame_counter(None, conformer_config({"stride": self._sizes()["frame_stack"]}))(self.samples)

    def recipe_options(self, folder: str) -> list[str]:
        machine = {"precision": self.precision, "device": self.device, "num_threads": self.num_threads or "auto"}
        chosen = {**SIZES[self.recipe][self.size][1], **machine, "compile": self.compile}
        return [f"--{key}={value}" for key, value in chosen.items()] + [
            *STYLES[self.style],
            f"--output_folder={folder}/run",
        ]

    def flops_per_step(self) -> float:
        """The products of the plain encoder, forward and backward, for all alike. Heads and optimizer do not count."""
        size = self._sizes()
        frames = self.frames
        width = size["hidden_size"]
        inner = size["feed_forward_size"]
        per_layer = 4 * width**2 + 2 * width * inner + 2 * frames * width
        if self.recipe == "bestrq":
            per_layer += 2 * width * inner + 3 * width**2 + width * size["conv_kernel"]
            front_end = frames * size["frame_stack"] * USUAL_BANDS * width
        else:
            front_end = self._convolutions(size["conv_channels"]) + frames * size["conv_channels"] * width
            front_end += frames * size["position_kernel"] * width**2 / size["position_groups"]
        return 3 * 2 * (front_end + frames * size["num_layers"] * per_layer) * self.clips

    def _sizes(self) -> dict[str, Any]:
        return parse_command_line([self.yaml, *self.recipe_options("unused")], find_recipe(self.recipe)).values()

    def _convolved_frames(self) -> list[int]:
        frames = [self.samples]
        for kernel, stride in _KERNELS_AND_STRIDES:
            frames.append((frames[-1] - kernel) // stride + 1)
        return frames[1:]

    def _convolutions(self, channels: int) -> int:
        layers = enumerate(zip(self._convolved_frames(), _KERNELS_AND_STRIDES, strict=True))
        return sum(frames * kernel * channels * (channels if layer else 1) for layer, (frames, (kernel, _)) in layers)
