"""Everything that is only worth doing on a CPU. Other devices and compiled graphs never reach it."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.grad import conv2d_weight

from auricle.nn.band import Band

_FRAMES_IN_CACHE = 6400
_SCORES_IN_CACHE = 2**21


def applies_to(tensor: Tensor) -> bool:
    return tensor.device.type == "cpu" and not torch.compiler.is_compiling()


def keep_mask(shape: tuple[int, ...], dropout: float) -> Tensor:
    """Bytes that are 0 with probability `dropout`, else 1. Raw bits are far cheaper than `bernoulli_`."""
    size = int(np.prod(shape))
    # Seeded from torch, so that seeding and gradient checkpointing cover these draws too.
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    draws = generator.random_raw((size + 7) // 8).view(np.uint8)[:size].reshape(-1, shape[-1])
    # A byte gives steps of 1/256. Rounding each row's threshold at random makes the probability exact.
    thresholds = np.random.Generator(generator).random((len(draws), 1)) + min(dropout * 256, 255)
    kept = draws >= thresholds.astype(np.uint8)
    return torch.from_numpy(kept.view(np.uint8)).view(shape)


def is_long_convolution(x: Tensor, kernel: int) -> bool:
    """Transforming the taps has a fixed cost, which few taps or few frames do not repay."""
    return kernel >= 64 and x.shape[1] >= kernel // 2 and x.shape[0] * x.shape[1] >= 2 * kernel


def needs_fp32(weight: Tensor, groups: int) -> bool:
    """With AMX and many taps, oneDNN's bf16 convolution is wrong for narrow groups, and hangs for a few channels."""
    channels, width, _ = weight.shape
    return groups > 1 and (1 < width < 16 or (width == 1 and channels < 96))


def tap_spectra(taps: Tensor, tap_scale: Tensor) -> Tensor:
    """Of `taps * tap_scale`, for `long_convolution`."""
    kernel = taps.shape[2]
    return (_fourier_matrices(kernel, taps.dtype)[0][:, :kernel] * tap_scale.flatten()) @ taps.flatten(0, 1).T


def long_convolution(x: Tensor, spectra: Tensor, kernel: int, groups: int, dtype: torch.dtype) -> Tensor:
    """A grouped convolution of [clips, frames, channels], padded to the same length. `dtype` is that of the taps.

    Overlap-save in the frequency domain, which at 128 taps needs a third of the products. The transforms
    are matrix products, not FFTs: they run in bf16, and leave frequency as the leading axis for free.
    """
    clips, frames, channels = x.shape
    size = 2 * kernel
    width = channels // groups
    blocks = -(-frames // kernel)
    forward, inverse = _fourier_matrices(kernel, dtype)

    padded = torch.nn.functional.pad(x, (0, 0, kernel // 2, blocks * kernel + kernel - kernel // 2 - frames))
    halves = padded.view(clips, blocks + 1, kernel, groups, width).permute(2, 3, 0, 1, 4)
    windows = torch.cat([halves[:, :, :, :-1], halves[:, :, :, 1:]]).reshape(size, -1)
    parts = (forward @ windows).view(2, -1, clips * blocks, width)

    # The complex product with the taps' conjugate, arranged so that the large spectra are never copied.
    real, imaginary = parts.unbind()
    factors = torch.stack([torch.cat([real, imaginary], dim=1), torch.cat([imaginary, -real], dim=1)])
    terms = spectra.view(-1, width, width) @ factors.flatten(0, 1).mT
    products = terms.view(2, -1, width, 2, clips * blocks).sum(0).permute(2, 0, 3, 1).contiguous()
    output = (inverse @ products.view(inverse.shape[1], -1)).view(kernel, groups, clips, blocks, width)
    return output.permute(2, 3, 0, 1, 4).reshape(clips, -1, channels)[:, :frames]


@functools.cache
@torch.inference_mode(False)
def _fourier_matrices(kernel: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The real DFT of 2 x `kernel` points, real parts above imaginary, and the first half of its inverse."""
    angles = torch.outer(torch.arange(kernel + 1.0), torch.arange(2.0 * kernel)).double() * torch.pi / kernel
    forward = torch.cat([angles.cos(), -angles.sin()])
    weights = torch.full((kernel + 1,), 1 / kernel, dtype=torch.float64)
    weights[[0, -1]] /= 2
    return forward.to(dtype), (forward[:, :kernel].T * weights.repeat(2)).contiguous().to(dtype)


class SumOfSquares(torch.autograd.Function):
    """Per column of a matrix. Autograd's own backward pass would go over a large tensor four times."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return (x * x).sum(0)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return ctx.saved_tensors[0] * (2 * grad)


class WinogradWeightGradient(torch.autograd.Function):
    """Passes on `output`, the convolution of `x` with a detached `weight`, and gives that weight its gradient.

    For three taps at stride two. Neighbouring frames share an input between their outer taps, so a pair of
    them needs five products where oneDNN takes six.
    """

    @staticmethod
    def suits(weight: Tensor, stride: int) -> bool:
        return weight.requires_grad and (weight.shape[2], stride) == (3, 2) and weight.shape[1] >= 256

    @staticmethod
    def forward(ctx: Any, output: Tensor, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        ctx.dtype = weight.dtype
        return output.view_as(output)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (clips,) = ctx.saved_tensors
        frames = grad.shape[1]
        taps = grad.new_zeros(3, grad.shape[2], clips.shape[2], dtype=ctx.dtype)
        for x, g in zip(clips.to(grad.dtype), grad, strict=True):
            for start in range(0, frames - 1, _FRAMES_IN_CACHE):
                stop = min(start + _FRAMES_IN_CACHE, frames - frames % 2)
                inputs = x[2 * start : 2 * stop + 1]
                first = g[start:stop:2]
                second = g[start + 1 : stop : 2]
                shared = inputs[2::4]
                taps[::2] += (first + second).T @ shared
                taps[0] += first.T @ (inputs[:-1:4] - shared)
                taps[1] += g[start:stop].T @ inputs[1::2]
                taps[2] += second.T @ (inputs[4::4] - shared)
        if frames % 2:
            taps += grad[:, -1].T @ clips[:, 2 * frames - 2 : 2 * frames + 1].transpose(0, 1).to(grad.dtype)
        return grad, None, taps.permute(1, 2, 0)


class DepthwiseWeightGradient(torch.autograd.Function):
    """Passes on `output`, the depthwise convolution of `x` with a detached `weight`, and gives that its gradient.

    oneDNN's kernel for this takes any number of taps down an image, and at most three across it. So here time runs
    down, which is up to ten times as fast.
    """

    @staticmethod
    def suits(weight: Tensor, stride: int, groups: int) -> bool:
        return weight.requires_grad and stride == 1 and weight.shape[:2] == (groups, 1)

    @staticmethod
    def forward(ctx: Any, output: Tensor, x: Tensor, weight: Tensor, padding: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.padding = padding
        return output.view_as(output)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        inputs, grads = (each.to(grad.dtype).contiguous().unsqueeze(2).permute(0, 3, 1, 2) for each in (x, grad))
        taps = conv2d_weight(inputs, (*weight.shape, 1), grads, 1, (ctx.padding, 0), groups=len(weight))
        return grad, None, taps.view(weight.shape).to(weight.dtype), None


class Attention(torch.autograd.Function):
    """Attention for training, on [clips, heads, frames, width], with an optional bias per clip and key.

    `by_distance`, [clips, heads, frames, distances], is added to the scores of the keys from `nearest` frames after
    each query on. Its last entry also serves all keys beyond.

    torch's fused CPU kernel has a slow backward pass, and with dropout falls back to fp32 over the whole
    batch. This goes a few clips at a time, so the scores stay in cache, and keeps three bytes per score.
    """

    @staticmethod
    def forward(
        ctx: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        bias: Tensor | None,
        dropout: float,
        by_distance: Tensor | None = None,
        nearest: int = 0,
    ) -> Tensor:
        ctx.scale = query.shape[-1] ** -0.5
        ctx.gain = 1 / (1 - dropout)
        query = (query * ctx.scale).contiguous()
        key = key.contiguous()
        value = value.contiguous()
        at_once = max(1, _SCORES_IN_CACHE // (query.shape[1] * query.shape[2] * key.shape[2]))
        ctx.groups = [slice(start, start + at_once) for start in range(0, len(query), at_once)]
        ctx.band = None if by_distance is None else Band(by_distance, nearest)
        output = torch.empty_like(query)
        kept = []
        for clips in ctx.groups:
            scores = query[clips] @ key[clips].mT
            if by_distance is not None:
                ctx.band.add(by_distance[clips], scores)
            if bias is not None:
                scores += bias[clips]
            weights = scores.softmax(-1)
            mask = keep_mask(scores.shape, dropout) if dropout else None
            dropped = weights if mask is None else scores.copy_(mask).mul_(weights)
            torch.matmul(dropped, value[clips], out=output[clips])
            kept += [weights, mask]
        ctx.save_for_backward(query, key, value, *kept)
        return output.mul_(ctx.gain)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, *kept = ctx.saved_tensors
        grad = (grad * ctx.gain).contiguous()
        grad_query = torch.empty_like(query)
        grad_distances = ctx.band and query.new_empty(*query.shape[:2], *ctx.band.keys.shape)
        # Transposed, so that the products below turn the narrow operand round and not the scores.
        grad_key = key.new_empty(key.mT.shape)
        grad_value = value.new_empty(value.mT.shape)
        for clips, weights, mask in zip(ctx.groups, kept[::2], kept[1::2], strict=True):
            grad_weights = grad[clips] @ value[clips].mT
            dropped = weights
            if mask is not None:
                dropped = mask.to(weights.dtype)
                grad_weights *= dropped
                dropped *= weights
            torch.matmul(grad[clips].mT, dropped, out=grad_value[clips])
            grad_scores = torch.ops.aten._softmax_backward_data(grad_weights, weights, -1, weights.dtype)
            torch.matmul(grad_scores, key[clips], out=grad_query[clips])
            torch.matmul(query[clips].mT, grad_scores, out=grad_key[clips])
            if ctx.band:
                ctx.band.collect(grad_scores, grad_distances[clips])
        grads = grad_query.mul_(ctx.scale), grad_key.mT, grad_value.mT, None, None, grad_distances, None
        return grads[: len(ctx.needs_input_grad)]
