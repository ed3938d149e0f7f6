"""Front end, backbone, and a linear layer per head."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

import auricle
from auricle.encoders import WAV2VEC_RATE
from auricle.export import load_export_weights

from ..frozen.embedder import Embedder, Frozen
from ..heads import Head
from ..start import Start, open_start
from .frontend import MelSpectrogram

Design = dict[str, Any]  # what shapes a model, as JSON holds it
_OF_THE_RUN = ("source", "frozen", "gradient_checkpointing")  # arguments of a part that do not shape it
_TYPICAL_LENGTH = 4.0  # of a standardised embedding, so that one lr suits any width


class Outputs(NamedTuple):
    logits: list[Tensor]  # per head
    embedding: Tensor
    frontend: Tensor


class Classifier(nn.Module):
    """With no `mel`, the backbone takes the waveform."""

    design: Design

    def __init__(self, mel: Any, scaling: nn.Module, backbone: Any, heads: list[Head], dropout: float) -> None:
        super().__init__()
        self.mel = mel
        self.scaling = scaling
        self.backbone = backbone
        self.dropout = nn.Dropout(dropout)
        self.heads = nn.ModuleList(_linear_head(backbone.width, len(head.classes)) for head in heads)

    def forward(self, waves: Tensor, band_gain: Tensor | None = None, hidden: Tensor | None = None) -> Outputs:
        """For augmentation: `band_gain` is [clips, bands], and `hidden` is True at the frames and bands to mask."""
        features = waves
        in_fp32 = torch.autocast("cuda" if waves.is_cuda else "cpu", enabled=False)
        if self.mel is not None:
            with in_fp32:  # quiet bands need it
                energy = self.mel(waves)
                features = self.scaling(energy if band_gain is None else energy * band_gain[:, None])
                if hidden is not None:
                    features = torch.where(hidden, features.mean((1, 2), keepdim=True), features)
        embedding = self.backbone(features)
        with in_fp32:  # in bf16, many logits would tie
            dropped = self.dropout(embedding.float())
            return Outputs([head(dropped) for head in self.heads], embedding, features)

    def head_weights(self) -> list[tuple[Tensor, Tensor]]:
        """Each head's weights and biases, as they apply to the exported `embedding`."""
        heads: Any = self.heads
        return [(head.weight.detach().cpu(), head.bias.detach().cpu()) for head in heads]


class _Standardise(nn.Module):
    centre: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def forward(self, embeddings: Tensor) -> Tensor:
        return (embeddings - self.centre) / self.scale


class HeadsOnFrozen(Classifier):
    """It takes the `frozen` model's embeddings in place of waveforms."""

    def __init__(self, frozen: Frozen, heads: list[Head], dropout: float) -> None:
        super().__init__(None, nn.Identity(), _Standardise(frozen.width), heads, dropout)
        self.frozen = frozen
        self.design = {"backbone": "frozen", "sample_rate": frozen.sample_rate, "window_seconds": frozen.seconds}
        self.design["embeddings"] = frozen.folder.name
        self.design["origin"] = frozen.origin
        for head in self.heads:
            nn.init.zeros_(head.get_parameter("weight"))  # few examples would never undo a random start

    @torch.no_grad()
    def standardise_by(self, embeddings: np.ndarray) -> None:
        """The heads go on computing what they did. A few examples cannot be trusted with each value's own spread."""
        variances = embeddings.var(0)
        trust = len(embeddings) / (len(embeddings) + 20)
        spread = np.sqrt(
            trust * variances + (1 - trust) * np.median(variances[variances > 0]) if variances.any() else 1
        )
        centre = torch.from_numpy(embeddings.mean(0))
        scale = torch.as_tensor(spread * math.sqrt(len(centre)) / _TYPICAL_LENGTH, dtype=torch.float32)
        for head, (weights, biases) in zip(self.heads, self.head_weights(), strict=True):
            head.load_state_dict({"bias": biases + weights @ centre, "weight": weights * scale})
        self.backbone.centre.copy_(centre)
        self.backbone.scale.copy_(scale)

    def head_weights(self) -> list[tuple[Tensor, Tensor]]:
        centre = self.backbone.centre.cpu()
        scale = self.backbone.scale.cpu()
        return [(weights / scale, biases - (weights / scale) @ centre) for weights, biases in super().head_weights()]


def _linear_head(width: int, classes: int) -> nn.Linear:
    """It starts by saying that most classes are absent, which is otherwise all that the first steps teach."""
    head = nn.Linear(width, classes)
    nn.init.constant_(head.bias, -math.log(classes))
    return head


def build_model(
    heads: list[Head],
    backbone: str,
    init_from: str | None,
    sample_rate: int,
    window_seconds: float,
    dropout: float,
    mel: MelSpectrogram,
    scaling: str,
    parts: dict[str, Callable[..., Any]],
    embedder: str | None = None,
    embedding_tensor: str | None = None,
    embedder_rate: int | None = None,
    embedder_layer: int | None = None,
    embedding_folder: str | None = None,
) -> Classifier:
    """`parts` are the YAML's scalings and backbones, by name. Only those that are chosen are built."""
    if embedder is not None:
        if init_from is not None:
            raise auricle.InputError("embedder stays frozen, and init_from is tuned. Give one of them.")
        chosen = Embedder(embedder, embedding_tensor, embedder_rate, embedder_layer, embedding_folder, window_seconds)
        return HeadsOnFrozen(chosen.open(), heads, dropout)
    start = open_start(init_from)
    unused = [embedding_tensor, embedder_rate, embedder_layer, None if start else embedding_folder]
    if (backbone == "frozen" and not start) or any(each is not None for each in unused):
        raise auricle.InputError("These settings are for heads on a frozen model. Name it with --embedder.")
    if start:
        return _carried_on(start, heads, dropout, mel, parts, embedding_folder)
    if (backbone == "wav2vec") != (init_from is not None) or (init_from and sample_rate != WAV2VEC_RATE):
        raise auricle.InputError(
            f"Unless it is a classifier's export, init_from goes with backbone=wav2vec and sample_rate={WAV2VEC_RATE}. "
            "Use hparams/wav2vec.yaml with --init_from=ENCODER, or none of them."
        )
    design: Design = {"backbone": backbone, "sample_rate": sample_rate, "window_seconds": window_seconds}
    design |= {"scaling": scaling, "mel": getattr(mel, "arguments", {})}
    design["parts"] = {name: _shaping_arguments(parts[name]) for name in (backbone, scaling)}
    return _of_design(design, heads, dropout, mel, parts)


def _shaping_arguments(part: Callable[..., Any]) -> dict[str, object]:
    given = getattr(part, "keywords", {})
    plain = {name: value for name, value in given.items() if isinstance(value, int | float | str | list | None)}
    return {name: value for name, value in plain.items() if name not in _OF_THE_RUN}


def _of_design(
    design: Design, heads: list[Head], dropout: float, mel: MelSpectrogram, parts: dict[str, Callable[..., Any]]
) -> Classifier:
    def built(name: str, *arguments: object) -> Any:
        return parts[name](*arguments, **design["parts"][name])

    if design["backbone"] == "wav2vec":
        model = Classifier(None, nn.Identity(), built("wav2vec"), heads, dropout)
    else:
        frames = mel.count_frames(round(design["window_seconds"] * design["sample_rate"]))
        scaler = built("pcen", frames) if design["scaling"] == "pcen" else built("log")
        model = Classifier(mel, scaler, built(design["backbone"]), heads, dropout)
    model.design = design
    return model


@torch.no_grad()
def _carried_on(
    start: Start,
    heads: list[Head],
    dropout: float,
    mel: MelSpectrogram,
    parts: dict[str, Callable[..., Any]],
    embedding_folder: str | None,
) -> Classifier:
    """The export's model, with the data's classes. Those that the export has start from its weights."""
    design = start.design
    auricle.log.info(
        "The rate, window, front end and backbone are those of %s, whatever the settings say.", start.source
    )
    if design["backbone"] == "frozen":
        model: Classifier = HeadsOnFrozen(Embedder(start.source, folder=embedding_folder).open(), heads, dropout)
    elif design["backbone"] == "wav2vec":  # the export is that encoder's folder too
        model = _of_design(design, heads, dropout, mel, parts)
    else:
        model = _of_design(design, heads, dropout, type(mel)(design["sample_rate"], **design["mel"]), parts)
        load_export_weights(model.backbone, start.source)
    layers: Any = model.heads
    for head, layer in zip(heads, layers, strict=True):
        for name, place in head.classes.items():
            if known := start.layer(head.name, name):
                layer.weight[place], layer.bias[place] = known
    theirs = start.classes("label").keys()
    ours = heads[0].classes.keys()
    for how, names in {"start anew": ours - theirs, "are not in the data, and are dropped": theirs - ours}.items():
        if names:
            auricle.log.warning("%d classes %s: %s", len(names), how, "; ".join(sorted(names)[:30]))
    return model
