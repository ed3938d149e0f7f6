"""Small random models of every family, over their configurations' switches, saved as the hub would have them."""

import torch
import transformers

_STILL = dict.fromkeys(["hidden_dropout", "attention_dropout", "activation_dropout", "layerdrop"], 0.0)
_TRANSFORMER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48, **_STILL}
_WAVE = {**_TRANSFORMER, "conv_dim": [16] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}
_SIZES = {
    "wav2vec2": _WAVE,
    "hubert": _WAVE,
    "wavlm": {**_WAVE, "num_buckets": 16, "max_bucket_distance": 20},
    "data2vec-audio": {**_WAVE, "num_conv_pos_embeddings": 3, "conv_pos_kernel_size": 7},
    "wav2vec2-bert": {**_TRANSFORMER, "conv_depthwise_kernel_size": 5, "conformer_conv_dropout": 0.0}
    | {"left_max_position_embeddings": 6, "right_max_position_embeddings": 2},
    "whisper": {"d_model": 32, "encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 48}
    | {"decoder_layers": 1, "decoder_attention_heads": 2, "decoder_ffn_dim": 8, "vocab_size": 8}
    | dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 0)
    | {"begin_suppress_tokens": None},
}
_LARGE = {"feat_extract_norm": "layer", "conv_bias": True, "do_stable_layer_norm": True}
_ADAPTER = {"add_adapter": True, "num_adapter_layers": 1, "output_hidden_size": 24}

#: By name: the family, its switches, and its feature extractor's settings.
FAST = {
    "wav2vec2": ("wav2vec2", {}, {}),
    "wav2vec2, other layers": (
        "wav2vec2",
        {"hidden_act": "relu", "feat_extract_activation": "silu", "layer_norm_eps": 1e-3, "conv_bias": True}
        | {"conv_dim": [8, 16], "conv_kernel": [20, 30], "conv_stride": [10, 16], "num_conv_pos_embeddings": 9},
        {"do_normalize": False},
    ),
    "xls-r": ("wav2vec2", _LARGE, {}),
    "mms": ("wav2vec2", {**_LARGE, "adapter_attn_dim": 4}, {}),
    "wav2vec2, adapters that post-norm lacks": ("wav2vec2", {"adapter_attn_dim": 4}, {}),
    "hubert": ("hubert", {}, {"do_normalize": False}),
    "hubert large": ("hubert", {**_LARGE, "adapter_attn_dim": 4}, {}),
    "distilhubert": ("hubert", {"feat_proj_layer_norm": False}, {}),
    "wavlm": ("wavlm", {}, {"do_normalize": False}),
    "wavlm large": ("wavlm", _LARGE, {}),
    "data2vec": ("data2vec-audio", {}, {}),
    "data2vec, even kernel": ("data2vec-audio", {"conv_pos_kernel_size": 8, "conv_bias": True}, {}),
    "w2v-bert": ("wav2vec2-bert", {"apply_spec_augment": False}, {"padding_value": 1.0}),
    "w2v-bert, rotary": ("wav2vec2-bert", {"position_embeddings_type": "rotary", "rotary_embedding_base": 100}, {}),
    "w2v-bert, 25 Hz": (
        "wav2vec2-bert",
        {"position_embeddings_type": None, "feature_projection_input_dim": 160, "hidden_act": "gelu"},
        {"stride": 4, "num_mel_bins": 40, "feature_size": 40, "padding_value": 1.0},
    ),
    "whisper": ("whisper", {}, {}),
    "whisper v3": (
        "whisper",
        {"num_mel_bins": 128, "activation_function": "relu", "scale_embedding": True},
        {"feature_size": 128},
    ),
}
PLAIN = {
    "wav2vec2, add_adapter": ("wav2vec2", {**_ADAPTER, "num_adapter_layers": 2}, {}),
    "hubert, batch norm": ("hubert", {"conv_pos_batch_norm": True}, {}),
    "wavlm, unknown switch": ("wavlm", {"a_later_switch": True}, {}),
    "data2vec, add_adapter": ("data2vec-audio", _ADAPTER, {}),
    "w2v-bert, relative": ("wav2vec2-bert", {"position_embeddings_type": "relative"}, {}),
    "w2v-bert, add_adapter": ("wav2vec2-bert", {**_ADAPTER, "use_intermediate_ffn_before_adapter": True}, {}),
    "whisper, unknown switch": ("whisper", {"a_later_switch": True}, {}),
}
_EXTRACTORS = {"wav2vec2-bert": "SeamlessM4TFeatureExtractor", "whisper": "WhisperFeatureExtractor"}


def save_small(name, folder, **changes):
    """Its norms and biases are random too, so that leaving one out shows."""
    family, switches, settings = (FAST | PLAIN)[name]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **_SIZES[family] | switches | changes)
    builder = (
        transformers.WhisperForConditionalGeneration if family == "whisper" else transformers.AutoModel.from_config
    )
    model = builder(config)
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    getattr(transformers, _EXTRACTORS.get(family, "Wav2Vec2FeatureExtractor"))(**settings).save_pretrained(folder)
    return str(folder)
