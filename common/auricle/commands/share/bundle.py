"""Everything that the page needs, as one HTML text: its sources, the models, and the settings of `transcribe`."""

import base64
import gzip
import hashlib
import itertools
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from auricle.commands.share import runtime
from auricle.encoders import load_encoder
from auricle.errors import InputError
from auricle.export.onnx.conversion import with_fp16_weights
from auricle.inference.language_model import LanguageModel
from auricle.inference.options import InferenceOptions
from auricle.inference.portable import recogniser_onnx
from auricle.inference.search import Search
from auricle.inference.speech import Transcriber
from auricle.text.characters import BAR_TOKEN, Vocabulary
from auricle.text.ngram_tables import NgramTables

SOURCES = Path(__file__).with_name("page")
WORKER_SCRIPTS = ("pauses.js", "language_model.js", "decoder.js", "worker.js")
PAGE_SCRIPTS = ("audio.js", "store.js", "downloads.js", "editor.js", "main.js")
_DETECTOR = "silero_vad/data/silero_vad_16k_sequence.onnx"
_PAUSE_SECONDS = 0.7  # ends a word, as in `transcribe`
_WEIGHTS = ("beam_size", "lm_weight", "word_bonus", "unknown_score", "blank_penalty")


def page_text(model: Transcriber, search: Search, runtime_files: Mapping[str, bytes], **about: object) -> str:
    """`about` are the page's `title`, `score` and `licences`."""
    decoding, tables = decoder_data(model.vocabulary, search)
    assets = {**runtime_files, **tables}
    assets["detector"] = Path(str(distribution("silero-vad").locate_file(_DETECTOR))).read_bytes()
    network = recogniser_onnx(load_encoder(model.source, True))  # `model` may have its weights packed for this CPU
    # Rounding the Fourier transform would put a floor of noise under the spectra.
    assets["network"] = with_fp16_weights(network, keep="fourier").SerializeToString()
    settings = decoding | _hearing(model)
    # Saved work belongs to one recogniser, as another would cut and write the same recording differently.
    settings["model"] = hashlib.sha256(b"".join([repr(settings).encode(), assets["network"]])).hexdigest()[:16]

    loaders = [jinja2.FileSystemLoader(SOURCES), jinja2.PackageLoader("auricle.reporting")]
    environment = jinja2.Environment(loader=jinja2.ChoiceLoader(loaders), autoescape=True, trim_blocks=True)
    return environment.get_template("recogniser.html").render(
        settings=settings,
        assets={name: _packed(content) for name, content in assets.items()},
        style=source_text("page.css"),
        worker_script=source_text(*WORKER_SCRIPTS),
        page_script=source_text(*PAGE_SCRIPTS),
        runtime_version=runtime.VERSION,
        **about,
    )


def source_text(*names: str) -> str:
    return "\n".join((SOURCES / name).read_text("utf-8") for name in names)


def decoder_data(vocabulary: Vocabulary, search: Search) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The settings of the page's decoder, and the arrays of its language model."""
    settings: dict[str, Any] = {
        "tokens": vocabulary.tokens,
        "texts": [token.replace(BAR_TOKEN, "|") for token in vocabulary.tokens],
        "blank": vocabulary.blank,
        "space": vocabulary.space,
        "separator": vocabulary.separator,
        "languageModel": None,
    }
    if not search.lm:
        return settings, {}
    model = LanguageModel(search.lm, vocabulary)
    ngrams = model.ngrams
    if not isinstance(ngrams, NgramTables):
        raise InputError(
            f"A page cannot read {search.lm}, which is in KenLM's binary format. Give the run its ARPA file as --lm, "
            "or share it with --lm=off."
        )
    settings["languageModel"] = {name: getattr(search.completed(), name) for name in _WEIGHTS} | {
        "size": len(ngrams.entries),
        "of_characters": model.of_characters,
        "letters": model.letters,
        "numbers": list(model.numbers.items()),
    }
    tables = {name: getattr(ngrams, name).tobytes() for name in ("scores", "backoffs", "shorter")}
    return settings, tables | {"keys": ngrams.keys.astype(np.float64).tobytes()}  # JavaScript's numbers


def _hearing(model: Transcriber) -> dict[str, Any]:
    """How a recording becomes pieces, windows and frames."""
    encoder = model.encoder
    lengths = model.recognition.lengths
    per_second = encoder.sample_rate / encoder.hop
    window_seconds = min(InferenceOptions.window_seconds, lengths.longest_seconds, encoder.max_seconds - 1)
    two_frames = next(samples for samples in itertools.count(encoder.hop) if encoder.count_frames(samples) >= 2)
    return {
        "lengths": asdict(lengths),
        "hop": encoder.hop,
        "shortest": two_frames - encoder.hop,
        "windowFrames": int(window_seconds * per_second),
        "contextFrames": int(min(InferenceOptions.context_seconds, window_seconds / 4) * per_second),
        "pauseFrames": round(_PAUSE_SECONDS / model.recognition.seconds(1)),
    }


def _packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, compresslevel=6, mtime=0)).decode()
