"""Scoring a recogniser's candidates with the decoder, from the frames that the recogniser has computed anyway."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .network.model import AudioLLM
from .network.tokens import Tokens


@dataclass
class TranscriptJudge:
    model: AudioLLM
    tokens: Tokens
    question: list[int]
    most_frames: int  # that it has learnt from at once

    def hear(self, frames: Tensor, valid: Tensor | None) -> Tensor:
        assert self.model.listener is not None
        return self.model.listener.head.states(frames, valid)

    @torch.inference_mode()
    def scores(self, heard: np.ndarray, texts: Sequence[str]) -> list[float]:
        """It has no opinion on a stretch that is longer than those."""
        if len(heard) > self.most_frames:
            return [0.0] * len(texts)
        frames = torch.from_numpy(heard).to(self.model.projection.weight.device)
        answers = [self.tokens.encode(text) for text in texts]
        logits, targets = self.model([frames] * len(texts), [self.question] * len(texts), answers)
        losses = F.cross_entropy(logits, targets, reduction="none").cpu()
        return [-float(own.sum()) for own in losses.split([len(each) - 1 for each in answers])]
