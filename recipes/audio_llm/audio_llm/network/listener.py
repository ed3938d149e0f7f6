"""Trained blocks between the encoder and the decoder. A CTC loss on them ties each token to its moment."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from auricle.encoders import BlockHead, Masks
from auricle.nn import to_device

from .encoders import pad_frames

_MASKED_SPAN = 4  # frames
_BLANK_BIAS = 3.0  # most frames are blanks, and a bias is slow to learn that


class Heard(NamedTuple):
    frames: list[Tensor]  # for the decoder
    spelling: Tensor | None = None  # a listener's log probabilities, [clips, frames, tokens]


class Listener(nn.Module):
    """It spells in the decoder's tokens. The start token, which no answer contains, is its blank."""

    def __init__(self, inputs: int, tokens: int, blank: int, blocks: int, width: int, components: int) -> None:
        super().__init__()
        self.sizes = {"blocks": blocks, "width": width, "components": components}
        self.blank = blank
        self.width = width
        self.frame_mask_share = self.channel_mask_share = 0.0
        entries = {f"ctc_head_{name}": value for name, value in self.sizes.items()}
        config = SimpleNamespace(hidden_size=inputs, vocab_size=tokens, ctc_head_layers=[0], final_dropout=0.1)
        self.head = BlockHead(SimpleNamespace(**vars(config), **entries))
        self.head.bias.data[blank] += _BLANK_BIAS

    def forward(self, frames: list[Tensor]) -> Heard:
        padded, real = pad_frames(frames)
        states = self.head.states(padded, real, self._draw_masks(real) if self.training else None)
        own = [row[: len(clip)] for row, clip in zip(states, frames, strict=True)]
        return Heard(own, self.head.logits(states).float().log_softmax(-1))

    def loss(self, heard: Heard, transcripts: Sequence[Sequence[int] | None]) -> Tensor:
        """Summed over the clips that have a transcript, which is without its start and end."""
        assert heard.spelling is not None
        device = heard.spelling.device
        texts = [torch.tensor(each or [self.blank]) for each in transcripts]
        losses = F.ctc_loss(
            heard.spelling.transpose(0, 1),
            to_device(pad_sequence(texts, batch_first=True), device),
            [len(clip) for clip in heard.frames],  # type: ignore[arg-type]
            [len(each or ()) for each in transcripts],  # type: ignore[arg-type]
            self.blank,
            reduction="none",
            zero_infinity=True,
        )
        return (losses * to_device(torch.tensor([bool(each) for each in transcripts]), device)).sum()

    def _draw_masks(self, real: Tensor) -> Masks:
        clips, frames = real.shape
        spans = torch.rand(clips, frames // _MASKED_SPAN + 1, device=real.device) < self.frame_mask_share
        channels = torch.rand(clips, self.head.narrow.in_features, device=real.device) < self.channel_mask_share
        return Masks(spans.repeat_interleave(_MASKED_SPAN, dim=1)[:, :frames], channels)
