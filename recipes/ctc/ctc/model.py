"""Building an encoder with a CTC head: from someone's weights, or a new one."""

from collections.abc import Sequence
from typing import Any

import torch

import auricle
from auricle.encoders import encoder_of, load_encoder, new_conformer, new_convnet, wav2vec_config
from auricle.text import languages_of

from .vocabulary import Alphabet

_BLANK_BIAS = 5.0


def build_model(
    init_from: str | None,
    alphabet: Alphabet,
    sizes: dict[str, Any],
    training: dict[str, Any],
    layers: int | None = None,
    target_lang: str | None = None,
    head_convolutions: int | str = "auto",
    head_width: int = 256,
    head_blank_bias: float | str = 0.0,
    architecture: str = "wav2vec2",
    conformer_sizes: dict[str, Any] | None = None,
    head_blocks: int = 0,
    head_layers: Sequence[int] = (),
    head_components: int = 0,
) -> Any:
    """The sizes and `training` are entries of transformers' configs. The sizes only matter with no `init_from`."""
    vocabulary = alphabet.vocabulary
    # Any mask probability above 0 makes transformers create the mask embedding. Our masks do not read it.
    config = training | {"pad_token_id": vocabulary.blank, "mask_time_prob": 0.05}
    if init_from is None and architecture == "conformer":
        from transformers import Wav2Vec2BertForCTC

        new = new_conformer(Wav2Vec2BertForCTC, conformer_sizes or {}, vocab_size=len(vocabulary), **config)
        encoder = encoder_of(new)
    elif init_from is None and architecture == "convnet":
        new = new_convnet(sizes["hidden_size"], sizes["num_hidden_layers"], vocab_size=len(vocabulary), **config)
        encoder = encoder_of(new)
    elif init_from is None:
        from transformers import Wav2Vec2ForCTC

        encoder = encoder_of(Wav2Vec2ForCTC(wav2vec_config(sizes, vocab_size=len(vocabulary), **config)))
    else:
        may_lack = () if alphabet.from_source else ("lm_head",)
        known_language = target_lang if target_lang in languages_of(init_from) else None
        encoder = load_encoder(init_from, True, may_lack, known_language, **config)
    if layers is not None and layers != encoder.depth:
        _keep_layers(encoder, layers, alphabet)
    if not alphabet.from_source:
        count = encoder.usual_head_convolutions if head_convolutions == "auto" else int(head_convolutions)
        if not head_blocks:
            encoder.new_head(len(vocabulary), count, head_width)
        elif init_from:
            encoder.new_block_head(len(vocabulary), head_blocks, head_width, head_layers, head_components)
        else:
            raise auricle.InputError("head_blocks needs a trained Wav2Vec2-BERT as init_from. For others, set it to 0.")
        usual_bias = _BLANK_BIAS if init_from else 0.0
        bias = usual_bias if head_blank_bias == "auto" else float(head_blank_bias)
        _favour_blank(encoder.model.lm_head, vocabulary.blank, bias)
    elif head_convolutions not in ("auto", getattr(encoder.model.config, "ctc_head_convolutions", 0)):
        raise auricle.InputError(
            "head_convolutions is for a new head, and the source's is kept. Add --keep_head=False."
        )
    elif head_blocks and not getattr(encoder.model.config, "ctc_head_blocks", 0):
        raise auricle.InputError("head_blocks is for a new head, and the source's is kept. Add --keep_head=False.")
    return encoder.model


def _favour_blank(head: torch.nn.Module, blank: int, bias: float) -> None:
    """Most frames are blanks, and a bias is slow to learn that.

    Left to itself, the head pulls a trained encoder out of shape to say it, or takes the space for its filler.
    """
    linear = [layer for layer in head.modules() if isinstance(layer, torch.nn.Linear)]
    last_layer = head if isinstance(head, torch.nn.Linear) else linear[-1]
    with torch.no_grad():
        last_layer.bias[blank] += bias


def _keep_layers(encoder: auricle.SpeechEncoder, layers: int, alphabet: Alphabet) -> None:
    depth = encoder.depth
    encoder.keep_layers(layers, resets_norm=False)  # an adapter's users would have the source's norm
    if alphabet.from_source:
        raise auricle.InputError(
            f"The source's CTC head was made for layer {depth}, and encoder_layers is {layers}. "
            "Add --encoder_layers=null or --keep_head=False."
        )
    auricle.log.info("Keeping %d of the encoder's %d layers. --encoder_layers=null keeps all.", layers, depth)
