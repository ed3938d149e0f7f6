"""Decoding with the decoder and CTC together (Watanabe et al., 2017).

Each token is also scored by how likely CTC finds it that the clip begins with the text so far. Text that was not said
cannot be placed in the audio, so a transcript neither loops nor stops early.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_IMPOSSIBLE = -1e4  # finite, so that sums over time can be taken apart again
_MOST_CANDIDATES = 128  # of the decoder's next tokens; a pre-trained one has tens of thousands


class _Paths(NamedTuple):
    """Log probabilities that the first t frames spell just this text, for t from 0 to all of them."""

    in_token: Tensor  # the last of those frames is the text's last token
    in_blank: Tensor
    begins: Tensor  # one number: that the clip's text begins so


class JointScores:
    """A logits processor for transformers' `generate`, for a batch that has `weights` for CTC, clip by clip."""

    def __init__(self, spelling: Sequence[Tensor], weights: Sequence[float], blank: int, end: int) -> None:
        """`spelling` has each clip's log probabilities, [frames, tokens]."""
        self.spelling = [each.cpu().clamp(min=_IMPOSSIBLE) for each in spelling]
        self.weights = weights
        self.blank = blank
        self.end = end
        self._earlier: dict[tuple[int, ...], _Paths] = {}  # by the clip's number and the text

    def __call__(self, texts: Tensor, logits: Tensor) -> Tensor:
        scores = logits.float().log_softmax(-1).cpu()
        beams = len(texts) // len(self.weights)
        paths = {}
        for row, text in enumerate(texts.tolist()):
            clip = row // beams
            if (weight := self.weights[clip]) and self.end not in text:
                own = paths[clip, *text] = self._paths_of(clip, text)
                tokens = scores[row].topk(min(_MOST_CANDIDATES, scores.shape[1])).indices
                mixed = (1 - weight) * scores[row, tokens] + weight * self._gains(clip, text, own, tokens)
                ending = (1 - weight) * scores[row, self.end] + weight * self._gain_of_ending(own)
                scores[row] = _IMPOSSIBLE
                scores[row, tokens] = mixed.float()
                scores[row, self.end] = ending
                scores[row, self.blank] = _IMPOSSIBLE
        self._earlier = paths
        return scores.to(logits.device)

    def _paths_of(self, clip: int, text: list[int]) -> _Paths:
        """CTC's recursion over the frames, as cumulative sums."""
        blanks = _running_sum(self.spelling[clip][:, self.blank])
        if not text:
            return _Paths(torch.full_like(blanks, -torch.inf), blanks, blanks.new_zeros(()))
        *before, token = text
        shorter = self._earlier[clip, *before]
        ready = shorter.in_blank if before[-1:] == [token] else torch.logaddexp(shorter.in_blank, shorter.in_token)
        sounds = self.spelling[clip][:, token]
        in_token = _staying(ready, _running_sum(sounds))
        return _Paths(in_token, _staying(in_token, blanks), (ready[:-1] + sounds).logsumexp(0))

    def _gains(self, clip: int, text: list[int], paths: _Paths, tokens: Tensor) -> Tensor:
        """CTC's log probability of each as the next token. A repeated one needs a blank before it."""
        either = torch.logaddexp(paths.in_blank, paths.in_token)
        is_repeat = tokens == (text[-1] if text else self.blank)
        ready = torch.where(is_repeat, paths.in_blank[:-1, None], either[:-1, None])
        return _finite((ready + self.spelling[clip][:, tokens]).logsumexp(0) - paths.begins)

    @staticmethod
    def _gain_of_ending(paths: _Paths) -> Tensor:
        return _finite(torch.logaddexp(paths.in_blank[-1], paths.in_token[-1]) - paths.begins)


def _running_sum(values: Tensor) -> Tensor:
    return F.pad(values.double().cumsum(0), (1, 0))


def _staying(entering: Tensor, running_sum: Tensor) -> Tensor:
    """For each frame, over all earlier ones: entering a state there, and emitting its token ever since."""
    return running_sum + F.pad((entering - running_sum)[:-1].logcumsumexp(0), (1, 0), value=-torch.inf)


def _finite(gains: Tensor) -> Tensor:
    return gains.nan_to_num(_IMPOSSIBLE).clamp(min=_IMPOSSIBLE)
