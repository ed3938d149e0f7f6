"""A new Wav2Vec2-BERT: its config, and first weights from which it learns quickly."""

from collections.abc import Mapping

import torch

from auricle.encoders.spectra import USUAL_BANDS
from auricle.errors import InputError
from auricle.export.pretrained import Pretrained

_FOCUS = 2.0  # the query's bias along which a head reads its first distances; small enough to be unlearnt


def conformer_config(sizes: Mapping[str, object], **more: object) -> Pretrained:
    """A `Wav2Vec2BertConfig`, where `stride` spectra make a frame and None means the default."""
    from transformers import Wav2Vec2BertConfig

    entries = {key: value for key, value in sizes.items() if value is not None}
    inputs = USUAL_BANDS * int(str(entries.pop("stride", 2)))
    config = Wav2Vec2BertConfig(feature_projection_input_dim=inputs, **entries, **more)
    if config.hidden_size % config.num_attention_heads:
        raise InputError(
            f"num_heads={config.num_attention_heads} must divide hidden_size={config.hidden_size}. Change one of them."
        )
    if config.conv_depthwise_kernel_size % 2 == 0:
        raise InputError(f"conv_kernel={config.conv_depthwise_kernel_size} must be odd. Add 1 to it.")
    return config


@torch.no_grad()
def new_conformer(model_class: Pretrained, sizes: Mapping[str, object], **more: object) -> Pretrained:
    """transformers' first weights leave it deaf to what comes next, as its convolutions only look back."""
    model = model_class(conformer_config(sizes, **more))
    for layer in model.base_model.encoder.layers:
        # As small as the last weights of the other blocks.
        layer.conv_module.pointwise_conv2.weight.normal_(std=model.config.initializer_range)
        _look_nearby(layer.self_attn)
    return model


def _look_nearby(attention: Pretrained) -> None:
    """Each head starts by attending near a frame of its own: 1 ahead, 2 ahead, 1 back and so on, ever less sharply."""
    vectors = attention.distance_embedding.weight
    queries = attention.linear_q.bias.view(attention.num_heads, -1)
    distances = torch.arange(len(vectors)) - attention.left_max_position_embeddings
    for head in range(min(queries.shape)):
        place = [1, 2, -1, 4, -2, 8, -4, -8][head % 8]
        scores = -(distances - place).abs() / abs(place) ** 0.5
        queries[head, head] = _FOCUS
        vectors[:, head] = scores.clamp(min=-6) * attention.head_size**0.5 / _FOCUS
