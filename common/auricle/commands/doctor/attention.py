"""Attention as audio needs it: on long clips, and on a new length in nearly every batch."""

import statistics
import time
from collections.abc import Iterator

import torch
from torch import Tensor

from auricle import devices
from auricle.commands.doctor.check import Finding, Visit, verdict
from auricle.nn.functional import Distances, attention

_HEADS = 4
_WIDTH = 64
_LONG_CLIP = 1000  # frames, or 20 s
_LEFT, _RIGHT = 64, 8  # as far as w2v-BERT tells distances apart
_GRADIENT_TOLERANCE = 0.01
_LENGTHS = range(101, 800, 61)  # frames
_NEW_LENGTH_SECONDS = 0.05


def long_and_varied(visit: Visit) -> Iterator[Finding]:
    device = devices.choose_device(visit.device)
    precision = devices.choose_precision("auto", device)
    yield _long_clip(device, precision)
    yield _varied_lengths(device, precision)


def _long_clip(device: torch.device, precision: str) -> Finding:
    """Most keys of a long clip share the two outermost distances, whose gradient is therefore a long sum."""
    expected = _gradient_of_distances(torch.device("cpu"), "fp32")
    difference = float((_gradient_of_distances(device, precision) - expected).norm() / expected.norm())
    text = f"the gradient of relative positions in {precision} differs from the CPU's fp32 by {difference:.1e}"
    return Finding("long clip", verdict(difference <= _GRADIENT_TOLERANCE), text, {"difference": difference})


def _gradient_of_distances(device: torch.device, precision: str) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    drawn = torch.randn(4, 1, _HEADS, _LONG_CLIP, _WIDTH, generator=generator).bfloat16()
    query, key, value, direction = drawn.to(device, devices.DTYPES[precision])
    drift = torch.linspace(-1, 1, _LONG_CLIP, device=device)[:, None].to(value)  # so that the sum does not cancel
    vectors = 0.1 * torch.randn(_LEFT + 1 + _RIGHT, _WIDTH, generator=generator)
    vectors = vectors.to(device).requires_grad_()
    with devices.autocast(precision, device):
        mixed = attention(query.requires_grad_(), key, value + drift, None, 0.0, distances=Distances(vectors, _LEFT))
    return torch.autograd.grad(mixed, vectors, direction)[0].cpu()


def _varied_lengths(device: torch.device, precision: str) -> Finding:
    """A kernel that plans for each shape is fast in any test of one shape, and slow in a real run."""
    _seconds_for(_LENGTHS.start - 1, device, precision)
    first = [_seconds_for(frames, device, precision) for frames in _LENGTHS]
    again = [_seconds_for(frames, device, precision) for frames in _LENGTHS]
    extra = max(0.0, statistics.median(new - known for new, known in zip(first, again, strict=True)))
    text = f"a length costs {1000 * extra:.1f} ms more the first time that it comes"
    return Finding("new lengths", verdict(extra <= _NEW_LENGTH_SECONDS), text, {"seconds": extra})


def _seconds_for(frames: int, device: torch.device, precision: str) -> float:
    x = torch.randn(2, _HEADS, frames, _WIDTH, device=device, dtype=devices.DTYPES[precision], requires_grad=True)
    started = time.perf_counter()
    (gradient,) = torch.autograd.grad(attention(x, x, x, None, 0.1).sum(), x)
    gradient.sum().item()  # reading a value waits for the device
    return time.perf_counter() - started
