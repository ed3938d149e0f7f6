"""The CTC loss, for true transcripts and for the teacher's alike."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor


def ctc_losses(
    log_probabilities: Tensor,
    frames: Sequence[int],
    targets: Tensor,
    lengths: Sequence[int],
    blank: int,
    zero_infinity: bool = False,
) -> Tensor:
    """Each clip's, from [clips, frames, tokens]. Counts stay on the host, so that the device is not waited for."""
    return F.ctc_loss(
        log_probabilities.transpose(0, 1),
        targets,
        frames,  # type: ignore[arg-type]
        lengths,  # type: ignore[arg-type]
        blank,
        reduction="none",
        zero_infinity=zero_infinity,
    )


def inconsistency(log_probabilities: Tensor, valid: Tensor) -> Tensor:
    """CR-CTC's term, for a batch whose halves are two views of the same clips. Each learns from the other's frames."""
    others = log_probabilities.detach().roll(len(log_probabilities) // 2, dims=0)
    divergences = F.kl_div(log_probabilities, others, reduction="none", log_target=True).sum(-1)
    return (divergences * valid).sum()
