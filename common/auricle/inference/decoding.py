"""From a stream of per-frame scores to words, with their times and confidences."""

import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F

from auricle.inference.beam_search import BeamSearch
from auricle.inference.hot_words import HotWords
from auricle.inference.language_model import LanguageModel
from auricle.inference.rescoring import Rescoring
from auricle.inference.search import Search
from auricle.text.characters import Vocabulary, Word

log = logging.getLogger(__name__)

Decode = Callable[[np.ndarray], list[Word]]
_FRAMES_AT_ONCE = 1500
_UNSPELT_WORTH_A_WARNING = 0.1


def make_decoder(vocabulary: Vocabulary, search: Search, rescoring: Rescoring | None = None) -> Decode:
    """From a clip's logits, [frames, tokens], to its words. With `rescoring`, its judge's frames stand beside them."""
    hot_words = HotWords(search.hot_words, vocabulary, search.hot_word_bonus) if search.hot_words else None
    model = LanguageModel(search.lm, vocabulary) if search.lm else None
    beam_search = BeamSearch(vocabulary, search, model) if model or search.beam_size or rescoring else None
    if model and len(model.unspelt) > _UNSPELT_WORTH_A_WARNING * (len(model.unspelt) + len(model.names)):
        examples = " ".join(model.unspelt[:10])
        log.warning(
            "The recogniser cannot write %d entries of %s, such as: %s", len(model.unspelt), search.lm, examples
        )

    def decode(rows: np.ndarray) -> list[Word]:
        logits, heard = np.hsplit(rows, [len(vocabulary)])
        scores = torch.from_numpy(logits).log_softmax(-1).numpy() if hot_words or beam_search else logits
        scores = hot_words.favour(scores) if hot_words else scores
        if rescoring and beam_search:
            return rescoring.best_words(beam_search, scores, heard, vocabulary)
        path = beam_search(scores) if beam_search else scores.argmax(-1)
        return vocabulary.words(path.tolist())

    return decode


def _last_gap(best: np.ndarray, vocabulary: Vocabulary) -> int:
    """After the last space, or with none, at the end of the longest run of blanks: short ones lie inside words."""
    if len(spaces := np.flatnonzero(best == vocabulary.space)):
        return int(spaces[-1]) + 1
    written = np.array([-1, *np.flatnonzero(best != vocabulary.blank), len(best)])
    return int(written[np.diff(written).argmax() + 1]) or len(best)


def cutting_at_pauses(decode: Decode, vocabulary: Vocabulary, pause_frames: int) -> Decode:
    """No word then spans a pause. A model that learnt from single sentences writes no space between two."""

    def decode_pieces(logits: np.ndarray) -> list[Word]:
        written = np.flatnonzero(logits[:, : len(vocabulary)].argmax(-1) != vocabulary.blank)
        middles = (written[:-1] + written[1:] + 1) // 2
        cuts = [0, *middles[np.diff(written) > pause_frames].tolist(), len(logits)]
        return [
            Word(word.text, start + word.start, start + word.stop)
            for start, stop in pairwise(cuts)
            for word in decode(logits[start:stop])
        ]

    return decode_pieces


def decode_stream(blocks: Iterable[np.ndarray], decode: Decode, vocabulary: Vocabulary) -> Iterator[tuple[Word, float]]:
    """Each word with its confidence. Half a minute at a time, cut between words, so that length costs no memory."""
    pending = np.empty((0, len(vocabulary)), np.float32)
    offset = 0

    def words(logits: np.ndarray) -> Iterator[tuple[Word, float]]:
        log_probabilities = torch.from_numpy(logits[:, : len(vocabulary)]).log_softmax(-1)
        for text, start, stop in decode(logits):
            yield (
                Word(text, start + offset, stop + offset),
                _confidence(text, log_probabilities[start:stop], vocabulary),
            )

    for block in blocks:
        if len(pending) >= _FRAMES_AT_ONCE:
            cut = _last_gap(pending[:, : len(vocabulary)].argmax(-1), vocabulary)
            yield from words(pending[:cut])
            pending = pending[cut:]
            offset = offset + cut
        pending = np.concatenate([pending, block]) if len(pending) else block
    yield from words(pending)


def _confidence(text: str, log_probabilities: torch.Tensor, vocabulary: Vocabulary) -> float:
    """The probability that these frames spell the word, over all its alignments."""
    target = []
    for piece in re.split(r"(<\w+>)", text):  # a token such as <unk> is written out
        target += [vocabulary.ids[piece]] if piece in vocabulary.ids and piece[0] == "<" else vocabulary.encode(piece)
    if not target or not len(log_probabilities):
        return 0.0
    lengths = torch.tensor(len(log_probabilities)), torch.tensor(len(target))
    loss = F.ctc_loss(log_probabilities, torch.tensor(target), *lengths, blank=vocabulary.blank, reduction="sum")
    return min(1.0, math.exp(-float(loss)))
