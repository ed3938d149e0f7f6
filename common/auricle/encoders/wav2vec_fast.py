"""A faster forward pass over the weights of transformers' `Wav2Vec2Model` and its relatives."""

import logging
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from auricle.encoders import plain
from auricle.encoders.blocks import Masks, feed_forward, rate_of, self_attention, split_heads, surviving
from auricle.encoders.interface import Count
from auricle.encoders.switches import Switches, free, untested_switches
from auricle.errors import InputError
from auricle.export.pretrained import Pretrained
from auricle.nn.functional import convolve, dropout, in_layer, recomputed, take_frames, weight_normed_convolution

log = logging.getLogger(__name__)

MODEL_TYPES = ("wav2vec2", "hubert", "wavlm", "data2vec-audio")
SWITCHES: Switches = {
    **free("hidden_size num_hidden_layers num_attention_heads intermediate_size hidden_act layer_norm_eps"),
    **free("hidden_dropout activation_dropout attention_dropout feat_proj_dropout layerdrop"),
    **free("conv_dim conv_stride conv_kernel conv_bias num_feat_extract_layers feat_extract_activation"),
    **free("num_conv_pos_embeddings num_conv_pos_embedding_groups do_stable_layer_norm"),
    **free("adapter_attn_dim feat_proj_layer_norm num_buckets max_bucket_distance conv_pos_kernel_size"),
    **free("adapter_kernel_size adapter_stride num_adapter_layers output_hidden_size"),  # only for add_adapter
    "feat_extract_norm": ("group", "layer"),
    "add_adapter": (False,),
    "conv_pos_batch_norm": (False,),
}


def count_frames(config: Pretrained, samples: Count) -> Count:
    """How many frames the convolutions make of so many samples: a number, an array or a tensor."""
    for kernel, stride in zip(config.conv_kernel, config.conv_stride, strict=True):
        samples = (samples - kernel) // stride + 1
    return samples


class FastEncoder:
    """Runs a wav2vec 2.0, HuBERT, WavLM or data2vec-audio model, which keeps the weights in its own layout.

    The three stages are separate because pre-training needs what lies between them. Give `lengths` or
    `valid` for a padded batch, and each clip comes out as it would alone, with group norm too.
    """

    def __init__(
        self,
        model: Pretrained,
        compiled: Callable[[Callable], Callable] = lambda function: function,
        gradient_checkpointing: bool = False,
    ) -> None:
        if (kind := model.config.model_type) not in MODEL_TYPES:
            raise InputError(f"FastEncoder cannot run a '{kind}' model. Use auricle.encoders.encoder_of.")
        self.untested = untested_switches(model.config, SWITCHES)
        if known := [each for each in self.untested if each.partition("=")[0] in SWITCHES]:
            raise InputError(
                f"A model with {known[0]} (adapter or batch norm layers) cannot be run in stages, as pre-training "
                "needs. Use its base model. Fine-tuning and auricle.encoders.encoder_of do take it."
            )
        self.model = model
        self.gradient_checkpointing = gradient_checkpointing
        self.drops_layers = True  # turn it off to measure the most memory that a pass can take
        # Block by block: layer drop stays outside the graphs, and all layers share one compilation.
        self._convolutions = compiled(_convolutions)
        self._positions = compiled(_positions)
        self._layer = compiled(_layer)
        self._has_warned = False

    def __call__(self, waves: Tensor, lengths: Tensor | None = None, layer: int | None = None) -> Tensor:
        """The frames after `layer` Transformer layers (default: the model's output), without masking."""
        if self.untested:
            return plain.clip_by_clip(self._own, waves, lengths, layer, None, partial(count_frames, self.model.config))
        hidden, _ = self.project(self.convolve(waves, lengths))
        return self.transform(hidden, self.valid_frames(hidden, lengths), layer=layer)

    def valid_frames(self, frames: Tensor, lengths: Tensor | None) -> Tensor | None:
        """[clips, frames], False on padding, for clips of `lengths` samples."""
        if lengths is None:
            return None
        counts = count_frames(self.model.config, lengths)
        return torch.arange(frames.shape[1], device=frames.device) < counts[:, None]

    def convolve(self, waves: Tensor, lengths: Tensor | None = None) -> Tensor:
        """[clips, samples] to [clips, frames, channels]."""
        if self.untested and not self._has_warned:
            self._has_warned = True
            log.warning("These stages know nothing of %s, and compute as if it were not set.", ", ".join(self.untested))
        return self._run(self._convolutions, self.model.feature_extractor.conv_layers, waves, lengths)

    def project(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The Transformer's input, and the normalised features that the quantiser reads."""
        projection = self.model.feature_projection
        normalised = projection.layer_norm(features) if hasattr(projection, "layer_norm") else features
        return dropout(projection.projection(normalised), rate_of(projection.dropout)), normalised

    def transform(
        self, hidden: Tensor, valid: Tensor | None = None, only: Tensor | None = None, layer: int | None = None
    ) -> Tensor:
        """The Transformer. With `only`, [clips, count], the last layer computes just those frames."""
        encoder = self.model.encoder
        config = self.model.config
        pre_norm = config.model_type != "data2vec-audio" and config.do_stable_layer_norm
        blocks = list(encoder.layers)[:layer]
        distances = None
        layer_drop = config.layerdrop if self.model.training and self.drops_layers else 0.0
        if config.model_type == "wavlm":  # its first layer holds the position bias of all, and is never dropped
            distances = encoder.layers[0].attention.compute_bias(hidden.shape[1], hidden.shape[1])
            blocks = blocks[:1] + surviving(blocks[1:], layer_drop)
        else:
            blocks = surviving(blocks, layer_drop)
        hidden = self._run(self._positions, encoder, hidden, valid, pre_norm)
        for block in blocks:
            wanted = only if block is blocks[-1] else None
            hidden = in_layer(block, self._run, self._layer, block, hidden, valid, wanted, pre_norm, distances)
        if only is not None and not blocks:
            hidden = take_frames(hidden, only)
        is_output = layer is None or layer == len(encoder.layers)
        return encoder.layer_norm(hidden) if pre_norm and is_output else hidden

    def _own(self, waves: Tensor, layer: int | None, masks: Masks | None) -> Tensor:
        return self._run(plain.forward, self.model, waves, layer, masks, self.drops_layers)

    def _run(self, block: Callable, *arguments: object) -> Tensor:
        return recomputed(self.gradient_checkpointing, block, *arguments)


def _convolutions(layers: Pretrained, waves: Tensor, lengths: Tensor | None) -> Tensor:
    x = waves
    for index, layer in enumerate(layers):
        conv = layer.conv
        norm = getattr(layer, "layer_norm", None)
        if index > 0:
            x = convolve(x, conv.weight, conv.bias, conv.stride[0])
        elif isinstance(norm, torch.nn.GroupNorm):
            x = torch.matmul(*group_normalised_factors(conv, norm, x, lengths))
        else:
            x = F.linear(x.unfold(1, conv.kernel_size[0], conv.stride[0]).contiguous(), conv.weight[:, 0], conv.bias)
        x = activated(layer, x)
    return x


def activated(layer: Pretrained, convolved: Tensor) -> Tensor:
    norm = getattr(layer, "layer_norm", None)
    return layer.activation(norm(convolved) if isinstance(norm, torch.nn.LayerNorm) else convolved)


def group_normalised_factors(
    conv: Pretrained, norm: Pretrained, waves: Tensor, lengths: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Convolution and group norm as one product, so the largest tensor of the model is written once.

    A channel is linear in the waveform's patches, so its variance over time follows from their small
    covariance matrix. On a steady hum that is a difference of near-equal numbers, which plain fp32 gets wrong.
    """
    kernel = conv.kernel_size[0]
    stride = conv.stride[0]
    on_cpu = waves.device.type == "cpu"  # where float64 is cheap
    with torch.autocast("cpu" if on_cpu else "cuda", enabled=False):
        # Without its offset, a constant signal is exactly 0. fp32 would leave its rounding, for the norm to magnify.
        patches = (waves.double() if on_cpu else waves.float() - waves[:, :1]).unfold(1, kernel, stride)
        real = torch.ones_like(patches[..., :1])
        if lengths is not None:
            ends = torch.arange(patches.shape[1], device=waves.device) * stride + kernel
            real = (ends <= lengths[:, None]).to(patches.dtype)[..., None]
        count = real.sum(1, keepdim=True)
        patches = (patches - real.mT @ patches / count) * real
        weight = conv.weight[:, 0].to(patches.dtype).T
        basis, taps = (patches, weight) if on_cpu else _whitened(patches, weight)
        variance = ((basis.mT @ basis / count) @ taps * taps).sum(1, keepdim=True)
        scaled = weight * norm.weight * torch.rsqrt(variance + norm.eps)
    # A column of ones carries the norm's bias. The convolution's own bias cancels against the mean.
    folded = torch.cat([scaled.to(waves.dtype), norm.bias.expand(waves.shape[0], 1, -1)], dim=1)
    return torch.cat([patches.to(waves.dtype), real.to(waves.dtype)], dim=2), folded


def _whitened(patches: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Other factors of `patches @ weight`, where the first has columns so unlike each other that fp32 will do."""
    gram = patches.detach().mT @ patches.detach()
    identity = torch.eye(gram.shape[1], device=gram.device)
    ridge = 1e-3 * (gram * identity).sum((1, 2), keepdim=True) + 1e-12
    factor, _ = torch.linalg.cholesky_ex(gram + ridge * identity)  # the _ex form does not wait for the device
    inverse = torch.linalg.solve_triangular(factor, identity.expand_as(factor), upper=False)
    return patches @ inverse.mT, factor.mT @ weight


def _positions(encoder: Pretrained, hidden: Tensor, valid: Tensor | None, pre_norm: bool) -> Tensor:
    if valid is not None:
        hidden = hidden * valid[..., None]
    embedding = encoder.pos_conv_embed
    if hasattr(embedding, "layers"):
        hidden = hidden + _stacked_positions(embedding.layers, hidden, valid)
    else:
        hidden = hidden + embedding.activation(weight_normed_convolution(hidden, embedding.conv))
    return dropout(hidden if pre_norm else encoder.layer_norm(hidden), rate_of(encoder.dropout))


def _stacked_positions(layers: Pretrained, x: Tensor, valid: Tensor | None) -> Tensor:
    """data2vec's. Each layer would spread the padding of the one before into the clip."""
    for layer in layers:
        conv = layer.conv
        x = convolve(x, conv.weight, conv.bias, padding=conv.padding[0], groups=conv.groups)[:, : x.shape[1]]
        x = layer.activation(layer.layer_norm(x))
        x = x if valid is None else x * valid[..., None]
    return x


def _layer(
    layer: Pretrained,
    hidden: Tensor,
    valid: Tensor | None,
    only: Tensor | None,
    pre_norm: bool,
    distances: Tensor | None,
) -> Tensor:
    heard = layer.layer_norm(hidden) if pre_norm else hidden
    queries = heard if only is None else take_frames(heard, only)
    bias = None if distances is None else _gated_bias(layer.attention, queries, distances, only)
    attended = self_attention(layer.attention, queries, heard, valid, bias)
    hidden = dropout(attended, rate_of(layer.dropout), hidden if only is None else take_frames(hidden, only))
    if not pre_norm:
        hidden = layer.layer_norm(hidden)
        return layer.final_layer_norm(feed_forward(layer.feed_forward, hidden, hidden))
    hidden = feed_forward(layer.feed_forward, layer.final_layer_norm(hidden), hidden)
    adapter = getattr(layer, "adapter_layer", None)  # MMS's
    return hidden if adapter is None else hidden + adapter(hidden)


def _gated_bias(block: Pretrained, queries: Tensor, distances: Tensor, only: Tensor | None) -> Tensor:
    """WavLM's: each frame scales its row of `distances`, [heads, frames, frames]."""
    gates = block.gru_rel_pos_linear(split_heads(queries, block.num_heads)).unflatten(-1, (2, 4)).sum(-1)
    first, second = gates.sigmoid().chunk(2, dim=-1)
    rows = distances if only is None else distances[:, only].transpose(0, 1)
    return (first * (second * block.gru_rel_pos_const - 1) + 2) * rows
