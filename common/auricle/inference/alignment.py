"""Word times for a known text, in a recording of any length.

Where the greedy transcript and the text agree for long, both are cut in two. The pieces are then aligned by a Viterbi
search that may also pass over speech and over words, which torchaudio's `forced_align` cannot. The less the model
agrees with the text, the less its word counts against it: a poor model is no reason to think that a word was not read.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from scipy.ndimage import maximum_filter1d

from auricle.errors import InputError
from auricle.progress import progress_bar
from auricle.text.characters import Vocabulary

ANY = -1  # in a spelling, for characters that the model lacks
_SMALL_PIECE, _LARGEST_PIECE = 2e6, 2e8  # frames times states, each a byte
_SURE_RUN = 10  # equal characters in a row, which chance hardly gives
# Costs, in nats against the best path of all.
_OTHER_SPEECH, _UNKNOWN_LETTER = 2.5, 1.0  # for a frame that has a character
_UNKNOWN_SILENCE = 0.01  # or an unknown letter would take the pause beside it
_BEGIN_OTHER_SPEECH = 6.0
_BEGIN_SKIP = 8.0
_SKIPPED_LETTER = 1.0
_INSIDE_PHRASE = 4.0  # for each end of other speech that is not at a pause
_INSIDE_SENTENCE = 6.0  # for other speech that does not follow a full stop, in a text that has such
_DROPPED_LETTER = 2.0  # of an optional word, with no trust
_NEVER = 1e4
_QUIET_FRAMES = 15  # with no character, they are a pause
_RUN_OF_A_GOOD_MODEL = 4  # equal characters
_GOOD_AGREEMENT = 0.8  # a model that has as much of the text in such runs is trusted fully
_LEAST_TRUST = 0.2
_WORST_LETTER = 4.0  # the most that a frame costs with no trust
_RELUCTANCE_TO_SKIP = 0.5  # with no trust, passing over words costs so much more
_IN_BRACKETS = re.compile(r"\([^()]{0,500}\)|\[[^][]{0,500}\]|<[^<>]{0,500}>|\{[^{}]{0,500}\}")
_SENTENCE_END = re.compile(r"[.!?\u2026\u3002\u0964\u061f\u1362]\W*$")
_STAY, _STEP, _OVER_BLANK, _OVER_PAUSE, _RETURN, _SKIP = range(6)  # how a state was reached


class Aligned(NamedTuple):
    """A word. One that was not heard has no frames, and lies where it would have been."""

    start: int
    stop: int
    log_probability: float  # of its best alignment
    shortfall: float  # against the best path of all, also in the pause before it
    follows_other_speech: bool


class Written(NamedTuple):
    """A word of the text."""

    tokens: list[int]
    is_optional: bool = False  # it may well not have been read aloud
    follows_break: bool = True  # speech that the text lacks may well come before it


def describe_words(words: Sequence[str], spellings: Sequence[list[int]]) -> list[Written]:
    """With what their brackets and punctuation say."""
    text = " ".join(words)
    is_enclosed = np.zeros(len(text) + 1, bool)
    for remark in _IN_BRACKETS.finditer(text):
        is_enclosed[remark.start() : remark.end()] = True
    ends_sentence = [_SENTENCE_END.search(word) is not None for word in words]
    has_sentences = any(ends_sentence[:-1])
    written = []
    starts = accumulate((len(word) + 1 for word in words), initial=0)
    for word, tokens, start, is_first in zip(words, spellings, starts, [True, *ends_sentence], strict=False):
        is_optional = all(is_enclosed[at] for at, letter in enumerate(word, start) if letter.isalnum())
        written.append(Written(tokens, is_optional, is_first or not has_sentences))
    return written


def align_words(
    blocks: Iterable[np.ndarray], words: Sequence[Written | list[int]], vocabulary: Vocabulary
) -> list[Aligned]:
    """From logits, a block at a time, and each word, or only its tokens."""
    text = [word if isinstance(word, Written) else Written(word) for word in words]
    spellings = [word.tokens for word in text]
    frames = _Frames(blocks, {token for spelling in spellings for token in spelling}, vocabulary)
    anchors, agreement = _anchors(frames.best, spellings, vocabulary)
    trust = min(1.0, max(_LEAST_TRUST, agreement / _GOOD_AGREEMENT))
    aligned = list[Aligned]()
    states = list(accumulate((2 * len(spelling) + 1 for spelling in spellings), initial=0))
    with progress_bar("Aligning", len(spellings), "word", transient=True) as bar:
        for heard, written in _pieces(range(len(frames.best)), range(len(spellings)), anchors, states):
            aligned += _Trellis(text[written.start : written.stop], frames, trust).align(heard)
            bar.update(len(written))
    return aligned


class _Frames:
    """Only the tokens that the text has, so that a script of thousands costs little memory."""

    def __init__(self, blocks: Iterable[np.ndarray], tokens: set[int], vocabulary: Vocabulary) -> None:
        kept = sorted(tokens - {ANY} | {vocabulary.blank})
        silent = [vocabulary.blank, *([] if vocabulary.space is None else [vocabulary.space])]
        self.blank = kept.index(vocabulary.blank)
        self.pause = len(kept)
        self.other_speech = len(kept) + 1
        self.columns = {token: column for column, token in enumerate(kept)} | {ANY: len(kept) + 2}
        shortfalls = []
        bests = []
        peaks = []
        for block in blocks:
            scores = torch.from_numpy(block).log_softmax(-1).numpy()
            peaks.append(scores.max(-1))
            bests.append(scores.argmax(-1))
            scores = scores - peaks[-1][:, None]
            pause = scores[:, silent].max(-1)
            unknown = np.maximum(scores[:, vocabulary.blank] - _UNKNOWN_SILENCE, -_UNKNOWN_LETTER)
            more = [pause, np.maximum(pause, -_OTHER_SPEECH), unknown]
            shortfalls.append(np.column_stack([scores[:, kept], *more]).clip(-1000).astype(np.float16))
        self.shortfalls, self.best, self.peaks = map(np.concatenate, (shortfalls, bests, peaks))
        is_written = ~np.isin(self.best, silent)
        self.is_quiet = maximum_filter1d(is_written, _QUIET_FRAMES, mode="constant") == 0

    def trusted(self, heard: range, trust: float) -> np.ndarray:
        """The shortfalls of those frames, as far as a model can be believed that has that much trust."""
        shortfalls = self.shortfalls[heard.start : heard.stop].astype(np.float32)
        if trust < 1:
            own = shortfalls[:, : self.other_speech]
            own[:] = np.maximum(own * trust, -_WORST_LETTER / (1 - trust))
            shortfalls[:, self.other_speech] = np.maximum(shortfalls[:, self.pause], -_OTHER_SPEECH)
        return shortfalls


class _Anchor(NamedTuple):
    run: int  # equal characters around it
    frame: int
    word: int  # which begins there


def _anchors(best: np.ndarray, spellings: Sequence[list[int]], vocabulary: Vocabulary) -> tuple[list[_Anchor], float]:
    """Also the share of the text, or of the transcript if that is shorter, in which the two agree."""
    is_new = np.diff(best, prepend=vocabulary.blank) != 0
    places = np.flatnonzero(is_new & (best != vocabulary.blank) & (best != vocabulary.space))
    text = [token if token != ANY else len(vocabulary) for spelling in spellings for token in spelling]
    word_at = {start: word for word, start in enumerate(accumulate(map(len, spellings), initial=0))}
    found = []
    runs = Levenshtein.editops(best[places].tolist(), text).as_matching_blocks()
    for run in runs:
        inside = [at for at in range(2, run.size - 1) if run.b + at in word_at]
        if inside:
            middle = min(inside, key=lambda at: abs(2 * at - run.size))
            found.append(_Anchor(run.size, int(places[run.a + middle]), word_at[run.b + middle]))
    agreeing = sum(run.size for run in runs if run.size >= _RUN_OF_A_GOOD_MODEL)
    return found, agreeing / max(1, min(len(text), len(places)))


def _pieces(frames: range, words: range, anchors: list[_Anchor], states: list[int]) -> Iterator[tuple[range, range]]:
    size = len(frames) * (states[words.stop] - states[words.start])
    usable = anchors if size > _LARGEST_PIECE else [anchor for anchor in anchors if anchor.run >= _SURE_RUN]
    if size <= _SMALL_PIECE or not usable:
        if size > _LARGEST_PIECE:
            raise InputError(
                f"Words {words.start + 1:,} to {words.stop:,} of the text match nothing that the model hears. "
                "Check that the text belongs to the recording, and the model to its language."
            )
        yield frames, words
        return
    cut = max(usable[len(usable) // 4 : len(usable) - len(usable) // 4], key=lambda anchor: anchor.run)
    at = anchors.index(cut)
    yield from _pieces(range(frames.start, cut.frame), range(words.start, cut.word), anchors[:at], states)
    yield from _pieces(range(cut.frame, frames.stop), range(cut.word, words.stop), anchors[at + 1 :], states)


class _Trellis:
    """Each word has CTC's states. Before it and after the last lie two more: other speech, and a pause."""

    def __init__(self, words: Sequence[Written], frames: _Frames, trust: float) -> None:
        self.frames = frames
        self.trust = trust
        spellings = [word.tokens for word in words]
        columns = list[int]()
        pauses = []
        for spelling in [*spellings, []]:
            pauses.append(len(columns) + 1)
            letters = [column for token in spelling for column in (frames.blank, frames.columns[token])]
            columns += [frames.other_speech, frames.pause, *letters[1:]]
        self.columns = np.array(columns)
        self.pauses = np.array(pauses)
        reluctance = 1 + _RELUCTANCE_TO_SKIP * (1 - trust)
        self.skipped = reluctance * _SKIPPED_LETTER * np.cumsum([0, *map(len, spellings)])
        self.begin_skip = reluctance * _BEGIN_SKIP
        self.begin_other = _BEGIN_OTHER_SPEECH + _INSIDE_SENTENCE * ~np.array([*(w.follows_break for w in words), True])
        self.dropped = np.cumsum([0, *(_cost_of_dropping(word, trust) for word in words)])
        self.has_optional = any(word.is_optional for word in words)

        # What it costs to enter a state from one, two or three before it.
        is_new_letter = [self.columns != np.roll(self.columns, back) for back in (2, 3)]
        self.costs = np.full((3, len(columns)), -np.inf)
        self.costs[0] = 0
        self.costs[0, self.pauses - 1] = -np.inf
        self.costs[1, is_new_letter[0] & (np.roll(self.columns, 1) == frames.blank)] = 0
        self.costs[1, self.pauses] = 0
        firsts = self.pauses[1:-1] + 1
        self.costs[2, firsts[is_new_letter[1][firsts]]] = 0  # the model may have missed the space

    def align(self, heard: range) -> list[Aligned]:
        shortfalls = self.frames.shortfalls[heard.start : heard.stop].astype(np.float32)
        path = self._best_path(self.frames.trusted(heard, self.trust), self.frames.is_quiet[heard.start : heard.stop])
        lost = shortfalls[np.arange(len(path)), self.columns[path]]
        # Other speech comes before its pause in the row, but may follow it in time.
        order = np.where(self.columns[path] == self.frames.other_speech, path + 1, path)
        words = []
        for pause, following in pairwise(self.pauses.tolist()):
            before, start, stop = order.searchsorted([pause, pause + 1, following]).tolist()
            own = lost[start:stop].sum() + self.frames.peaks[heard.start + start : heard.start + stop].sum()
            is_other = self.columns[path[before:start]] == self.frames.other_speech
            shortfall = lost[start:stop].sum() + lost[before:start][~is_other].sum()
            probability = float(own) if stop > start else -math.inf
            words.append(
                Aligned(heard.start + start, heard.start + stop, probability, float(shortfall), bool(is_other.any()))
            )
        return words

    def _best_path(self, shortfalls: np.ndarray, is_quiet: np.ndarray) -> np.ndarray:
        pauses = self.pauses
        count = len(self.columns)
        moves = np.zeros((len(shortfalls) + 1, count), np.int8)
        origins = dict[int, np.ndarray]()
        scores = np.full(count, -np.inf)
        ways = np.full((5, count), -np.inf)
        scores[pauses[0]] = 0
        self._skip_words(scores, moves[0], origins, 0)
        for frame, shortfall in enumerate(shortfalls, 1):
            ways[_STAY] = scores
            for back in (_STEP, _OVER_BLANK, _OVER_PAUSE):
                ways[back, back:] = scores[:-back] + self.costs[back - 1, back:]
            ways[_RETURN, pauses - 1] = scores[pauses] - self.begin_other
            if not is_quiet[frame - 1] and frame > 1:
                ways[_RETURN, pauses - 1] -= _INSIDE_PHRASE
                ways[_STEP, pauses] -= _INSIDE_PHRASE
            moves[frame] = ways.argmax(axis=0)
            scores = ways.max(axis=0) + shortfall[self.columns]
            self._skip_words(scores, moves[frame], origins, frame)
        ends = np.arange(max(0, count - 3), count)  # the last letter, other speech, or the pause
        state = int(ends[scores[ends].argmax()])
        path = np.empty(len(shortfalls), int)
        for frame in range(len(shortfalls), 0, -1):
            if moves[frame, state] >= _SKIP:
                state = int(pauses[origins[frame][pauses.searchsorted(state)]])
            path[frame - 1] = state
            move = int(moves[frame, state] % _SKIP)
            state += 1 if move == _RETURN else -move
        return path

    def _skip_words(self, scores: np.ndarray, moves: np.ndarray, origins: dict[int, np.ndarray], frame: int) -> None:
        """From any pause to any later one, in no time."""
        at_pauses = scores[self.pauses]
        skipping, sources = _jumps(at_pauses, self.skipped)
        skipping -= self.begin_skip
        if self.has_optional:
            dropping, own_sources = _jumps(at_pauses, self.dropped)
            is_dropped = (dropping > skipping) & (own_sources < np.arange(len(own_sources)))
            skipping[is_dropped] = dropping[is_dropped]
            sources[is_dropped] = own_sources[is_dropped]
        is_better = skipping > at_pauses
        if is_better.any():
            origins[frame] = sources
            scores[self.pauses[is_better]] = skipping[is_better]
            moves[self.pauses[is_better]] += _SKIP


def _jumps(scores: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best score for each place from any up to it, and that one's number. `costs` are running totals."""
    reach = scores + costs
    best = np.maximum.accumulate(reach)
    return best - costs, np.maximum.accumulate(np.where(reach == best, np.arange(len(reach), dtype=np.int32), 0))


def _cost_of_dropping(word: Written, trust: float) -> float:
    """Next to nothing for an optional word, unless the model may only have failed to hear it."""
    if not word.is_optional:
        return _NEVER
    return _UNKNOWN_SILENCE / 2 + _DROPPED_LETTER * (1 - trust) * sum(token != ANY for token in word.tokens)
