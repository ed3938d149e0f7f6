"""Scoring a recogniser's candidates with the decoder, from the frames that the recogniser has computed anyway."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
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
        answers = [self.tokens.encode_transcript(text) for text in texts]
        return [float(own.sum()) for own in self.model.log_probabilities(frames, self.question, answers)]
