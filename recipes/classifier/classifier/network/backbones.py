"""Backbones: each maps what the front end gives to one embedding per clip, and has a `width`."""

import math

from torch import Tensor, nn

import auricle
from auricle.encoders import load_encoder

#: Width and depth factors of B0 to B7 (Tan and Le, 2019).
_EFFICIENTNETS = [(1.0, 1.0), (1.0, 1.1), (1.1, 1.2), (1.2, 1.4), (1.4, 1.8), (1.6, 2.2), (1.8, 2.6), (2.0, 3.1)]


class SmallCNN(nn.Module):
    """Each block halves time and frequency. Pooling adds the maximum over time, so that a short call counts."""

    def __init__(self, bands: int, channels: list[int]) -> None:
        super().__init__()
        if not channels or not all(type(count) is int and count > 0 for count in channels):
            raise auricle.InputError("cnn_channels must list whole numbers, such as [32, 64, 128].")
        self.width = channels[-1]
        self.band_norm = nn.BatchNorm1d(bands)
        layers: list[nn.Module] = []
        for before, after in zip([1, *channels], channels, strict=False):
            first = not layers  # a stride is far cheaper than pooling where the picture is largest
            conv = nn.Conv2d(before, after, 5 if first else 3, 2 if first else 1, 2 if first else 1, bias=False)
            layers += [conv, *([] if first else [nn.MaxPool2d(2, ceil_mode=True)]), nn.BatchNorm2d(after), nn.ReLU()]
        self.blocks = nn.Sequential(*layers)

    def forward(self, spectrogram: Tensor) -> Tensor:
        image = self.band_norm(spectrogram.mT.contiguous())[..., None].permute(0, 3, 1, 2)  # channels last
        frames = self.blocks(image).mean(2)
        return frames.mean(2) + frames.max(2).values  # compiled in bf16, amax has a NaN gradient


class EfficientNet(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        from transformers import EfficientNetConfig, EfficientNetModel

        width, depth = _EFFICIENTNETS[size]
        self.width = 8 * math.ceil(round(1280 * width) / 8)
        # transformers' defaults are TensorFlow's momentum, which in torch forgets all but the last batch,
        config = EfficientNetConfig(
            num_channels=1,
            width_coefficient=width,
            depth_coefficient=depth,
            hidden_dim=self.width,
            batch_norm_momentum=0.1,
        )
        self.model = EfficientNetModel(config)
        # and an initialisation that is meant to be overwritten by published weights.
        for module in self.model.modules():
            if isinstance(module, nn.Conv2d | nn.BatchNorm2d):
                module.reset_parameters()

    def forward(self, spectrogram: Tensor) -> Tensor:
        return self.model.encoder(self.model.embeddings(spectrogram[:, None])).last_hidden_state.mean((2, 3))


class Wav2Vec(nn.Module):
    """The mean of a layer's frames, in a speech encoder of any family. Its convolutions always stay frozen."""

    def __init__(self, source: str, layer: int | None, frozen: bool, gradient_checkpointing: bool) -> None:
        super().__init__()
        self.encoder = load_encoder(source, layerdrop=0.0)
        if (layer or 0) > self.encoder.depth:
            raise auricle.InputError(f"wav2vec_layer: {source} has layers 0 to {self.encoder.depth}.")
        self.model = self.encoder.model.requires_grad_(not frozen)
        self.encoder.freeze_front_end()
        self.encoder.gradient_checkpointing = gradient_checkpointing
        self.width = self.encoder.width
        self.layer = layer
        self.frozen = frozen

    def train(self, mode: bool = True) -> "Wav2Vec":
        return super().train(mode and not self.frozen)

    def forward(self, waves: Tensor) -> Tensor:
        return self.encoder(self.encoder.prepare_batch(waves), layer=self.layer).mean(1)
