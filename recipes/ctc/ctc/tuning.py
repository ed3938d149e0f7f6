"""`train_only`: which of the model's weights fine-tuning changes."""

from typing import Any

import auricle
from auricle.encoders import add_lora, check_language, ensure_adapters, is_adapter_weight, is_unmerged

_IS_TRAINED = {
    "head": lambda name: name.startswith("lm_head."),
    "adapters": is_adapter_weight,
    "lora": lambda name: name.startswith("lm_head.") or ".lora_" in name,
}


def choose_trained_weights(encoder: auricle.SpeechEncoder, hparams: Any, tunes_top: bool = False) -> list[str]:
    """Freeze the others. Returns the frozen weights that checkpoints can leave to `init_from`."""
    _check(hparams)
    freeze = hparams.init_from is not None if hparams.freeze_convolutions == "auto" else hparams.freeze_convolutions
    encoder.freeze_front_end(freeze)
    if hparams.head_blocks:
        frozen = _head_and_top(encoder, tunes_top)
    else:
        frozen = [] if hparams.train_only == "all" else _train_only(encoder, hparams)
    return [name for name in frozen if "masked_spec_embed" not in name]  # the source may have none


def _head_and_top(encoder: auricle.SpeechEncoder, tunes_top: bool) -> list[str]:
    encoder.body.requires_grad_(False)
    encoder.body.encoder.layers[encoder.model.config.ctc_head_layers[0] :].requires_grad_(tunes_top)
    return [name for name, weight in encoder.model.named_parameters() if not weight.requires_grad]


def _train_only(encoder: auricle.SpeechEncoder, hparams: Any) -> list[str]:
    what = hparams.train_only
    model = encoder.model
    device = encoder.model.device
    if what != "head" and getattr(model.config, "ctc_head_blocks", 0):
        raise auricle.InputError(f"train_only={what} cannot keep a head of blocks. Add --keep_head=False.")
    if what == "adapters":
        ensure_adapters(encoder)
    elif what == "lora":
        add_lora(encoder, hparams.lora_rank, hparams.lora_alpha, hparams.lora_dropout)
    for name, weight in model.to(device).named_parameters():
        weight.requires_grad_(_IS_TRAINED[what](name))
    return [name for name, weight in model.named_parameters() if not weight.requires_grad]


def _check(hparams: Any) -> None:
    what = hparams.train_only
    if hparams.target_lang is not None:
        check_language(hparams.target_lang)
    if hparams.merge_lora and what != "lora":
        raise auricle.InputError(f"merge_lora needs train_only=lora, not {what}. Change one of the two.")
    if hparams.head_blocks:
        clashes = {"unlabelled_folder": hparams.unlabelled_folder, "augment": hparams.augment}
        clashes |= {"train_only": what != "all", "parallel=fsdp": hparams.parallel == "fsdp"}
        if given := [key for key, value in clashes.items() if value]:
            raise auricle.InputError(
                f"With head_blocks, the head learns from stored frames, so {given[0]} cannot be used. Leave it out, or "
                "use laptop.yaml or finetune.yaml."
            )
    if what == "all":
        return
    if hparams.init_from is None:
        raise auricle.InputError(f"train_only={what} needs a trained encoder. Give --init_from.")
    if what == "lora" and not hparams.merge_lora and is_unmerged(hparams.init_from):
        raise auricle.InputError(f"{hparams.init_from} is only an adapter, and cannot carry another. Add --merge_lora.")
    if hparams.freeze_convolutions is False:
        raise auricle.InputError(f"train_only={what} leaves the convolutions frozen. Set freeze_convolutions=auto.")
