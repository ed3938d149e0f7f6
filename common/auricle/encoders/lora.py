"""LoRA on a speech encoder, in peft's format. An export that is not merged names its source in `source.json`."""

from pathlib import Path

from safetensors.torch import save
from torch import Tensor, nn

from auricle.encoders.interface import SpeechEncoder
from auricle.encoders.mms import fetch_language, load_language
from auricle.errors import InputError, import_extra
from auricle.export.hub import WEIGHTS
from auricle.export.pretrained import fetch_model, read_extractor, read_model_file
from auricle.export.sources import describe_source, lasting_name, using_source
from auricle.files.atomic import sha256, write_json

_ADAPTER = "adapter_model.safetensors"


def add_lora(encoder: SpeechEncoder, rank: int, alpha: float, dropout: float) -> None:
    """Put low-rank adapters on the attention and feed-forward layers, in place."""
    peft = import_extra("peft", "lora")
    targets = rf".*encoder\.layers\.\d+\..*\b({'|'.join(encoder.lora_targets)})"
    config = peft.LoraConfig(r=rank, lora_alpha=alpha, lora_dropout=dropout, target_modules=targets)
    peft.inject_adapter_in_model(config, encoder.model)


def merged_weights(model: nn.Module) -> dict[str, Tensor]:
    """Those of the plain model that computes the same. The model itself is left as it is."""
    state = model.state_dict()
    weights = {name.replace(".base_layer.", "."): tensor for name, tensor in state.items() if "lora_" not in name}
    for name, module in model.named_modules():
        if delta := getattr(module, "get_delta_weight", None):
            weights[f"{name}.weight"] = weights[f"{name}.weight"] + delta("default")
    return weights


def save_adapter(encoder: SpeechEncoder, folder: Path, source: str) -> None:
    """With the CTC head, as `PeftModel.from_pretrained` reads them."""
    peft = import_extra("peft", "lora")
    model = encoder.model
    head = {f"lm_head.{name}": weight for name, weight in model.lm_head.state_dict().items()}
    weights = peft.get_peft_model_state_dict(model, save_embedding_layers=False) | head
    named = {f"base_model.model.{name}": weight.detach().cpu() for name, weight in weights.items()}
    folder.mkdir(exist_ok=True)
    (folder / _ADAPTER).write_bytes(save(named, {"format": "pt"}))
    changes = {"modules_to_save": ["lm_head"], "base_model_name_or_path": lasting_name(source)}
    peft.LoraConfig(**model.peft_config["default"].to_dict() | changes).save_pretrained(folder)


def name_source(folder: Path, source: str, language: str | None) -> None:
    """The export of a run finds the run's own copy first. The digests notice a source that has changed since.

    `language` is that of MMS's adapters, if others than its usual ones were loaded.
    """
    facts = {**describe_source(source), "language": language}
    write_json(folder / "source.json", facts | {"sha256": _digests(source, language)})


def is_unmerged(source: str) -> bool:
    """Whether an export holds only a LoRA adapter, and so needs its base model."""
    folder = fetch_model(source)
    is_adapter = (folder / _ADAPTER).is_file() and not _whole_weights(folder)
    if is_adapter and not (folder / "source.json").is_file():
        raise InputError(f"{source} is an adapter with no model. Merge it with peft's merge_and_unload first.")
    return is_adapter


def load_merged(family: type[SpeechEncoder], source: str, ctc_head: bool, **config: object) -> SpeechEncoder:
    """The source's model, with the adapter merged into it. The head is the adapter's."""
    peft = import_extra("peft", "lora")
    folder = fetch_model(source)
    facts = read_model_file(source, "source.json")
    own = read_model_file(source, "config.json")
    language = facts["language"]
    with using_source(source, facts) as base:
        try:
            found = _digests(base, language)
        except InputError as error:
            raise InputError(f"{source} is a LoRA adapter for {base}, which it needs. {error}") from None
        if found != facts["sha256"]:
            raise InputError(
                f"{source} is a LoRA adapter for {base}, whose weights have changed since. Restore them, or run the "
                "training command again with --mode=export --merge_lora=True."
            )
        encoder = family.load(base, True, ("lm_head",), **{"pad_token_id": own["pad_token_id"], **config})
        if language:
            load_language(encoder, base, language)
    model = encoder.model
    encoder.keep_layers(type(model.config).from_dict(own).num_hidden_layers, resets_norm=False)
    encoder.new_head(own["vocab_size"], own.get("ctc_head_convolutions", 0), own.get("ctc_head_width", 0))
    model = peft.PeftModel.from_pretrained(model, folder, torch_device="cpu").merge_and_unload().requires_grad_()
    model = model if ctc_head else model.base_model
    model.extractor_settings = read_extractor(source)
    return family(model)


def _whole_weights(folder: Path) -> list[Path]:
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in WEIGHTS if pattern != _ADAPTER)), [])


def _digests(source: str, language: str | None) -> dict[str, str]:
    files = [*_whole_weights(fetch_model(source)), *([fetch_language(source, language)] if language else [])]
    return {path.name: sha256(path) for path in files}
