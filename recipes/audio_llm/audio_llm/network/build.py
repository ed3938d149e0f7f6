"""Building the model from the YAML's choices or from an export, and deciding what is trained and saved."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

import auricle
from auricle.export import load_export_weights, load_model, read_export_config, read_model_file, using_source
from auricle.files import kept_copy, note_dependency

from .. import midi
from .encoders import (
    Encoder,
    MelConvolutions,
    Wav2Vec,
    Whisper,
    model_config,
    own_export,
    source_of,
)
from .listener import Listener
from .model import AudioLLM
from .panns import Cnn14, PianoCRNN, load_checkpoint
from .tokens import Tokens

KIND = "auricle_audio_llm"
ENCODERS: dict[str, Any] = {
    "whisper": Whisper,
    "wav2vec": Wav2Vec,
    "cnn14": Cnn14,
    "piano_crnn": PianoCRNN,
    "mel": MelConvolutions,
}
_EMBEDDING_SIZE = 0.5  # of new token embeddings, which stand beside audio frames of about that size


def build_encoder(
    kind: str,
    source: str | None,
    layers: int | None,
    whisper_window_seconds: float,
    mel: dict[str, int],
    outputs: Sequence[int] = (),
) -> Encoder:
    if kind in ("whisper", "wav2vec"):  # the source says which it is
        source = source_of(kind, source)
        if read_model_file(source, "config.json").get("model_type") != "whisper":
            return Wav2Vec.load(source, layers, outputs)
        if not outputs:
            return Whisper.load(source, whisper_window_seconds, layers)
    if outputs:
        raise auricle.InputError("encoder_outputs is for speech encoders other than Whisper. Set it to [].")
    encoder = MelConvolutions(**mel) if kind == "mel" else ENCODERS[kind]()
    if source is not None:
        kept = kept_copy(source)
        note_dependency(source, [Path(source)])
        load_checkpoint(encoder, str(kept / Path(source).name) if kept else source)
    return encoder


def build_decoder(
    tokens: Tokens, source: str | None, hidden_size: int, num_layers: int, num_heads: int, context: int
) -> Any:
    from transformers import LlamaConfig, LlamaForCausalLM

    if source is not None:
        return _trained_decoder(source, tokens.start, tokens.end)
    if hidden_size % (2 * num_heads):
        raise auricle.InputError(f"hidden_size={hidden_size} must be an even multiple of num_heads={num_heads}.")
    config = LlamaConfig(
        vocab_size=len(tokens),
        hidden_size=hidden_size,
        intermediate_size=8 * hidden_size // 3,
        num_hidden_layers=num_layers,
        num_attention_heads=num_heads,
        max_position_embeddings=context,
        rms_norm_eps=1e-6,
        tie_word_embeddings=False,
    )
    decoder = LlamaForCausalLM(config)
    torch.nn.init.normal_(decoder.get_input_embeddings().weight, std=_EMBEDDING_SIZE)
    decoder.config.bos_token_id = tokens.start
    decoder.config.eos_token_id = tokens.end
    return decoder


def _trained_decoder(source: str, start: int, end: int) -> Any:
    from transformers import GenerationConfig, LlamaForCausalLM

    decoder = load_model(LlamaForCausalLM, source)[0]
    decoder.generation_config = GenerationConfig()  # its own may ask for sampling or penalties
    decoder.config.bos_token_id = start
    decoder.config.eos_token_id = end
    return decoder


def build_model(
    init_from: str | None,
    tokens: Tokens,
    encoder: Callable[..., Encoder],
    decoder: Callable[[Tokens], Any],
    frame_stack: int,
    piano_seconds: float,
    audio_dropout: float,
    freeze_encoder: bool | str,
    train_decoder: str,
    lora: dict[str, Any],
    sources: dict[str, Any],
    listener: dict[str, int] | None = None,
    mask_shares: Sequence[float] = (0.0, 0.0),
) -> AudioLLM:
    config: dict[str, Any] = {}
    if export := own_export(init_from):
        model, config = load_export(export)
    else:
        has_times = tokens.id_of(midi.ONSET) is not None
        built = encoder(kind="wav2vec", source=init_from) if init_from else encoder()
        model = _assembled(built, decoder(tokens), listener, frame_stack, piano_seconds if has_times else None)
        if has_times:
            _start_times_from_clock(model, tokens)
    trained = {
        "encoder": init_from or sources["encoder"] or model.encoder.usual_source,
        "decoder": export or sources["decoder"],
    }
    model.dropout.p = audio_dropout
    if model.listener:
        model.listener.frame_mask_share, model.listener.channel_mask_share = mask_shares
    model.encoder_is_frozen = bool(trained["encoder"] if freeze_encoder == "auto" else freeze_encoder)
    if model.encoder_is_frozen:
        model.encoder.requires_grad_(False)
    if train_decoder != "whole":
        if not trained["decoder"]:
            raise auricle.InputError(f"train_decoder={train_decoder} needs a trained one. Give --decoder_source.")
        model.decoder.requires_grad_(False)
    if train_decoder == "lora":
        model.add_lora(lora)
    frozen = {"encoder": model.encoder_is_frozen, "decoder": train_decoder != "whole"}
    if config.get("lora"):  # merging rounds otherwise on another machine, so this run must keep the result itself
        del trained["decoder"]
    model.source_of_frozen = {part: source for part, source in trained.items() if source and frozen[part]}
    return model


def _assembled(
    encoder: Encoder, decoder: Any, sizes: dict[str, int] | None, frame_stack: int, clock_seconds: float | None
) -> AudioLLM:
    """With a listener, if its `sizes` have any blocks."""
    listener = None
    if sizes and sizes["blocks"]:
        listener = Listener(encoder.width, decoder.config.vocab_size, decoder.config.bos_token_id, **sizes)
    return AudioLLM(encoder, decoder, frame_stack, clock_seconds, listener)


def describe(model: AudioLLM) -> dict[str, Any]:
    """What `load_export` builds it from."""
    kind = next(name for name, encoder in ENCODERS.items() if type(model.encoder) is encoder)
    parts = {"encoder": {"kind": kind, **model.encoder.config()}, "decoder": model_config(model.decoder)}
    if model.listener:
        parts["listener"] = model.listener.sizes
    return parts | {"frame_stack": model.frame_stack, "clock_seconds": model.clock_seconds}


def load_export(source: str) -> tuple[AudioLLM, dict[str, Any]]:
    """The plain model, with its frozen parts fetched and LoRA merged in, and the export's config."""
    config = read_export_config(source, KIND)
    frozen = config.get("frozen", {})
    parts = {
        part: _fetched_part(part, config, source) if part in frozen else _new_part(part, config)
        for part in ("encoder", "decoder")
    }
    model = _assembled(
        parts["encoder"], parts["decoder"], config.get("listener"), config["frame_stack"], config["clock_seconds"]
    )
    if config.get("lora"):
        model.add_lora(config["lora"])
    for part, facts in frozen.items():
        if model.frozen_digest(part) != facts["digest"]:
            raise auricle.InputError(
                f"{source} takes its {part} from {facts['name']}, whose weights have changed since. Restore them, or "
                "run the training command again with --mode=export --export_whole=True."
            )
    model.source_of_frozen = {part: facts["name"] for part, facts in frozen.items()}
    load_export_weights(model, source, left_out=model.left_to_sources())
    if model.lora:
        model.merge_lora()
    return model, config


def _new_part(part: str, config: Mapping[str, Any]) -> Any:
    from transformers import LlamaConfig, LlamaForCausalLM

    if part == "decoder":
        return LlamaForCausalLM(LlamaConfig(**config["decoder"]))
    arguments = dict(config["encoder"])
    return ENCODERS[arguments.pop("kind")](**arguments)


def _fetched_part(part: str, config: Mapping[str, Any], export: str) -> Any:
    """As the run built it from its source."""
    facts = config["frozen"][part]
    own = config[part]
    with using_source(export, facts) as source:
        try:
            if facts["is_audio_llm"]:
                return getattr(load_export(source)[0], part)
            if part == "decoder":
                return _trained_decoder(source, own["bos_token_id"], own["eos_token_id"])
            layers = own.get("whisper", {}).get("encoder_layers") or own.get("wav2vec", {}).get("num_hidden_layers")
            mel = {key: value for key, value in own.items() if key != "kind"}
            return build_encoder(
                own["kind"], source, layers, own.get("window_seconds", 0.0), mel, own.get("outputs", ())
            )
        except auricle.InputError as error:
            raise auricle.InputError(
                f"{export} takes its {part} from {source}. {error} An export that is made with --export_whole=True "
                "needs no other model."
            ) from None


@torch.no_grad()
def _start_times_from_clock(model: AudioLLM, tokens: Tokens) -> None:
    """A time token starts as the code that audio frames have at that time, so the decoder need not learn to count."""
    ids = [index for tick in range(midi.MAX_SECONDS * midi.TICKS + 1) if (index := tokens.id_of(f"time_index={tick}"))]
    codes = model.clock(torch.arange(len(ids)) / midi.TICKS)
    for weight, scale in ((model.decoder.get_input_embeddings().weight, 1.0), (model.decoder.lm_head.weight, 0.1)):
        weight[ids] = scale * codes + weight[ids[0]] * (codes == 0).all(0)
