"""Operations on time-major tensors, [clips, frames, channels], in the fastest form for their device."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from operator import call
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from auricle.nn import cpu
from auricle.nn.band import Band

VISIT = "visit_with_weights"  # what a sharded layer has during a pass
_noted: ContextVar[dict[torch.nn.Module, list[Tensor]] | None] = ContextVar("noted", default=None)


class Distances(NamedTuple):
    """Attention's learnt vectors for how far a key lies after its query. The first and last serve all beyond them."""

    vectors: Tensor  # [distances, width]
    left: int  # how many of them are for keys before the query


def dropout(x: Tensor, probability: float, residual: Tensor | None = None) -> Tensor:
    """Dropout of `x`, plus `residual` if there is one."""
    if probability > 0 and cpu.applies_to(x):
        mask = cpu.keep_mask(x.shape, probability).to(x.dtype)
        gain = 1 / (1 - probability)
        return x * mask * gain if residual is None else torch.addcmul(residual, x, mask, value=gain)
    if probability > 0:
        x = F.dropout(x, probability)
    return x if residual is None else residual + x


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    valid: Tensor | None,
    dropout: float,
    bias: Tensor | None = None,
    distances: Distances | None = None,
) -> Tensor:
    """Attention on [clips, heads, frames, width]. `valid` is False at padded keys. `bias` is added to the scores.

    In its place, `distances` are added to the keys, by how far each lies after its query.
    """
    allowed = None if valid is None else valid[:, None, None, :]
    if bias is None and (dropout > 0 or query.requires_grad) and cpu.applies_to(query):
        padding = None if allowed is None else torch.where(allowed, 0.0, -torch.inf).to(query.dtype)
        if distances is None:
            return cpu.Attention.apply(query, key, value, padding, dropout)
        by_distance = _by_distance(query, distances)
        return cpu.Attention.apply(query, key, value, padding, dropout, by_distance, -distances.left)
    if distances is not None:
        bias = _distance_bias(query, distances)
    if bias is not None:
        bias = bias if allowed is None else torch.where(allowed, bias, -torch.inf)
        return F.scaled_dot_product_attention(query, key, value, bias.to(query.dtype), dropout)
    return F.scaled_dot_product_attention(query, key, value, allowed, dropout)


def _by_distance(query: Tensor, distances: Distances) -> Tensor:
    """[clips, heads, frames, distances]: one product for each distance, and not for each pair of frames."""
    # Less the first vector, so that keys far before the query get nothing: softmax ignores what a row shares.
    vectors = (distances.vectors - distances.vectors[0]) * query.shape[3] ** -0.5
    return F.linear(query.transpose(1, 2), vectors.to(query.dtype)).transpose(1, 2)


def _distance_bias(query: Tensor, distances: Distances) -> Tensor:
    by_distance = _by_distance(query, distances)
    if by_distance.requires_grad:
        return Band(by_distance, -distances.left).spread(by_distance)
    places = torch.arange(query.shape[2], device=query.device)
    rows = (places - places[:, None] + distances.left).clamp(0, len(distances.vectors) - 1)
    return by_distance.gather(3, rows.expand(*query.shape[:2], -1, -1))


def highest(scores: Tensor) -> Tensor:
    """`argmax` over the last axis of fp32 scores. On a CPU, numpy's is ten times as fast as torch's."""
    return torch.from_numpy(scores.detach().numpy().argmax(-1)) if cpu.applies_to(scores) else scores.argmax(-1)


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: int = 1, padding: int = 0, groups: int = 1
) -> Tensor:
    """`conv1d` without its transposes: a time-major signal is a channels-last image of height one."""
    if torch.compiler.is_compiling():  # Inductor cannot order the strides of such an image if its width varies
        return F.conv1d(x.mT.contiguous(), weight, bias, stride, padding, groups=groups).mT
    if cpu.applies_to(x) and torch.is_autocast_enabled("cpu") and cpu.needs_fp32(weight, groups):
        with torch.autocast("cpu", enabled=False):
            exact = convolve(x.float(), weight.float(), bias, stride, padding, groups)
        return exact.to(torch.get_autocast_dtype("cpu"))
    if cpu.applies_to(x) and (padding, groups) == (0, 1) and cpu.WinogradWeightGradient.suits(weight, stride):
        return cpu.WinogradWeightGradient.apply(_as_image(x, weight.detach(), bias, stride), x.detach(), weight)
    if cpu.applies_to(x) and torch.is_grad_enabled() and cpu.DepthwiseWeightGradient.suits(weight, stride, groups):
        output = _as_image(x, weight.detach(), None, stride, padding, groups)  # a bias would bring back the slow kernel
        output = cpu.DepthwiseWeightGradient.apply(output, x.detach(), weight, padding)
        return output if bias is None else output + bias.to(output.dtype)
    return _as_image(x, weight, bias, stride, padding, groups)


def _as_image(x: Tensor, weight: Tensor, bias: Tensor | None, stride: int, padding: int = 0, groups: int = 1) -> Tensor:
    image = x.unsqueeze(1).permute(0, 3, 1, 2)
    output = F.conv2d(image, weight.unsqueeze(2), bias, (1, stride), (0, padding), groups=groups)
    return output.permute(0, 2, 3, 1).squeeze(1)


def weight_normed_convolution(x: Tensor, conv: Any) -> Tensor:
    """A `Conv1d` with weight norm over its taps, and an output as long as its input."""
    if not (cpu.applies_to(x) and cpu.is_long_convolution(x, conv.kernel_size[0])):
        return convolve(x, conv.weight, conv.bias, padding=conv.padding[0], groups=conv.groups)[:, : x.shape[1]]
    spectra = conv.kept_spectra if hasattr(conv, "kept_spectra") else _spectra(conv)
    output = cpu.long_convolution(x, spectra, conv.kernel_size[0], conv.groups, conv.bias.dtype)
    return output + conv.bias.to(output.dtype)


@torch.no_grad()
def keep_spectra(conv: Any) -> None:
    """For such a convolution whose weights will not change again. Transforming them costs more than a short clip."""
    conv.kept_spectra = _spectra(conv)


def _spectra(conv: Any) -> Tensor:
    gain = conv.parametrizations.weight.original0
    taps = conv.parametrizations.weight.original1
    return cpu.tap_spectra(taps, gain * cpu.SumOfSquares.apply(taps.flatten(0, 1)).rsqrt())


def take_frames(x: Tensor, frames: Tensor) -> Tensor:
    """The rows `frames`, [clips, count], of each clip."""
    return x.flatten(0, 1).index_select(0, _flat_index(frames, x.shape[1])).view(*frames.shape, -1)


def _flat_index(frames: Tensor, length: int) -> Tensor:
    return (frames + length * torch.arange(len(frames), device=frames.device)[:, None]).flatten()


def to_device(tensor: Tensor, device: torch.device | str) -> Tensor:
    """A tensor from the host, sent without a wait. A plain `to` returns only once a GPU has done all its work."""
    if tensor.is_cpu and torch.device(device).type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def scale_gradient(x: Tensor, scale: float) -> Tensor:
    """The same values, with the gradient through them multiplied by `scale`."""
    return x if scale == 1 or not x.requires_grad else x.detach() + (x - x.detach()) * scale


def recomputed(enabled: bool, block: Callable[..., Tensor], *arguments: object, **keywords: object) -> Tensor:
    """Call `block`. If `enabled`, its activations are not kept, but computed again in the backward pass."""
    if enabled and torch.is_grad_enabled():
        return checkpoint(partial(block, **keywords), *arguments, use_reentrant=False)
    return block(*arguments, **keywords)


def in_layer(layer: torch.nn.Module, work: Callable[..., Tensor], *arguments: object) -> Tensor:
    """Call `work`, which uses the layer's weights. Where the ranks share them, they are fetched for that long."""
    output = vars(layer).get(VISIT, call)(work, *arguments)
    if (noted := _noted.get()) and layer in noted:
        noted[layer].append(output)
    return output


@contextmanager
def outputs_of(layers: Iterable[torch.nn.Module]) -> Iterator[list[list[Tensor]]]:
    """For each layer, a list that gains what `in_layer` gives for it in this block. Other threads add nothing."""
    noted: dict[torch.nn.Module, list[Tensor]] = {layer: [] for layer in layers}
    token = _noted.set(noted)
    try:
        yield list(noted.values())
    finally:
        _noted.reset(token)


@contextmanager
def overriding(owner: object, **values: object) -> Iterator[None]:
    """The object has these attributes for the length of the block."""
    before = {name: vars(owner)[name] for name in values if name in vars(owner)}
    vars(owner).update(values)
    try:
        yield
    finally:
        for name in values:
            del vars(owner)[name]
        vars(owner).update(before)
