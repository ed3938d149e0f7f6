"""Matrix products in 8-bit integers, for inference on a CPU. Each frame and each output channel has its own scale."""

import platform
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from auricle.errors import InputError

_WEIGHT_LEVELS = 63  # without VNNI, a pair of full 8-bit products would overflow the 16 bits that hold their sum
_INPUT_LEVELS = 127
_ZERO = 128
_WHOLE_NUMBERS = 1.5 * 2**23  # adding it rounds a float into its own lowest byte, far faster than a cast does
_USUAL_ROWS = 512
_EVENNESS = 0.5  # real speech will use channels that the typical inputs leave quiet


def has_int8() -> bool:
    """Whether this processor can run an encoder in int8."""
    return platform.machine().lower() in ("x86_64", "amd64")


def check_int8(device: torch.device) -> None:
    if device.type != "cpu" or not has_int8():
        raise InputError("precision=int8 is for x86 CPUs. Add --device=cpu, or use precision=auto.")


class Int8Product:
    """`F.linear` with this weight and bias.

    A few channels of a Transformer are always large, and would leave the others few levels. Given `typical` inputs,
    each channel's mean goes into the bias, and half of its size into the weight, as in SmoothQuant.
    """

    def __init__(
        self, weight: Tensor, bias: Tensor | None, typical: Tensor | None = None, dtype: torch.dtype = torch.float32
    ) -> None:
        weight = weight.detach().flatten(1)
        self.dtype = dtype  # of the output
        self.gains = None
        self.bias = torch.zeros(len(weight)) if bias is None else bias.detach()
        if typical is not None:
            means = typical.mean(0)
            sizes = (typical - means).abs().amax(0)
            self.gains = (sizes + _EVENNESS * sizes.median() + 1e-12).rsqrt()
            self.shifts = -means * self.gains
            self.bias = self.bias + weight @ means
            weight = weight / self.gains
        self.scales = weight.abs().amax(1).clamp(min=1e-12) / _WEIGHT_LEVELS
        codes = (weight / self.scales[:, None]).round().to(torch.int8).contiguous()
        self.packed = torch.ops.onednn.qlinear_prepack(codes, [_USUAL_ROWS, weight.shape[1]])
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.offset = torch.full(weight.shape[1:], _WHOLE_NUMBERS + _ZERO)

    def __call__(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2).float()
        rows = rows if self.gains is None else torch.addcmul(self.shifts, rows, self.gains)
        return self.of_rows(rows, _peaks(rows)).view(*x.shape[:-1], -1).to(self.dtype)

    def of_rows(self, rows: Tensor, peaks: Tensor) -> Tensor:
        """`peaks` are the rows' largest magnitudes, [rows, 1]."""
        steps = peaks.clamp(min=1e-20) / _INPUT_LEVELS
        codes = torch.addcmul(self.offset, rows, steps.reciprocal()).view(torch.int32).to(torch.uint8)
        sums = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, _ZERO, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.bias, sums, steps, out=sums)


class Int8Convolution:
    """An unpadded `Conv1d` on [clips, frames, channels], where each patch is a stretch of memory as it lies."""

    def __init__(self, conv: nn.Conv1d) -> None:
        self.kernel = conv.kernel_size[0]
        self.stride = conv.stride[0]
        self.product = Int8Product(conv.weight.mT.flatten(1), conv.bias)

    def __call__(self, x: Tensor) -> Tensor:
        channels = x.shape[2]
        outputs = []
        for clip in x:
            patches = clip.flatten().unfold(0, self.kernel * channels, self.stride * channels)
            outputs.append(self.product.of_rows(patches, _peaks(clip).unfold(0, self.kernel, self.stride).amax(2)))
        return outputs[0][None] if len(outputs) == 1 else torch.stack(outputs)


def _peaks(rows: Tensor) -> Tensor:
    return torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))


@torch.no_grad()
def to_int8(layers: Iterable[Any], run: Callable[[Tensor], object], in_bf16: Collection[Any] = ()) -> list[Any]:
    """Have linear layers compute in integers. `run` must pass a waveform through them, to show their typical inputs.

    Those `in_bf16` give their output so. Returns the layers that were changed: deleting their `forward` undoes it.
    """

    def convert(layer: Any, x: Tensor) -> Tensor:
        outputs, inputs = layer.weight.shape[:2]
        typical = None if inputs > outputs else x.flatten(0, -2).float()  # a wide input is too costly to go over again
        dtype = torch.bfloat16 if layer in in_bf16 else torch.float32
        layer.forward = Int8Product(layer.weight, layer.bias, typical, dtype)
        return layer.forward(x)

    plain = [layer for layer in layers if "forward" not in vars(layer)]
    for layer in plain:
        layer.forward = partial(convert, layer)
    if plain:
        run(_babble())
    return plain


def _babble() -> Tensor:
    """[1, samples] at 16 kHz: made-up syllables, voiced and hissed, with pauses. It is the same each time."""
    generator = torch.Generator().manual_seed(0)
    times = torch.arange(2400) / 16000
    hertz = torch.fft.rfftfreq(len(times), 1 / 16000)
    syllables = []
    for number in range(24):
        pitch, *places = torch.rand(4, generator=generator).tolist()
        voice = ((90 + 140 * pitch) * times * (1 + times)) % 1 - 0.5
        hiss = torch.randn(len(times), generator=generator)
        formants = (300 + 500 * places[0], 900 + 1400 * places[1], 2400 + 3000 * places[2])
        throat = sum(1 / (1 + ((hertz - formant) / 120) ** 2) for formant in formants)
        sound = torch.fft.irfft(torch.fft.rfft(voice if number % 3 else 0.03 * hiss) * throat)
        syllables.append(sound * torch.hann_window(len(times)).sqrt() * (number % 8 > 0) + 3e-4 * hiss)
    return torch.cat(syllables)[None]
