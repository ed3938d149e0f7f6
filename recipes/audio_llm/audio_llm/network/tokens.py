"""Tokenizers: BERT's WordPiece, the same with MIDI events, characters and subwords, or a pre-trained decoder's own."""

import json
import re
import string
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

import auricle
from auricle.data import read_label
from auricle.export import fetch_model, read_model_file
from auricle.files import write_text
from auricle.run import RunContext

from .. import midi
from ..tasks import TRANSCRIBING
from .encoders import own_export

FILE = "tokenizer.json"
_CLS = "[CLS]"
_SEP = "[SEP]"
_UNKNOWN = "[UNK]"


class Tokens:
    """A question and an answer each stand between `start` and `end`."""

    def __init__(self, description: str, start: int | None = None, end: int | None = None) -> None:
        self.tokenizer = Tokenizer.from_str(description)
        self.tokenizer.encode_special_tokens = True  # a user's "[SEP]" is text
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self.is_word_piece = type(self.tokenizer.model).__name__ == "WordPiece"
        self.start: int = self.id_of(_CLS) if start is None else start
        self.end: int = self.id_of(_SEP) if end is None else end
        self.unknown = self.id_of(_UNKNOWN) if getattr(self.tokenizer.model, "unk_token", None) == _UNKNOWN else None

    @classmethod
    def of_model(cls, source: str) -> "Tokens":
        """The tokenizer of a decoder, or of an export of this recipe."""
        config = read_model_file(source, "config.json")
        config = config.get("decoder", config)
        ends = config.get("eos_token_id")
        end = ends[0] if isinstance(ends, list) else ends
        return cls(_description(source), end if config.get("bos_token_id") is None else config["bos_token_id"], end)

    @classmethod
    def of_characters(cls, texts: Sequence[str], subwords: int = 0, spelt: Sequence[str] = ()) -> "Tokens":
        """A token for each character, with its case and accents, and for the commonest `subwords` of `texts`."""
        characters = {character for text in (*texts, *spelt) for character in unicodedata.normalize("NFC", text)}
        special = [_UNKNOWN, _CLS, _SEP]
        tokenizer = Tokenizer(models.BPE(unk_token=_UNKNOWN))
        tokenizer.normalizer = normalizers.NFC()
        tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_next")
        tokenizer.decoder = decoders.Fuse()
        size = len(special) + len(characters) + subwords
        trainer = trainers.BpeTrainer(
            vocab_size=size,
            min_frequency=2,
            special_tokens=special,
            initial_alphabet=sorted(characters),
            show_progress=False,
        )
        tokenizer.train_from_iterator(texts, trainer)
        return cls(tokenizer.to_str())

    def __len__(self) -> int:
        return self.tokenizer.get_vocab_size()

    def id_of(self, piece: str) -> Any:
        """None for a piece that it lacks."""
        return self.tokenizer.token_to_id(piece)

    def encode(self, text: str | list[str]) -> list[int]:
        """A text, or MIDI tokens."""
        if isinstance(text, list):
            return [self.start, *map(self.id_of, text), self.end]
        return [self.start, *self.tokenizer.encode(text, add_special_tokens=False).ids, self.end]

    def encode_transcript(self, text: str) -> list[int]:
        """In single characters if it is `of_characters`: CTC learns those from far less speech than subwords."""
        if not isinstance(self.tokenizer.decoder, decoders.Fuse):
            return self.encode(text)
        known = (self.id_of(character) for character in unicodedata.normalize("NFC", text))
        return [self.start, *(self.id_of(_UNKNOWN) if each is None else each for each in known), self.end]

    def decode(self, ids: Sequence[int]) -> str:
        text = self.tokenizer.decode(list(ids))
        if not self.is_word_piece:
            return text.strip()
        return re.sub(r"(?<=\w) ?(['_/-]) ?(?=\w)|(?<=\d) ?([.:]) (?=\d)| (#)", r"\1\2\3", text)  # it spaces every mark

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self.tokenizer.id_to_token(index) or "" for index in ids]

    def spelling(self, text: str) -> str:
        """The text as this tokenizer can write it: BERT's has no capitals or accents."""
        return self.tokenizer.normalizer.normalize_str(text) if self.is_word_piece else text

    def save(self, folder: Path) -> None:
        write_text(folder / FILE, self.tokenizer.to_str())

    def with_pieces(self, pieces: Iterable[str]) -> "Tokens":
        """A WordPiece tokenizer with this vocabulary. No text is ever cut into a MIDI token: `=` splits words."""
        content = json.loads(self.tokenizer.to_str())
        content["model"]["vocab"] = vocabulary = {piece: index for index, piece in enumerate(pieces)}
        special = [each for each in content["added_tokens"] if each["content"] in vocabulary]
        content["added_tokens"] = [each | {"id": vocabulary[each["content"]]} for each in special]
        return Tokens(json.dumps(content | {"post_processor": None}))


def whole_tokens(hparams: Mapping[str, Any]) -> Tokens:
    """What `tokenizer` comes to, before any trimming."""
    kind = hparams["tokenizer"]
    decoder = hparams["decoder_source"]
    if export := own_export(hparams["init_from"]):
        return Tokens.of_model(export)
    if kind != "auto" and (kind == "decoder") != bool(decoder):
        raise auricle.InputError(
            f"tokenizer={kind} does not go with decoder_source={decoder}. A pre-trained decoder needs its own "
            "tokenizer, and one from scratch needs bert, bert_midi or characters. Change one of the two."
        )
    if decoder:
        return Tokens.of_model(decoder)
    if _is_by_character(hparams):
        counter = Tokens.of_characters([])
        counter.unknown = None  # it only counts: every character of the training text will get a token
        return counter
    bert = Tokens(_description(hparams["bert_source"]))
    if not bert.is_word_piece or bert.end is None:
        raise auricle.InputError(f"bert_source={hparams['bert_source']} is not a BERT tokenizer. Choose another.")
    return bert.with_pieces([*bert.pieces(range(len(bert))), *midi.TOKENS]) if kind == "bert_midi" else bert


def _is_by_character(hparams: Mapping[str, Any]) -> bool:
    return hparams["tokenizer"] == "characters" or (hparams["tokenizer"] == "auto" and hparams.get("exact_text", False))


def choose_tokens(run: RunContext, trim: bool, piano_seconds: float, settings: dict[str, Any]) -> Tokens:
    """A run that has checkpoints keeps the vocabulary that it began with."""
    tokens = whole_tokens(settings)
    by_character = _is_by_character(settings)
    if not (trim or by_character) or own_export(settings["init_from"]) or settings["decoder_source"]:
        return tokens

    def describe() -> dict[str, Any]:
        texts, transcripts = _training_texts(run.manifests / "train.csv")
        if by_character:
            fitted = Tokens.of_characters(texts, settings.get("subwords", 0), transcripts)
        else:
            fitted = _trimmed(tokens, texts + transcripts, piano_seconds)
        return json.loads(fitted.tokenizer.to_str())

    return Tokens(json.dumps(run.began_with("tokenizer", describe)))


def _training_texts(manifest: Path) -> tuple[list[str], list[str]]:
    """All that the decoder reads or writes, with the transcripts that it writes apart."""
    texts = set[str]()
    transcripts = set[str]()
    for _, task, asked, said, read in read_label(manifest, "task", "questions", "answers", "transcript"):
        texts.update(json.loads(asked), [read])
        if task != "piano":
            (transcripts if task == TRANSCRIBING else texts).update(json.loads(said))
    return sorted(texts), sorted(transcripts)


def _trimmed(tokens: Tokens, texts: Iterable[str], piano_seconds: float) -> Tokens:
    used = {index for text in texts for index in tokens.encode(text)}
    # With single characters, it can still read and spell words that training never had.
    kept = {
        _UNKNOWN,
        *string.punctuation,
        *(mark + c for c in string.ascii_lowercase + string.digits for mark in ("", "##")),
    }
    too_late = {f"time_index={tick}" for tick in range(round(piano_seconds * midi.TICKS), len(midi.TOKENS))}
    kept |= {token for token in midi.TOKENS if token not in too_late and not token.startswith("program")}
    pieces = tokens.pieces(range(len(tokens)))
    return tokens.with_pieces(piece for index, piece in enumerate(pieces) if index in used or piece in kept)


def _description(source: str) -> str:
    path = fetch_model(source, with_weights=False) / FILE
    if not path.is_file():
        raise auricle.InputError(f"{source} has no {FILE}. Load its tokenizer with transformers, and save it there.")
    return path.read_text(encoding="utf-8")
