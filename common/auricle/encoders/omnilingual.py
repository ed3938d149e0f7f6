"""Omnilingual ASR's CTC models. They are wav2vec 2.0 Large under other names, and are loaded and exported as that."""

from collections.abc import Mapping

from auricle.errors import InputError
from auricle.export.pretrained import Pretrained, load_model, read_extractor, read_model_file

MODEL_TYPE = "omniasr_ctc"
_SAME_ENTRIES = (
    "hidden_size num_hidden_layers num_attention_heads intermediate_size hidden_act layer_norm_eps conv_dim "
    "conv_kernel conv_stride conv_bias num_conv_pos_embeddings num_conv_pos_embedding_groups "
    "attention_dropout hidden_dropout activation_dropout layerdrop"
)
_NAMES = {  # the first that fits is taken
    "model.audio_tower.subsampling.conv_layers.": "wav2vec2.feature_extractor.conv_layers.",
    "model.audio_tower.subsampling.": "wav2vec2.feature_projection.",
    "model.audio_tower.encode_positions.": "wav2vec2.encoder.pos_conv_embed.",
    "model.audio_tower.": "wav2vec2.encoder.",
    "ctc_head.": "lm_head.",
}
_POSITIONS = "wav2vec2.encoder.pos_conv_embed.conv."


def as_wav2vec_config(entries: Mapping[str, object], **more: object) -> Pretrained:
    """From the entries of its config.json."""
    from transformers import OmniASRCTCConfig, Wav2Vec2Config

    theirs = OmniASRCTCConfig.from_dict(dict(entries))
    same = {name: getattr(theirs.audio_config, name) for name in _SAME_ENTRIES.split()}
    large = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "feat_extract_activation": same["hidden_act"]}
    head = {"vocab_size": theirs.vocab_size, "pad_token_id": theirs.blank_token_id, "final_dropout": 0.0}
    return Wav2Vec2Config(**same | large | head | more)


def load_as_wav2vec(source: str, ctc_head: bool, **config: object) -> Pretrained:
    import transformers

    if not hasattr(transformers, "OmniASRForCTC"):
        raise InputError(f"{source} is an Omnilingual model, which needs transformers 5.27 or later. Upgrade that.")
    theirs, _ = load_model(transformers.OmniASRForCTC, source)
    weights = {_renamed(name): weight for name, weight in theirs.state_dict().items()}
    taps = weights.pop(f"{_POSITIONS}weight")  # wav2vec 2.0 keeps their length and their direction apart
    weights[f"{_POSITIONS}parametrizations.weight.original0"] = taps.norm(dim=(0, 1), keepdim=True)
    weights[f"{_POSITIONS}parametrizations.weight.original1"] = taps
    model = transformers.Wav2Vec2ForCTC(as_wav2vec_config(read_model_file(source, "config.json"), **config))
    new = {name: weight for name, weight in model.state_dict().items() if "masked_spec_embed" in name}
    model.load_state_dict(weights | new, assign=True)
    model = (model if ctc_head else model.base_model).eval()
    model.extractor_settings = {"do_normalize": read_extractor(source).get("do_normalize", True)}
    return model


def _renamed(name: str) -> str:
    old = next(prefix for prefix in _NAMES if name.startswith(prefix))
    return _NAMES[old] + name.removeprefix(old)
