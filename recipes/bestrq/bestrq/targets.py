"""BEST-RQ's targets: each frame's spectra, projected at random, and matched to random codes. None is trained."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

BANDS = 80  # of `SpeechEncoder.spectra`


class RandomQuantiser(nn.Module):
    """With `cepstra`, each spectrum is first cut down to so many cosine coefficients, of equal variance.

    Otherwise loudness, which all bands share, decides most of a code, and the sound's shape decides little.
    """

    cosines: Tensor | None
    projections: Tensor
    codes: Tensor

    def __init__(self, stack: int, codebooks: int, codebook_size: int, code_width: int, cepstra: int | None) -> None:
        super().__init__()
        self.register_buffer("cosines", _cosine_transform(cepstra) if cepstra else None, persistent=False)
        self.register_buffer("projections", torch.randn(stack * (cepstra or BANDS), codebooks * code_width))
        self.register_buffer("codes", F.normalize(torch.randn(codebooks, code_width, codebook_size), dim=1))

    def features(self, spectra: Tensor) -> Tensor:
        """[clips, frames, width], from whole clips."""
        if self.cosines is None:
            return spectra
        cepstra = spectra.reshape(len(spectra), -1, BANDS) @ self.cosines
        scaled = cepstra * (cepstra.square().mean(1, keepdim=True) + 1e-6).rsqrt()  # their means are 0 already
        return scaled.reshape(*spectra.shape[:2], -1)

    def forward(self, features: Tensor) -> Tensor:
        """[codebooks, frames, codes]: the cosine of each of these frames with each code. The highest is its target."""
        projected = (features @ self.projections).unflatten(1, self.codes.shape[:2])
        return F.normalize(projected, dim=-1).transpose(0, 1) @ self.codes


def _cosine_transform(count: int) -> Tensor:
    return torch.cos(torch.pi / BANDS * torch.outer(torch.arange(BANDS) + 0.5, torch.arange(count)))
