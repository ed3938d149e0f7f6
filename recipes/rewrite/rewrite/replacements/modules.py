"""The modules that take a block's place. Most are built from the shapes of one example at the block's two ends."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from ..graphs.graph import Block, Graph
from ..students.layers import DoesNotFit, Layer, Shape, window_of, with_channels_last
from .low_rank import LowRank

MAX_WEIGHTS = 2**28
_ACTIVATIONS = {"relu": nn.ReLU, "relu6": nn.ReLU6, "none": nn.Identity}


def build(factory: Any, graph: Graph, block: Block) -> nn.Module:
    """It takes and gives tensors as the model has them. A factory always sees the channels first."""
    if isinstance(factory, LowRank):
        return factory.of(graph, block)
    before = graph.shapes[block.input]
    after = graph.shapes[block.output]
    if isinstance(factory, Convolution | TwoLayers):
        factory = factory.suited_to(graph, block)
    if not graph.channels_last or getattr(factory, "func", factory) is fully_connected:
        return factory(before, after)
    module = factory((before[-1], *before[:-1]), (after[-1], *after[:-1]))
    return with_channels_last(module, len(before) + 1, len(after) + 1)


def operations_of(factory: Any, graph: Graph, block: Block) -> int:
    """Raises `DoesNotFit`. Random weights get no memory here, and draw no numbers."""
    before = graph.shapes[block.input]
    after = graph.shapes[block.output]
    try:
        with torch.device("cpu" if isinstance(factory, LowRank) else "meta"):
            module = build(factory, graph, block).eval()
            example = torch.zeros(2, *before)
            with torch.no_grad(), FlopCounterMode(display=False) as counter:
                shape = module(example).shape[1:]
    except (RuntimeError, ValueError) as error:
        raise DoesNotFit(str(error).splitlines()[0]) from None
    if shape != after:
        raise DoesNotFit(f"it gives {list(shape)}, and the block {list(after)}")
    return counter.get_total_flops() // 4


def fully_connected(before: Shape, after: Shape) -> nn.Module:
    if math.prod(before) * math.prod(after) > MAX_WEIGHTS:
        raise DoesNotFit(f"it would have over {MAX_WEIGHTS:,} weights")
    linear = nn.Linear(math.prod(before), math.prod(after))
    return nn.Sequential(nn.Flatten(), linear, *([nn.Unflatten(1, after)] if len(after) > 1 else []))


@dataclass(frozen=True)
class Convolution:
    """Convolution, batch norm and activation, over one or two axes after the channels."""

    kernel_size: int
    activation: str
    downsample: str
    depth_multiplier: int | None = None  # None is a whole convolution, and a number a depthwise-separable one
    pads_at_end: bool = False

    def suited_to(self, graph: Graph, block: Block) -> "Convolution":
        """With what `auto` comes to for this block."""
        effects = [graph.effect(index) for index in block.nodes]
        pools = "max_pool" if "max_pool" in effects else "stride"
        return replace(
            self,
            activation=_activation_of(effects) if self.activation == "auto" else self.activation,
            downsample=pools if self.downsample == "auto" else self.downsample,
            pads_at_end=graph.pads_at_end,
        )

    def __call__(self, before: Shape, after: Shape) -> nn.Module:
        if len(before) != len(after) or len(before) not in (2, 3):
            raise DoesNotFit("a convolution needs channels and then one or two axes, at both ends")
        convolution, norm, pool = (
            getattr(nn, f"{name}{len(before) - 1}d") for name in ("Conv", "BatchNorm", "MaxPool")
        )
        size = self.kernel_size
        sides = list(zip(before[1:], after[1:], strict=True))
        steps = [max(1, round(old / new)) for old, new in sides]
        if max(steps) > max(size, 2):
            raise DoesNotFit(f"a kernel_size of {size} would skip input at a stride of {max(steps)}")
        pooling: list[nn.Module] = []
        pools = self.downsample == "max_pool" and max(steps) > 1
        # No padding where that gives the right size, and else the same size as the input.
        unpadded = [
            (old - size + 1) // step if pools else (old - size) // step + 1
            for (old, _), step in zip(sides, steps, strict=True)
        ]
        is_valid = [length == new for length, (_, new) in zip(unpadded, sides, strict=True)]
        if pools and all(old // step == new for (old, new), step in zip(sides, steps, strict=True)):
            is_valid = [False] * len(sides)
        padding: Any = [0 if valid else size // 2 for valid in is_valid]
        if pools:
            rounds_up = any(old // step < new for (old, new), step in zip(sides, steps, strict=True))
            pooling = [pool(steps, ceil_mode=rounds_up)]
            steps = [1] * len(steps)
        if size % 2 == 0 and max(steps) == 1 and not any(is_valid):
            padding = "same"  # which pads one side more
        if self.depth_multiplier is None:
            layers = [convolution(before[0], after[0], size, steps, padding, bias=False)]
        else:
            inner = before[0] * self.depth_multiplier
            depthwise = convolution(before[0], inner, size, steps, padding, groups=before[0], bias=False)
            layers = [depthwise, convolution(inner, after[0], 1, bias=False)]
        if self.pads_at_end and max(steps) > 1:
            layers[0] = _padded_at_end(layers[0], before, after)
        return nn.Sequential(*layers, norm(after[0]), _ACTIVATIONS[self.activation](), *pooling)


@dataclass(frozen=True)
class TwoLayers:
    """Two of `layer`. The first downsamples, and has `inner_width` times the channels of the second."""

    layer: Convolution
    inner_width: float

    def suited_to(self, graph: Graph, block: Block) -> "TwoLayers":
        return replace(self, layer=self.layer.suited_to(graph, block))

    def __call__(self, before: Shape, after: Shape) -> nn.Module:
        inner = (max(1, round(self.inner_width * after[0])), *after[1:])
        return nn.Sequential(replace(self.layer, activation="relu")(before, inner), self.layer(inner, after))


def _padded_at_end(layer: Any, before: Shape, after: Shape) -> Layer:
    """Then its strides fall where those of the block do, and the format needs no operator for the padding."""
    return Layer(layer.weight.detach(), None, window_of(layer).reaching(before[1:], after[1:]), layer.groups)


def _activation_of(effects: list[str]) -> str:
    """The block's commonest. But none if it does not end in one: its output can then be negative."""
    last = next((effect for effect in reversed(effects) if effect not in ("keeps_sign", "max_pool")), None)
    if last not in _ACTIVATIONS:
        return "none"
    return Counter(effect for effect in effects if effect in _ACTIVATIONS).most_common(1)[0][0]
