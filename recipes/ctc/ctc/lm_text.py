"""`lm=auto`: n-gram models of the training transcripts and of `lm_text`, without the held-out sentences."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, tee
from pathlib import Path
from typing import Any

import auricle
from auricle.data import read_label
from auricle.files import Outputs, read_lines
from auricle.reporting import progress_bar
from auricle.text import HeldOutText, as_tokens, write_ngram_model

from .vocabulary import Alphabet

_MOST_TEXT_BYTES = 500_000_000
_LINES_CHECKED = 1000
_PRUNE_ABOVE_CHARACTERS = 5_000_000  # about a million words


def transcripts(hparams: Any, *splits: str) -> list[str]:
    manifests = (Path(hparams.manifest_folder, f"{split}.csv") for split in splits)
    return [hparams.alphabet.rules(text) for manifest in manifests for _, text in read_label(manifest, "wrd")]


def check_text(path: Path, alphabet: Alphabet) -> None:
    if path.is_file() and path.stat().st_size > _MOST_TEXT_BYTES:
        raise auricle.InputError(
            f"lm_text {path} is over the limit of {_MOST_TEXT_BYTES:,} bytes. Give a part of it, or build a model "
            "with KenLM's lmplz and give that as --lm."
        )
    if not any(line.strip() for line in read_lines(path)):
        raise auricle.InputError(f"lm_text {path} is empty. Give a text with one sentence on each line.")
    letters = Counter("".join(map(alphabet.rules, islice(read_lines(path), _LINES_CHECKED))).replace(" ", ""))
    lacking = [letter for letter, _ in letters.most_common() if alphabet.vocabulary.spelling(letter) is None]
    if 2 * sum(letters[letter] for letter in lacking) > letters.total():
        raise auricle.InputError(
            f"The recogniser cannot write most of lm_text {path}, as it lacks {' '.join(lacking[:10])}. "
            "Give a text in the script and spelling of the transcripts."
        )


def estimate_models(hparams: Any, outputs: Outputs) -> tuple[list[Path], list[dict[str, object]]]:
    """The ARPA files, and for each source of text how much of it went in."""
    rules = hparams.alphabet.rules
    held_out = HeldOutText(transcripts(hparams, "valid", "test"), rules.word_spaces)
    sources: dict[str, Iterable[str]] = {"training transcripts": transcripts(hparams, "train")}
    known_words = {word for text in sources["training transcripts"] for word in text.split()}
    if hparams.lm_text:
        sources["lm_text"] = map(rules, read_lines(Path(hparams.lm_text)))
    sentences = list[str]()
    counts = []
    for name, lines in sources.items():
        kept, removed = _without_held_out(lines, held_out, known_words)
        auricle.log.info(
            "From %s, the language model gets %d lines. %d held-out ones are removed.", name, len(kept), removed
        )
        counts.append({"text": name, "lines used": len(kept), "held-out lines removed": removed})
        sentences += kept
    if not sentences:
        auricle.log.warning("No text is left for a language model. Give more sentences, with --lm_text.")
        return [], counts

    is_large = sum(map(len, sentences)) > _PRUNE_ABOVE_CHARACTERS
    prune = is_large if hparams.lm_prune == "auto" else hparams.lm_prune
    models: dict[str, tuple[Iterator[Any], int]] = {}
    if rules.word_spaces:
        models["words.arpa"] = map(str.split, sentences), hparams.lm_word_order
    models["characters.arpa"] = map(as_tokens, sentences), hparams.lm_character_order
    with outputs.subfolder("language_models") as folder:
        for name, (tokens, order) in models.items():
            write_ngram_model(tokens, order, folder / name, prune)
    return [outputs.folder / "language_models" / name for name in models], counts


def _without_held_out(lines: Iterable[str], held_out: HeldOutText, known_words: set[str]) -> tuple[list[str], int]:
    """The text that is left, and how many lines lost all or a part."""
    shown = progress_bar("Reading text", None, " lines", transient=True, iterable=filter(None, lines))
    originals, searched = tee(shown)
    kept = []
    removed = 0
    for line, parts in zip(originals, held_out.removed_from(searched, known_words), strict=True):
        kept += parts
        removed += parts != [line]
    return kept, removed
