"""wav2vec 2.0's convolutions for a CPU's inference: in integers, and a stretch at a time, so as to stay in cache."""

import torch
import torch.nn.functional as F
from torch import Tensor

from auricle.encoders.wav2vec_fast import activated, group_normalised_factors
from auricle.export.pretrained import Pretrained
from auricle.nn.functional import convolve
from auricle.nn.int8 import Int8Convolution

_IN_INTEGERS = 3  # layers after the first; the later ones cost little, and would lose the most
_STRETCH = 128  # frames that come out of those


class Int8Convolutions:
    def __init__(self, layers: Pretrained) -> None:
        self.first = layers[0]
        self.early = layers[1 : 1 + _IN_INTEGERS]
        self.late = layers[1 + _IN_INTEGERS :]
        self.products = [Int8Convolution(layer.conv) for layer in self.early]
        self.stride, self.reach = 1, 1  # in frames of the first layer
        for product in self.products:
            self.reach += (product.kernel - 1) * self.stride
            self.stride *= product.stride

    def __call__(self, waves: Tensor, lengths: Tensor | None) -> Tensor:
        patches, taps = self._first_factors(waves, lengths)
        stretches = []
        for start in range(0, patches.shape[1] - self.reach + 1, _STRETCH * self.stride):
            x = activated(self.first, patches[:, start : start + (_STRETCH - 1) * self.stride + self.reach] @ taps)
            for layer, product in zip(self.early, self.products, strict=True):
                x = activated(layer, product(x))
            stretches.append(x)
        x = torch.cat(stretches, dim=1)
        for layer in self.late:
            x = activated(layer, convolve(x, layer.conv.weight, layer.conv.bias, layer.conv.stride[0]))
        return x

    def _first_factors(self, waves: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor]:
        conv = self.first.conv
        norm = getattr(self.first, "layer_norm", None)
        if isinstance(norm, torch.nn.GroupNorm):
            return group_normalised_factors(conv, norm, waves, lengths)
        patches = waves.unfold(1, conv.kernel_size[0], conv.stride[0])
        taps = conv.weight[:, 0].T
        if conv.bias is None:
            return patches.contiguous(), taps
        return F.pad(patches, (0, 1), value=1.0), torch.cat([taps, conv.bias[None]])
