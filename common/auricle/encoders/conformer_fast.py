"""A faster pass through the layers of transformers' `Wav2Vec2BertModel`. Everything stays time-major."""

import torch
import torch.nn.functional as F
from torch import Tensor

from auricle.encoders.blocks import feed_forward, join_heads, rate_of, split_heads
from auricle.encoders.switches import Switches, free
from auricle.export.pretrained import Pretrained
from auricle.nn.functional import Distances, attention, convolve, dropout

SWITCHES: Switches = {
    **free("hidden_size num_hidden_layers num_attention_heads intermediate_size hidden_act layer_norm_eps"),
    **free("hidden_dropout activation_dropout attention_dropout feat_proj_dropout conformer_conv_dropout layerdrop"),
    **free("feature_projection_input_dim conv_depthwise_kernel_size rotary_embedding_base max_source_positions"),
    **free("left_max_position_embeddings right_max_position_embeddings"),
    **free("adapter_kernel_size adapter_stride num_adapter_layers adapter_act output_hidden_size"),  # for add_adapter
    "position_embeddings_type": ("relative_key", "rotary", None),
    "add_adapter": (False,),
    "use_intermediate_ffn_before_adapter": (False,),
}


def positions(encoder: Pretrained, hidden: Tensor) -> Tensor | None:
    """What all layers share: rotary's cosines and sines."""
    config = encoder.config
    places = torch.arange(hidden.shape[1], device=hidden.device)
    if config.position_embeddings_type == "rotary":
        angles = (places[:, None] * encoder.embed_positions.inv_freq).repeat(1, 2)[:, None]
        return torch.stack([angles.cos(), angles.sin()])
    return None


def layer(block: Pretrained, hidden: Tensor, valid: Tensor | None, places: Tensor | None) -> Tensor:
    hidden = hidden.add(feed_forward(block.ffn1, block.ffn1_layer_norm(hidden)), alpha=0.5)
    attended = _self_attention(block.self_attn, block.self_attn_layer_norm(hidden), valid, places)
    hidden = dropout(attended, rate_of(block.self_attn_dropout), hidden)
    hidden = _convolution(block.conv_module, hidden)
    hidden = hidden.add(feed_forward(block.ffn2, block.ffn2_layer_norm(hidden)), alpha=0.5)
    return block.final_layer_norm(hidden)


def _self_attention(block: Pretrained, hidden: Tensor, valid: Tensor | None, places: Tensor | None) -> Tensor:
    turned = hidden
    distances = None
    if places is not None:
        turned = _rotated(hidden.unflatten(2, (block.num_heads, -1)), places).flatten(2)
    if block.position_embeddings_type == "relative_key":
        distances = Distances(block.distance_embedding.weight, block.left_max_position_embeddings)
    projected = (block.linear_q(turned), block.linear_k(turned), block.linear_v(hidden))
    query, key, value = (split_heads(x, block.num_heads) for x in projected)
    mixed = attention(query, key, value, valid, rate_of(block.dropout), distances=distances)
    return block.linear_out(join_heads(mixed))


def _rotated(x: Tensor, places: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return x * places[0] + torch.cat([-second, first], dim=-1) * places[1]


def _convolution(block: Pretrained, hidden: Tensor) -> Tensor:
    """It looks only back, so padding reaches no real frame."""
    gated = F.glu(_pointwise(block.pointwise_conv1, block.layer_norm(hidden)))
    # The same values, but their gradient has the strides that DDP expects.
    taps = block.depthwise_conv.weight.flatten(1)[:, None]
    mixed = convolve(F.pad(gated, (0, 0, taps.shape[2] - 1, 0)), taps, None, groups=taps.shape[0])
    mixed = block.activation(block.depthwise_layer_norm(mixed))
    return dropout(_pointwise(block.pointwise_conv2, mixed), rate_of(block.dropout), hidden)


def _pointwise(conv: Pretrained, x: Tensor) -> Tensor:
    """A convolution of one tap is a matrix product. For inference, the layer may have been given a faster one."""
    if product := vars(conv).get("forward"):
        return product(x)
    return F.linear(x, conv.weight[..., 0])
