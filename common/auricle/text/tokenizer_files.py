"""A CTC vocabulary as transformers stores it."""

import json
import logging
from pathlib import Path

from auricle.export.hub import has_ctc_head
from auricle.export.pretrained import fetch_model, quiet_transformers, read_model_file
from auricle.text.characters import BAR_TOKEN, SPACE_TOKEN, UNKNOWN_TOKEN, Vocabulary

log = logging.getLogger(__name__)

_OTHER_SPACE = "\u2581"  # where | is a letter
_MERGES_FILE = "subwords.json"  # transformers only decodes, and does not need it


def languages_of(source: str) -> list[str]:
    """Those that a model such as MMS has an adapter and a vocabulary for."""
    return [name for name, entry in read_model_file(source, "vocab.json").items() if isinstance(entry, dict)]


def read_vocabulary(source: str, target_lang: str | None = None) -> Vocabulary | None:
    """The vocabulary of a model's CTC head, or None if it has none. `target_lang` picks among several."""
    from transformers import Wav2Vec2CTCTokenizer

    config = read_model_file(source, "config.json")
    if not has_ctc_head(config):
        return None
    if config.get("model_type") == "omniasr_ctc" and read_model_file(source, "tokenizer.json"):
        return _omnilingual_vocabulary(source, config["vocab_size"], config.get("blank_token_id", 0))
    if not read_model_file(source, "vocab.json"):
        log.warning("%s has a CTC head, which cannot be used without its vocab.json.", source)
        return None
    size = config["vocab_size"]
    own = dict[str, int]()
    choice = {}
    if languages := languages_of(source):
        language = target_lang or read_model_file(source, "tokenizer_config.json").get("target_lang")
        if language not in languages:
            return None
        own = read_model_file(source, "vocab.json")[language]
        choice = {"target_lang": language}
        size = len(own) if target_lang else size
    with quiet_transformers():
        tokenizer = Wav2Vec2CTCTokenizer.from_pretrained(fetch_model(source), **choice)
    # transformers 5 writes a delimiter of its own choice, and reads back the usual one.
    written = read_model_file(source, "tokenizer_config.json").get("word_delimiter_token")
    delimiter = written if isinstance(written, str) else str(tokenizer.word_delimiter_token)
    names = {delimiter: SPACE_TOKEN, str(tokenizer.unk_token): UNKNOWN_TOKEN}
    # The tokenizer's special tokens have the ids of its first language, so a language's own come last.
    entries = (*tokenizer.get_vocab().items(), *own.items())
    by_id = {index: names.get(token) or str(token).replace("|", BAR_TOKEN) for token, index in entries}
    tokens = [by_id.get(index, f"<unused{index}>") for index in range(size)]
    blank = own.get(str(tokenizer.pad_token), tokenizer.pad_token_id)
    merges = read_model_file(source, _MERGES_FILE).get("merges", ())
    return Vocabulary([token.lower() if tokenizer.do_lower_case else token for token in tokens], blank, merges)


def _omnilingual_vocabulary(source: str, size: int, blank: int) -> Vocabulary:
    """Its blank is not its padding token."""
    from tokenizers import Tokenizer

    ids = Tokenizer.from_file(str(fetch_model(source) / "tokenizer.json")).get_vocab()
    space = " " if " " in ids else _OTHER_SPACE
    by_id = {index: {"|": BAR_TOKEN, space: SPACE_TOKEN}.get(token, token) for token, index in ids.items()}
    return Vocabulary([by_id.get(index, f"<unused{index}>") for index in range(size)], blank)


def save_tokenizer(vocabulary: Vocabulary, folder: Path, target_lang: str | None = None) -> None:
    """With `target_lang`, in MMS's form, which has a vocabulary for each language."""
    from transformers import Wav2Vec2CTCTokenizer

    names = str.maketrans({BAR_TOKEN: "|", SPACE_TOKEN: _OTHER_SPACE} if BAR_TOKEN in vocabulary.ids else {})
    ids = {token.translate(names): index for token, index in vocabulary.ids.items()}
    (folder / "vocab.json").write_text(json.dumps({target_lang: ids} if target_lang else ids), "utf-8")
    if vocabulary.merges:
        (folder / _MERGES_FILE).write_text(json.dumps({"merges": vocabulary.merges}), "utf-8")
    options = {"pad_token": vocabulary.tokens[vocabulary.blank], "bos_token": None, "eos_token": None}
    options |= {"word_delimiter_token": _OTHER_SPACE} if names else {}
    options |= {"target_lang": target_lang} if target_lang else {}
    Wav2Vec2CTCTokenizer(folder / "vocab.json", clean_up_tokenization_spaces=False, **options).save_pretrained(folder)
