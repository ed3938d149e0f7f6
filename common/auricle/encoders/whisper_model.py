"""Whisper's encoder without its decoder. transformers has no such class with a CTC head."""

import torch.nn.functional as F
from torch import Tensor, nn
from transformers import WhisperConfig, WhisperPreTrainedModel
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from auricle.export.pretrained import Pretrained
from auricle.nn.functional import convolve, dropout

_KERNEL = 5


class ConvolutionalHead(nn.Module):
    """Whisper's frames were never made to be spelt out one by one. A linear head is very slow to learn from them."""

    def __init__(self, config: WhisperConfig) -> None:
        super().__init__()
        width = config.ctc_head_width
        count = config.ctc_head_convolutions
        self.narrow = nn.Linear(config.d_model, width)
        self.spell = nn.Linear(width, config.vocab_size)
        self.convolutions: Pretrained = nn.ModuleList(nn.Conv1d(width, width, _KERNEL) for _ in range(count))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(count + 1))
        self.config = config

    def forward(self, frames: Tensor, valid: Tensor | None = None) -> Tensor:
        hidden = self.narrow(frames)
        rate = getattr(self.config, "final_dropout", 0.0) if self.training else 0.0
        for convolution, norm in zip(self.convolutions, self.norms, strict=False):
            heard = norm(hidden) if valid is None else norm(hidden) * valid[..., None]
            mixed = F.gelu(convolve(heard, convolution.weight, convolution.bias, padding=_KERNEL // 2))
            hidden = dropout(mixed, rate, hidden)
        return self.spell(self.norms[-1](hidden))


def ctc_head(config: WhisperConfig) -> nn.Module:
    if getattr(config, "ctc_head_convolutions", 0):
        return ConvolutionalHead(config)
    return nn.Linear(config.d_model, config.vocab_size)


class WhisperEncoderModel(WhisperPreTrainedModel):
    def __init__(self, config: WhisperConfig) -> None:
        super().__init__(config)
        self.encoder = WhisperEncoder(config)
        self.post_init()


class WhisperEncoderForCTC(WhisperEncoderModel):
    def __init__(self, config: WhisperConfig) -> None:
        super().__init__(config)
        self.lm_head = ctc_head(config)
        self.post_init()
