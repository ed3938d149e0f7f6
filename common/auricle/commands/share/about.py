"""What the page says of its model: the score and the licences, from the model card that travels with an export."""

import re
from contextlib import suppress
from pathlib import Path

import yaml
from huggingface_hub import metadata_load

from auricle.files.reading import read_text

_LONGEST_CARD = 2**24  # bytes
_SPEAKERS = {
    "new speakers": "Those speakers were new to it.",
    "known speakers": "It had heard those speakers before, so expect more errors with new voices.",
}


def score_of(card: Path, has_language_model: bool, lacks_its_own: bool) -> list[str]:
    """In sentences. `lacks_its_own` says that the export's language model was left out."""
    rows = _table(card)
    split = "test" if rows.get("test", {}).get("cer") else "valid"
    row = rows.get(split, {})
    fitting = [] if lacks_its_own else ["_whole"]
    fitting.append("_lm" if has_language_model else "")
    kind = next((kind for kind in fitting if row.get(f"cer{kind}")), None)
    if kind is None:
        return ["This recogniser comes with no test score. Check every line that it writes."]
    errors = f"{float(row[f'cer{kind}']):.0%} of the characters"
    if words := row.get(f"wer{kind}"):
        errors += f" and {float(words):.0%} of the words"
    audio = "whole recordings" if kind == "_whole" else "short clips"
    sentences = [f"On {audio} that it did not learn from, this recogniser got {errors} wrong."]
    sentences.append(_SPEAKERS.get(row.get("speakers", ""), "It may have heard those speakers before."))
    if split == "valid":
        sentences.append("It was tuned on the same audio, so that score flatters it.")
    return [" ".join(sentences)]


def licences_of(card: Path, has_language_model: bool) -> list[str]:
    sources = re.findall(r"^- (`.+` (?:is under the licence|names no licence).*)$", _text(card), re.MULTILINE)
    sentences = [re.sub(r"[`*]", "", source) for source in sources]
    licence = None
    with suppress(OSError, ValueError, yaml.YAMLError):  # someone else's card may have no header
        licence = (metadata_load(card) or {}).get("license")
    if licence:
        sentences.insert(0, f"The recogniser is under the licence {licence}.")
    else:
        sentences.insert(0, "The recogniser names no licence. Ask its maker before you pass it on.")
    if has_language_model:
        sentences.append("Its language model holds words and phrases of the text that it learnt from.")
    return sentences


def _text(card: Path) -> str:
    return read_text(card, _LONGEST_CARD) if card.is_file() else ""


def _table(card: Path) -> dict[str, dict[str, str]]:
    """The rows of the card's table of training data, by split."""
    lines = re.findall(r"^\|( (?:split|valid|test) \|.*)\|$", _text(card), re.MULTILINE)
    rows = [[cell.strip() for cell in line.split("|")] for line in lines]
    return {row[0]: dict(zip(rows[0], row, strict=False)) for row in rows[1:]}
