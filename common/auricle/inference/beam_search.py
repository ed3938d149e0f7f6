"""CTC prefix beam search, in which any word can come out, whatever the language model.

It is plain Python, as no compiled decoder installs on every system. The shared page's `decoder.js` does the same.
"""

import math
from collections.abc import Hashable
from operator import itemgetter
from typing import Any

import numpy as np

from auricle.inference.language_model import LanguageModel
from auricle.inference.search import Search
from auricle.inference.text_scores import text_scores
from auricle.text.characters import SPACE_TOKEN, Vocabulary

IMPOSSIBLE = -100.0  # as a log probability; an infinite one would leave the search with no path at all
SURELY_BLANK = math.log(0.999)
TOKENS_PER_FRAME = 10
BEAM_WIDTH = 20.0  # how far a hypothesis may fall behind the best, as a log probability


class _Text:
    """A sequence of tokens. All alignments of it share this object, and so find each other."""

    __slots__ = ("gain", "longer", "state")

    def __init__(self, gain: float, state: Hashable) -> None:
        self.gain = gain  # from the language model, for its last token
        self.state = state
        self.longer: dict[int, _Text] = {}


# A score, a text, the last frame's token, and the earlier frames' as nested pairs. Named tuples take longer to make.
_Hypothesis = tuple[float, _Text, int, Any]
_SCORE = itemgetter(0)


class BeamSearch:
    """From [frames, tokens] log probabilities to the best token of each frame. Threads may share one."""

    def __init__(self, vocabulary: Vocabulary, search: Search, model: LanguageModel | None = None) -> None:
        settings: Any = search.completed()
        self.blank = vocabulary.blank
        self.beam_size = settings.beam_size
        self.blank_penalty = settings.blank_penalty if model else 0.0
        self.most_gain = [0.0] * len(vocabulary)
        if model:
            self.most_gain = [max(0.0, settings.word_bonus) * each.count(SPACE_TOKEN) for each in model.letters]
        self.scores = text_scores(model, settings.lm_weight, settings.word_bonus, settings.unknown_score)

    def __call__(self, log_probabilities: np.ndarray) -> np.ndarray:
        ((_, path),) = self.candidates(log_probabilities, 1)
        return path

    def candidates(self, log_probabilities: np.ndarray, count: int) -> list[tuple[float, np.ndarray]]:
        """The scores and paths of up to so many texts, the best first."""
        is_blank = log_probabilities[:, self.blank] > SURELY_BLANK
        heard = np.flatnonzero(~(is_blank & np.append(False, is_blank[:-1])))  # one frame stands for a silence
        emissions = np.fmax(log_probabilities[heard], IMPOSSIBLE)
        emissions[:, self.blank] -= self.blank_penalty
        tokens = np.argsort(-emissions, axis=1, kind="stable")[:, :TOKENS_PER_FRAME]
        sounds = np.take_along_axis(emissions, tokens, axis=1)

        beam: list[_Hypothesis] = [(0.0, _Text(0.0, self.scores.start()), self.blank, None)]
        for frame in zip(tokens.tolist(), sounds.tolist(), strict=True):
            beam = self._advance(beam, list(zip(*frame, strict=True)))

        found = []
        for score, _, token, earlier in self._sentences(beam)[:count]:
            path = np.full(len(log_probabilities), self.blank)
            for at in reversed(heard.tolist()):
                path[at] = token
                token, earlier = earlier
            found.append((score, path))
        return found

    def _advance(self, beam: list[_Hypothesis], choices: list[tuple[int, float]]) -> list[_Hypothesis]:
        """The beam after one more frame. It is sorted best first, as are the frame's `choices`."""
        grown: dict[tuple[_Text, int], _Hypothesis] = {}
        floor = -math.inf  # what scores less has no place in the next beam
        for token, sound in choices:
            at_best = sound + self.most_gain[token]
            if beam[0][0] + at_best < floor:
                continue
            is_written = token != self.blank
            for before, text, last, earlier in beam:
                if before + at_best < floor:
                    break
                score = before + sound
                if is_written and token != last:
                    text = text.longer.get(token) or self._extend(text, token)
                    score += text.gain
                if score >= floor:
                    hypothesis = (score, text, token, (last, earlier))
                    rival = grown.setdefault((text, token), hypothesis)
                    if rival is not hypothesis:
                        grown[text, token] = _merged(rival, hypothesis)
            best = sorted(grown.values(), key=_SCORE, reverse=True)[: self.beam_size]
            floor = max(best[0][0] - BEAM_WIDTH, best[-1][0] if len(best) == self.beam_size else floor)
        return [hypothesis for hypothesis in best if hypothesis[0] >= floor]

    def _extend(self, text: _Text, token: int) -> _Text:
        longer = text.longer[token] = _Text(*self.scores.add(text.state, token))
        return longer

    def _sentences(self, beam: list[_Hypothesis]) -> list[_Hypothesis]:
        """The best first. A text counts once, whether or not its last frame is blank."""
        ended: dict[_Text, _Hypothesis] = {}
        for score, text, token, trail in beam:
            hypothesis = (score + self.scores.finish(text.state), text, token, trail)
            ended[text] = _merged(ended[text], hypothesis) if text in ended else hypothesis
        return sorted(ended.values(), key=_SCORE, reverse=True)


def _merged(first: _Hypothesis, second: _Hypothesis) -> _Hypothesis:
    """Two alignments of one text: their probabilities add up, and the likelier gives the times."""
    score, text, token, trail = first if first[0] >= second[0] else second
    return score + math.log1p(math.exp(-abs(first[0] - second[0]))), text, token, trail
