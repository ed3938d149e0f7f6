"""Building transformers' `Wav2Vec2ForPreTraining`, new or from someone's weights."""

from typing import Any

import auricle
from auricle.encoders import wav2vec_config
from auricle.export import load_model, read_model_file

_QUANTISER_SIZES = ("num_codevector_groups", "num_codevectors_per_group", "codevector_dim", "proj_codevector_dim")


def build_model(init_from: str | None, sizes: dict[str, Any], training: dict[str, Any]) -> Any:
    """`sizes` and `training` are entries of `Wav2Vec2Config`. A size of None is taken from `init_from`."""
    from transformers import Wav2Vec2ForPreTraining

    if init_from is None:
        return Wav2Vec2ForPreTraining(wav2vec_config(sizes, **training))

    sizes = {key: value for key, value in sizes.items() if value is not None}
    # Any probability above 0 makes transformers create the mask embedding. Our own masking does not read it.
    stored = read_model_file(init_from, "config.json")
    training = {**training, "mask_time_prob": stored.get("mask_time_prob") or 0.05}
    new_sizes = {key: sizes[key] for key in _QUANTISER_SIZES if key in sizes}
    may_lack = ("quantizer", "project_", "masked_spec_embed")
    model, absent = load_model(Wav2Vec2ForPreTraining, init_from, may_lack, **training)
    if any("quantizer" in name for name in absent):
        auricle.log.warning(
            "%s has no quantiser: it is a fine-tuned or bare encoder. The quantiser and its projections start from "
            "random weights, so the loss starts at chance. Prefer the pre-trained model it came from.",
            init_from,
        )
        if any(getattr(model.config, key) != size for key, size in new_sizes.items()):
            model, _ = load_model(Wav2Vec2ForPreTraining, init_from, may_lack, **training, **new_sizes)
    elif absent:
        auricle.log.warning("%s lacks %s, which start from random weights.", init_from, ", ".join(sorted(absent)))

    theirs = model.config.to_dict() | {"conv_dim": model.config.conv_dim[-1]}
    differences = [
        f"{key} is {theirs[key]} there and {size} here" for key, size in sizes.items() if theirs[key] != size
    ]
    if differences:
        raise auricle.InputError(
            f"{init_from} does not match the model in the YAML: {'; '.join(differences)}. "
            "Use hparams/continue.yaml, which takes the sizes from init_from."
        )
    return model
