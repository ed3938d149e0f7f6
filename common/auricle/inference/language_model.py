"""An n-gram file, ARPA or KenLM's binary, as one CTC head sees it: which of its entries that head can spell."""

import gzip
import itertools
import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from auricle.errors import InputError, import_extra
from auricle.files.reading import read_lines
from auricle.text.characters import SPACE_TOKEN, Vocabulary
from auricle.text.ngrams import MARKERS

UNKNOWN_WORD = MARKERS[0]
FILLER = "<filler>"  # as unknown to a model, but the decoder lets it have spellings
_BINARY_MARK = b"mmap lm "
_GZIP_MARK = b"\x1f\x8b"
_ARPA_MARK = b"\\data\\\n"
_LEAST_SPELT = 0.05  # of a model's entries


class LanguageModel:
    """`names` are the decoder's numbering of the entries: the head's tokens, or the words that the head can spell."""

    def __init__(self, path: str | Path, vocabulary: Vocabulary) -> None:
        kenlm = import_extra("flashlight.lib.text.decoder.kenlm", "lm")
        dictionary = import_extra("flashlight.lib.text.dictionary", "lm")
        self.path = Path(path)
        self.vocabulary = vocabulary
        if not self.path.is_file():
            raise InputError(f"--lm: there is no file {path}. Give an ARPA or KenLM binary model.")
        try:
            with tempfile.TemporaryDirectory() as scratch:
                readable = _as_kenlm_reads_it(self.path, Path(scratch, "model.arpa"))
                entries = _entries(readable)
                if lacking := [mark for mark in ("<s>", "</s>") if mark not in entries]:
                    readable = _with_marks(readable, lacking, Path(scratch, "marked.arpa"))
                self._learn_spellings([entry for entry in entries if entry not in MARKERS])
                with _kenlm_silenced():
                    self.scorer = kenlm.KenLM(str(readable), dictionary.Dictionary(self.names))
        except (RuntimeError, ValueError, OSError, EOFError) as error:
            why = str(error).strip().splitlines()[-1][:300]
            raise InputError(f"--lm: {path} is not an n-gram model that KenLM reads ({why}). Give another.") from None

    def _learn_spellings(self, entries: list[str]) -> None:
        vocabulary = self.vocabulary
        self.of_characters = vocabulary.space is None or SPACE_TOKEN in entries
        spelt = ((entry, vocabulary.spelling(entry)) for entry in entries)
        self.spellings = {entry: tokens for entry, tokens in spelt if tokens and self._is_one_unit(tokens)}
        self.unspelt = [entry for entry in entries if entry not in self.spellings and entry != SPACE_TOKEN]
        if len(self.spellings) <= _LEAST_SPELT * len(entries):
            unit = "characters" if self.of_characters else "words"
            raise InputError(
                f"--lm: {self.path} does not fit this recogniser, which needs a model of {unit} that it can write. "
                f"It can write {len(self.spellings):,} of {len(entries):,}, and not: {' '.join(self.unspelt[:10])}. "
                "Give another model, or have one made with train.py --lm=auto."
            )
        if self.of_characters:
            respelt = {tokens[0]: entry for entry, tokens in self.spellings.items()}
            own = set(entries)
            self.names = [name if name in own else respelt.get(at, name) for at, name in enumerate(vocabulary.tokens)]
        else:
            self.names = [UNKNOWN_WORD, FILLER, *self.spellings]

    def _is_one_unit(self, tokens: list[int]) -> bool:
        return len(tokens) == 1 if self.of_characters else self.vocabulary.space not in tokens

    def coverage(self, sentences: Iterable[str]) -> float:
        """The share of the words, or of the characters, of a normalised text that it has."""
        known = {tuple(tokens) for tokens in self.spellings.values()}
        units = [unit for text in sentences for unit in (text.replace(" ", "") if self.of_characters else text.split())]
        return sum(tuple(self.vocabulary.encode(unit)) in known for unit in units) / max(1, len(units))

    def unknown_word_score(self) -> float:
        """The log10 probability of a word that it lacks. Models differ widely in this."""
        return self.scorer.score(self.scorer.start(True), self.names.index(UNKNOWN_WORD))[1]


@contextmanager
def _kenlm_silenced() -> Iterator[None]:
    """From C++, it draws a ruler on every load, and advises a tool that users lack. Its errors are exceptions."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _as_kenlm_reads_it(path: Path, scratch: Path) -> Path:
    """The file itself, unless an editor has saved it in another encoding or with other line ends."""
    if _head(path).lstrip(b"\n").startswith((_BINARY_MARK, _GZIP_MARK, _ARPA_MARK)):
        return path
    with open(scratch, "w", encoding="utf-8", newline="\n") as file:
        file.writelines(itertools.dropwhile(lambda line: line.strip() != "\\data\\", read_lines(path)))
    return scratch


def _with_marks(path: Path, marks: list[str], scratch: Path) -> Path:
    """KenLM refuses a model that lacks a sentence's marks. lmplz makes one of a text with no line end."""
    if _head(path).startswith(_BINARY_MARK):
        return path
    with (gzip.open if _head(path).startswith(_GZIP_MARK) else open)(path, "rb") as lines, open(scratch, "wb") as file:
        for line in lines:
            if line.startswith(b"ngram 1="):
                line = b"ngram 1=%d\n" % (int(line.partition(b"=")[2]) + len(marks))
            file.write(line)
            if line.strip() == b"\\1-grams:":
                file.writelines(f"-1\t{mark}\n".encode() for mark in marks)
    return scratch


def _head(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(32)


def _entries(path: Path) -> list[str]:
    """The unigrams. KenLM's reader does not list them."""
    if _head(path).startswith(_BINARY_MARK):
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            start = content.rfind(f"{UNKNOWN_WORD}\0".encode())  # the file ends with them
            entries = content[start:].split(b"\0")[:-1] if start > 0 else []
    else:
        with (gzip.open if _head(path).startswith(_GZIP_MARK) else open)(path, "rb") as lines:
            section = itertools.dropwhile(lambda line: line.strip() != b"\\1-grams:", lines)
            rows = itertools.takewhile(lambda line: not line.startswith(b"\\"), itertools.islice(section, 1, None))
            entries = [cells[1] for cells in map(bytes.split, rows) if len(cells) > 1]
    if not entries:
        raise ValueError("it lists no words")
    return [entry.decode() for entry in entries]
