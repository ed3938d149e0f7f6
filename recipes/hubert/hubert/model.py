"""Building the student, new or from someone's weights, and the head that guesses its targets."""

from typing import Any

from torch import nn

import auricle
from auricle.encoders import encoder_of, load_encoder, new_conformer, new_convnet, wav2vec_config
from auricle.text import Vocabulary

from .targets import ClusterHead, FrameHead

_BLANK_BIAS = 3.0  # most frames are blanks, and a bias is slow to learn that


def build_model(
    init_from: str | None,
    architecture: str,
    sizes: dict[str, Any],
    conformer_sizes: dict[str, Any],
    training: dict[str, Any],
    layers: int | None,
    vocabulary: Vocabulary | None,
) -> Any:
    """The sizes and `training` are entries of transformers' configs. With a `vocabulary`, it has a new CTC head."""
    # Any mask probability above 0 makes transformers create the mask embedding. Our masks do not read it.
    config: dict[str, Any] = training | {"mask_time_prob": 0.05}
    if vocabulary:
        config["pad_token_id"] = vocabulary.blank
    if init_from is None:
        tokens = {"vocab_size": len(vocabulary)} if vocabulary else {}
        encoder = encoder_of(_new_model(architecture, sizes, conformer_sizes, config | tokens))
    else:
        encoder = load_encoder(init_from, vocabulary is not None, ("lm_head",), **config)
        auricle.log.info("The model's sizes are those of %s, not those in the YAML.", init_from)
    if layers is not None:
        encoder.keep_layers(layers, resets_norm=False)
    if vocabulary:
        encoder.new_head(len(vocabulary))
        encoder.model.lm_head.bias.data[vocabulary.blank] += _BLANK_BIAS
    return encoder.model


def build_head(model: Any, targets: str, width: int, clusters: int, temperature: float) -> nn.Module:
    """Checkpoints hold it, and the export does not."""
    inputs = encoder_of(model).width
    return FrameHead(inputs, width) if targets == "frames" else ClusterHead(inputs, width, clusters, temperature)


def _new_model(architecture: str, sizes: dict[str, Any], conformer_sizes: dict[str, Any], config: dict) -> Any:
    if architecture == "convnet":
        return new_convnet(sizes["hidden_size"], sizes["num_hidden_layers"], **config)
    import transformers

    has_head = "vocab_size" in config
    if architecture == "conformer":
        model_class = transformers.Wav2Vec2BertForCTC if has_head else transformers.Wav2Vec2BertModel
        return new_conformer(model_class, sizes | conformer_sizes, **config)
    wav2vec_config(sizes)  # which says what is wrong with the sizes
    model_class = transformers.HubertForCTC if has_head else transformers.HubertModel
    return model_class(transformers.HubertConfig(**sizes, **config))
