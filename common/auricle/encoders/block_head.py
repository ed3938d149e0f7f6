"""A CTC head that can do all the learning: convolutional blocks over several layers of a frozen encoder."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from auricle.encoders.blocks import Masks
from auricle.export.pretrained import Pretrained
from auricle.nn.functional import convolve, dropout

_KERNEL = 9
_LEAST_VARIANCE = 0.01  # along an axis; a standardised channel has 1


class BlockHead(nn.Linear):
    """It reads the frames of the config's `ctc_head_layers`, side by side.

    With `ctc_head_components`, it first reduces them to so many principal components, and learns much sooner.

    Its last layer has the name of transformers' own head, and another shape. So transformers refuses such a model,
    where it would otherwise go on with a random head.
    """

    def __init__(self, config: Pretrained) -> None:
        width = config.ctc_head_width
        inputs = config.hidden_size * len(config.ctc_head_layers)
        super().__init__(width, config.vocab_size)
        self.config = config
        self.means = nn.Buffer(torch.zeros(inputs))
        self.gains = nn.Buffer(torch.ones(inputs))
        components = min(getattr(config, "ctc_head_components", 0), inputs)
        self.axes = nn.Buffer(torch.eye(components, inputs)) if components else None
        self.narrow = nn.Linear(components or inputs, width)
        self.blocks = nn.ModuleList(ConvBlock(width) for _ in range(config.ctc_head_blocks))
        self.norm = nn.LayerNorm(width)

    def standardise_by(self, frames: Tensor) -> None:
        """Give each channel zero mean and unit variance over these, [frames, inputs], and find their components."""
        means = frames.mean(0)
        gains = (frames.var(0, correction=0) + 1e-8).rsqrt()
        self.means.copy_(means)
        self.gains.copy_(gains)
        if self.axes is not None:
            self.axes.copy_(_principal_axes((frames - means) * gains, len(self.axes)))

    def forward(self, frames: Tensor, valid: Tensor | None = None, masks: Masks | None = None) -> Tensor:
        return self.logits(self.states(frames, valid, masks))

    def logits(self, states: Tensor) -> Tensor:
        """[clips, frames, tokens]."""
        return super().forward(states)

    def states(self, frames: Tensor, valid: Tensor | None = None, masks: Masks | None = None) -> Tensor:
        """[clips, frames, width]: what its last layer reads."""
        hidden = torch.addcmul(-self.means * self.gains, frames, self.gains)
        if self.axes is not None:
            hidden = F.linear(hidden, self.axes)
        if masks is not None:
            kept = (~masks.channels[:, None]).float()
            hidden = hidden * (kept / kept.mean(-1, keepdim=True).clamp(min=0.1))  # so that the sum keeps its size
        hidden = self.narrow(hidden)
        if masks is not None:
            hidden = hidden * ~masks.frames[..., None]
        rate = self.config.final_dropout if self.training else 0.0
        for block in self.blocks:
            hidden = block(hidden, valid, rate)
        return self.norm(hidden)


def _principal_axes(frames: Tensor, count: int) -> Tensor:
    """[count, inputs], for standardised frames. A component's variance becomes the root of what it was, with mean 1.

    They are then rotated at random, so that no channel's mask hides a whole component.
    """
    variances, axes = torch.linalg.eigh(frames.T @ frames / len(frames))
    variances = variances[-count:].clamp(min=_LEAST_VARIANCE)
    scales = variances**-0.25 / variances.sqrt().mean().sqrt()
    rotation, _ = torch.linalg.qr(torch.randn(count, count, generator=torch.Generator().manual_seed(0)))
    return rotation.to(axes) @ (axes[:, -count:] * scales).T


class ConvBlock(nn.Module):
    """A conformer's convolution module, centred, and a feed-forward layer. The encoder has done the attending."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.gate = nn.Linear(width, 2 * width)
        self.depthwise = nn.Conv1d(width, width, _KERNEL, groups=width)
        self.mix = nn.Linear(width, width)
        self.widen = nn.Linear(width, 2 * width)
        self.narrow = nn.Linear(2 * width, width)

    def forward(self, hidden: Tensor, valid: Tensor | None, rate: float) -> Tensor:
        gated = F.glu(self.gate(self.norms[0](hidden)))
        if valid is not None:
            gated = gated * valid[..., None]
        taps = self.depthwise.weight.flatten(1)[:, None]  # their gradient then has the strides that DDP expects
        heard = convolve(gated, taps, self.depthwise.bias, padding=_KERNEL // 2, groups=len(taps))
        hidden = dropout(self.mix(F.silu(self.norms[1](heard))), rate, hidden)
        return dropout(self.narrow(F.silu(self.widen(self.norms[2](hidden)))), rate, hidden)
