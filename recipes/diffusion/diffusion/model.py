"""The model that a run trains and an export holds: a U-Net, its process, and the format of its data."""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from torch import nn

import auricle
from auricle.data import Manifest
from auricle.export import load_export_weights, read_export_config
from auricle.run import RunContext

from .images import read_image
from .process import Process
from .schedules import SCHEDULES
from .spectrograms import Spectrograms
from .unet import UNet

KIND = "auricle_diffusion"
SPECTROGRAM_KEYS = (
    "sample_rate",
    "frame_samples",
    "hop_samples",
    "mel_bands",
    "patch_frames",
    "floor_db",
    "ceiling_db",
)


class DataFormat(NamedTuple):
    shape: tuple[int, ...]  # channels, height and width
    spectrograms: Spectrograms | None  # None for images

    @classmethod
    def of(cls, config: dict[str, Any]) -> "DataFormat":
        return cls(tuple(config["shape"]), config["spectrograms"] and Spectrograms(**config["spectrograms"]))

    def read(self, clip: auricle.Clip) -> np.ndarray:
        return self.spectrograms.read(clip) if self.spectrograms else read_image(clip, self.shape)


class Diffusion(nn.Module):
    def __init__(self, config: dict[str, Any], dropout: float = 0.0) -> None:
        super().__init__()
        self.config = config
        self.data = DataFormat.of(config)
        if any(side % config["unet"]["fold"] for side in self.data.shape[1:]):
            raise auricle.InputError(
                f"fold must divide both sides of the data, {list(self.data.shape[1:])}. Change it."
            )
        self.unet = UNet(self.data.shape, dropout=dropout, **config["unet"])
        self.process = Process(self.unet, SCHEDULES[config["schedule"]], config["prediction"])


def load_export(source: str, dropout: float = 0.0) -> Diffusion:
    model = Diffusion(read_export_config(source, KIND), dropout)
    load_export_weights(model, source)
    return model


def build_model(
    init_from: str | None, run: RunContext, dropout: float, spectrogram: list[Any], **config: Any
) -> Diffusion:
    """The data's shape is that of the run's manifests. An export brings all its own settings but the dropout."""
    if init_from:
        return load_export(init_from, dropout)
    example = Manifest(run.manifests / "train.csv", "")[0]
    data = {
        "shape": [int(size) for size in example.labels["shape"].split("x")],
        "spectrograms": asdict(Spectrograms(*spectrogram)) if example.duration else None,
    }
    return Diffusion(data | config, dropout)
