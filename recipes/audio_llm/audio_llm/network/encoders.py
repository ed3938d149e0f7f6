"""Audio encoders. Each maps a list of waves to a list of [frames, width], in evaluation as it would alone."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torchaudio.functional import melscale_fbanks

import auricle
from auricle.encoders import encoder_of, is_speech_encoder, load_encoder, new_whisper, untrained_model
from auricle.export import fetch_model
from auricle.nn import MelSpectrogram, recomputed, to_device

USUAL_WHISPER = "openai/whisper-base"


class Encoder(nn.Module):
    sample_rate = 16000
    frames_per_second = 50.0  # 0 for one frame per clip
    max_seconds = float("inf")
    gradient_checkpointing = False
    usual_source: str | None = None  # of its weights, if none is named
    outputs: Sequence[int] = ()  # the layers that a frame has side by side, if it is not the plain output
    width: int

    def config(self) -> dict[str, Any]:
        """The arguments that build it again, without its weights."""
        return {}

    def layers_to_shard(self) -> list[nn.Module]:
        return []

    def run(self, block: Callable[..., Tensor], *arguments: Any) -> Tensor:
        return recomputed(self.gradient_checkpointing, block, *arguments)


class LogMel(MelSpectrogram):
    """[clips, samples] to [clips, frames, bands]: log10 of the power, on librosa's mel scale."""

    def __init__(self, sample_rate: int, window: int, bands: int, low_hz: float, high_hz: float) -> None:
        triangles = melscale_fbanks(window // 2 + 1, low_hz, high_hz, bands, sample_rate, "slaney", "slaney")
        super().__init__(torch.hann_window(window), sample_rate // 100, triangles, padding="centre")

    def forward(self, waves: Tensor) -> Tensor:
        with torch.autocast(waves.device.type, enabled=False):
            return super().forward(at_least(waves, len(self.window))).clamp(min=1e-10).log10()


class Whisper(Encoder):
    """The library's, on each clip's own length or padded with silence to `window_seconds`, which gives no frames."""

    usual_source = USUAL_WHISPER

    def __init__(self, whisper: dict[str, Any], window_seconds: float, speech: Any = None) -> None:
        super().__init__()
        self.speech = speech or new_whisper(whisper)
        self.model = self.speech.body.encoder
        self.mel = self.speech.body.mel  # so that it moves with the model
        self.window_seconds = window_seconds
        self.width = self.speech.width
        self.max_seconds = self.speech.max_seconds

    @classmethod
    def load(cls, source: str, window_seconds: float, layers: int | None = None) -> "Whisper":
        speech = load_encoder(source, layerdrop=0.0)
        speech.model.config.encoder_layers = _keep_first_layers(speech.body.encoder, layers)
        return cls({}, window_seconds, speech)

    def config(self) -> dict[str, Any]:
        return {"whisper": model_config(self.model), "window_seconds": self.window_seconds}

    def layers_to_shard(self) -> list[nn.Module]:
        return list(self.model.layers)

    def forward(self, waves: list[Tensor]) -> list[Tensor]:
        speech = self.speech
        speech.gradient_checkpointing = self.gradient_checkpointing
        shortest = max(round(self.window_seconds * self.sample_rate), speech.extractor.n_fft)
        features = by_length(speech.log_mel, [at_least(wave[: speech.longest], shortest) for wave in waves])
        padded, real = pad_frames(features)
        is_padded = len({len(each) for each in features}) > 1
        frames = speech.encode(padded, real if is_padded else None)
        return [row[: max(1, (len(wave) // 160 + 1) // 2)] for row, wave in zip(frames, waves, strict=True)]


class Wav2Vec(Encoder):
    """wav2vec 2.0, or any other of the library's speech encoders."""

    def __init__(
        self,
        wav2vec: dict[str, Any],
        normalises: bool,
        model: Any = None,
        extractor: dict[str, Any] | None = None,
        outputs: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.model: Any = model or untrained_model(wav2vec)
        if extractor:
            self.model.extractor_settings = extractor
        self.speech = encoder_of(self.model, normalises)
        self.outputs = list(outputs)
        self.width = self.speech.width * max(1, len(outputs))
        self.frames_per_second = self.sample_rate / self.speech.hop

    @classmethod
    def load(cls, source: str, layers: int | None = None, outputs: Sequence[int] = ()) -> "Wav2Vec":
        """With `outputs`, a frame has those layers side by side, and no later layer is kept."""
        speech = load_encoder(source, layerdrop=0.0, mask_time_prob=0.0, mask_feature_prob=0.0)
        speech.keep_layers(layers or max(outputs, default=speech.depth))
        return cls({}, speech.normalises, speech.model, outputs=outputs)

    def config(self) -> dict[str, Any]:
        features: dict[str, Any] = (
            {} if self.speech.takes_normalised_audio else {"extractor": self.speech.extractor.to_dict()}
        )
        if self.outputs:
            features["outputs"] = self.outputs
        return {"wav2vec": model_config(self.model), "normalises": self.speech.normalises} | features

    def layers_to_shard(self) -> list[nn.Module]:
        return self.speech.layers_to_shard()

    def forward(self, waves: list[Tensor]) -> list[Tensor]:
        speech = self.speech
        speech.gradient_checkpointing = self.gradient_checkpointing
        waves = [at_least(speech.prepare_batch(wave), speech.shortest) for wave in waves]
        lengths = to_device(torch.tensor([len(wave) for wave in waves]), waves[0].device)
        padded = pad_sequence(waves, batch_first=True)
        frames = (
            torch.cat(speech.layers(padded, lengths, self.outputs), -1) if self.outputs else speech(padded, lengths)
        )
        return [row[: speech.count_frames(len(wave))] for row, wave in zip(frames, waves, strict=True)]


class MelConvolutions(Encoder):
    """A few convolutions over time, small enough to train from scratch on a CPU."""

    def __init__(self, window: int, bands: int, channels: int, layers: int) -> None:
        super().__init__()
        self._config = {"window": window, "bands": bands, "channels": channels, "layers": layers}
        self.mel = LogMel(self.sample_rate, window, bands, 30, 8000)
        self.width = channels
        self.first = nn.Linear(5 * bands, channels)
        self.blocks = nn.ModuleList(nn.Linear(3 * channels, channels) for _ in range(layers - 1))
        self.norm = nn.LayerNorm(channels)

    def config(self) -> dict[str, Any]:
        return self._config

    def forward(self, waves: list[Tensor]) -> list[Tensor]:
        levels = by_length(lambda batch: (self.mel(batch).clamp(min=-5) + 3) / 2, waves)
        padded, real = pad_frames(levels)
        hidden = F.gelu(self.first(_neighbourhoods(padded, 5, 2)))
        for block in self.blocks:
            hidden = hidden + F.gelu(block(_neighbourhoods(hidden * real[:, ::2, None], 3, 1)))
        return [row[: (len(own) + 1) // 2] for row, own in zip(self.norm(hidden), levels, strict=True)]


def _keep_first_layers(transformer: Any, layers: int | None) -> int:
    if layers is not None and layers != len(transformer.layers):
        if layers > len(transformer.layers):
            raise auricle.InputError(f"This encoder has {len(transformer.layers)} layers. Lower encoder_layers.")
        transformer.layers = transformer.layers[:layers]
        transformer.layer_norm.reset_parameters()  # its gains were made for the last layer
    return len(transformer.layers)


def _neighbourhoods(frames: Tensor, size: int, stride: int) -> Tensor:
    """A linear layer on these is a convolution, and one that needs no set-up for each new length."""
    return F.pad(frames, (0, 0, size // 2, size // 2)).unfold(1, size, stride).mT.flatten(2)


def at_least(waves: Tensor, samples: int) -> Tensor:
    return F.pad(waves, (0, max(0, samples - waves.shape[-1])))


def pad_frames(clips: list[Tensor]) -> tuple[Tensor, Tensor]:
    """[clips, frames, width], and [clips, frames] that is False on padding."""
    padded = pad_sequence(clips, batch_first=True)
    real = torch.arange(padded.shape[1]) < torch.tensor([[len(clip)] for clip in clips])
    return padded, to_device(real, padded.device)


def by_length(function: Callable[[Tensor], Tensor], waves: list[Tensor]) -> list[Tensor]:
    """Each wave's result, from batches of equally long waves, for a function that padding would disturb."""
    groups = defaultdict(list)
    results = dict[int, Tensor]()
    for index, wave in enumerate(waves):
        groups[len(wave)].append(index)
    for indices in groups.values():
        results.update(zip(indices, function(torch.stack([waves[index] for index in indices])), strict=True))
    return [results[index] for index in range(len(waves))]


def model_config(model: Any) -> dict[str, Any]:
    """A transformers model's config, without the folder that it came from."""
    return {key: value for key, value in model.config.to_dict().items() if not key.startswith("_")}


def fetch_encoder(hparams: Mapping[str, Any]) -> None:
    """So that `--mode=prepare` leaves nothing to download."""
    if hparams["encoder"] in ("whisper", "wav2vec") and not hparams["init_from"]:
        fetch_model(source_of(hparams["encoder"], hparams["encoder_source"]))


def own_export(init_from: str | None) -> str | None:
    """`init_from` is either an export of this recipe, or a speech encoder that stands in for `encoder_source`."""
    return init_from if init_from and not is_speech_encoder(init_from) else None


def source_of(kind: str, source: str | None) -> str:
    if kind == "wav2vec" and source is None:
        raise auricle.InputError("encoder=wav2vec needs --encoder_source: a pre-training run's export, or a hub name.")
    return source or USUAL_WHISPER
