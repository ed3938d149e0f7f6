"""Finding names and terms that a recogniser nearly wrote. It works before any search, and needs no language model."""

from collections.abc import Sequence

import numpy as np
import torch
from torchaudio.functional import forced_align

from auricle.errors import InputError
from auricle.inference.beam_search import IMPOSSIBLE
from auricle.text.characters import Vocabulary

MOST_HOT_CHARACTERS = 100_000


class HotWords:
    """A phrase is spotted where its best alignment is nearly as likely as the best path of all.

    Its spelling has a space on each side, so that it is not found inside a longer word.
    """

    def __init__(self, phrases: Sequence[str], vocabulary: Vocabulary, bonus: float) -> None:
        if sum(map(len, phrases)) > MOST_HOT_CHARACTERS:
            raise InputError(f"The hot words have over {MOST_HOT_CHARACTERS:,} characters. Use --lm_text for so many.")
        self.vocabulary = vocabulary
        edge = [] if vocabulary.space is None else [vocabulary.space]
        spellings = [_spelling(phrase, vocabulary) for phrase in dict.fromkeys(phrases)]
        self.spellings = [[*edge, *tokens, *edge] for tokens in spellings]
        self.bonuses = bonus * np.array([len(tokens) for tokens in spellings])

        # All phrases lie in one row of CTC states: their tokens, with a blank between each two.
        rows = [np.insert(tokens, range(1, len(tokens)), vocabulary.blank) for tokens in self.spellings]
        self.states = np.concatenate(rows)
        self.last = np.cumsum([len(row) for row in rows]) - 1
        self.first = np.append(0, self.last[:-1] + 1)
        self.may_skip = self.states != np.roll(self.states, 2)
        self.may_skip[(self.first + 1) % len(self.states)] = False

    def favour(self, log_probabilities: np.ndarray) -> np.ndarray:
        """The same frames, but certain of each phrase that is spotted."""
        space = self.vocabulary.space
        edge = np.where(np.arange(len(self.vocabulary)) == space, 0, IMPOSSIBLE).astype(np.float32)
        frames = np.vstack([edge, log_probabilities, edge])  # a recording's ends count as spaces
        favoured = frames.copy()
        is_taken = np.zeros(len(frames), bool)
        shared = int(space is not None)  # neighbours may have the same space between them
        for _, start, stop, phrase in sorted(self._spot(frames), reverse=True):
            if not is_taken[start:stop].any():
                is_taken[start + shared : stop - shared] = True
                target = torch.tensor([self.spellings[phrase]])
                path, _ = forced_align(torch.from_numpy(frames[None, start:stop]), target, blank=self.vocabulary.blank)
                favoured[start:stop] = IMPOSSIBLE
                favoured[np.arange(start, stop), path[0].numpy()] = 0
        return favoured[1:-1]

    def _spot(self, frames: np.ndarray) -> list[tuple[float, int, int, int]]:
        """The gain, first frame, end and number of each candidate, by a Viterbi search that may begin at any frame."""
        shortfalls = frames - frames.max(-1, keepdims=True)
        scores = np.full(len(self.states), -np.inf)
        starts = np.zeros(len(self.states), int)
        found = []
        for frame, shortfall in enumerate(shortfalls):
            best = scores.copy()
            best_starts = starts.copy()
            for back in (1, 2):
                is_better = scores[:-back] > best[back:]
                if back == 2:
                    is_better &= self.may_skip[back:]
                np.copyto(best[back:], scores[:-back], where=is_better)
                np.copyto(best_starts[back:], starts[:-back], where=is_better)
            best[self.first] = 0
            best_starts[self.first] = frame
            scores = best + shortfall[self.states]
            starts = best_starts
            gains = scores[self.last] + self.bonuses
            for phrase in np.flatnonzero(gains > 0).tolist():
                found.append((float(gains[phrase]), int(starts[self.last[phrase]]), frame + 1, phrase))
        return found


def _spelling(phrase: str, vocabulary: Vocabulary) -> list[int]:
    if (tokens := vocabulary.spelling(phrase)) is None:
        letters = "".join(token for token in vocabulary.tokens if len(token) == 1)[:100]
        raise InputError(f"The model cannot write the hot word '{phrase[:100]}'. Spell it with these: {letters}")
    return tokens
