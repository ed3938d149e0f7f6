"""The export: the model in transformers' layout, any adapter that was trained, and on request an ONNX file."""

import math
from pathlib import Path
from typing import Any

import auricle
from auricle.encoders import merged_weights, name_source, save_adapter, save_language
from auricle.files import write_json
from auricle.inference import Search, save_recogniser_onnx
from auricle.text import languages_of, save_tokenizer

from .vocabulary import SPELLING_FILE, spelling_of

_UNDETERMINED = "und"  # ISO 639's code for a language that was not named
_ABOUT_LANGUAGE_MODEL = (
    "\nAuricle decodes with the n-gram model that `language_model.json` names, and other programs greedily. That model "
    "holds words and phrases of its training text: share it only if you may share those."
)


def export_recogniser(
    encoder: auricle.SpeechEncoder, hparams: Any, step: int, folder: Path, search: Search | None
) -> None:
    what = hparams.train_only
    card = _card(encoder, hparams, step)
    if search and search.lm:
        search.save(folder)
        card += _ABOUT_LANGUAGE_MODEL
    elif search is None and hparams.lm not in (None, "off"):
        auricle.log.warning("This export has no language model. To tune and add one, give --lm with --mode=train.")
    language = (hparams.target_lang or _UNDETERMINED) if what == "adapters" else None
    if what != "lora":
        encoder.save(folder, card)
    elif hparams.merge_lora:
        encoder.save(folder, card, merged_weights(encoder.model))
        save_adapter(encoder, folder / "adapter", hparams.init_from)  # beside the model, it would be applied twice
    else:
        encoder.save(folder, card, weights={})
        save_adapter(encoder, folder, hparams.init_from)
        name_source(folder, hparams.init_from, _language_of_source(hparams))
    if language:
        save_language(encoder, folder, language)
    save_tokenizer(hparams.alphabet.vocabulary, folder, language)
    write_json(folder / SPELLING_FILE, spelling_of(hparams.alphabet.rules))
    if hparams.export_onnx:
        save_recogniser_onnx(encoder, hparams.alphabet.vocabulary, folder)


def _language_of_source(hparams: Any) -> str | None:
    return hparams.target_lang if hparams.target_lang in languages_of(hparams.init_from) else None


def _card(encoder: auricle.SpeechEncoder, hparams: Any, step: int) -> str:
    family = encoder.model.config.model_type
    what = hparams.train_only
    origin = f"`{hparams.init_from}`" if hparams.init_from else "random weights"
    trained = "a head of convolutional blocks" if hparams.head_blocks else f"`train_only={what}`"
    lines = [
        f"# Speech recognition with {family}, fine-tuned with Auricle\n",
        f"Trained with CTC for {step} updates, from {origin}, with {trained}.",
        'Use it with `auricle.load(FOLDER).transcribe("talk.mp3")`.',
    ]
    if hparams.unlabelled_folder:
        lines.append("It also learnt from its own transcripts of unlabelled audio.")
    if not encoder.has_ctc_class:
        lines.append("It does not open in transformers or its pipeline, which have no CTC class for this model.")
    elif what == "lora" and not hparams.merge_lora:
        lines.append(
            "It holds only the adapter and the head. For peft, load the base model with this folder's config and "
            "`ignore_mismatched_sizes=True`, and then call `PeftModel.from_pretrained(model, FOLDER)`."
        )
        if language := _language_of_source(hparams):
            lines.append(f'The base model also needs `target_lang="{language}"`.')
    else:
        lines.append('It also opens in `transformers.pipeline("automatic-speech-recognition", model=FOLDER)`.')
    if what == "adapters":
        lines.append(f'`load_adapter` and `target_lang` find its adapter as "{hparams.target_lang or _UNDETERMINED}".')
    if hparams.export_onnx:
        limit = f", for up to {encoder.max_seconds:g} s" if encoder.max_seconds < math.inf else ""
        lines.append(
            f"`model.onnx` takes `waveform`, float32 of [1, samples] at {encoder.sample_rate} Hz{limit}. "
            "It gives `logits`, [1, frames, tokens], in the order of `vocab.json`. "
            "With `tokens.txt`, it runs in sherpa-onnx, through `from_omnilingual_asr_ctc`."
        )
    return "\n".join(lines)
