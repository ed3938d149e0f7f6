"""The export's mel spectrogram. Runtimes have no fast FFT, so it is two rounds of small matrix products.

One large product would cost ten times the operations, and more than all of a small CNN.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .frontend import MelSpectrogram


class FactoredMel(nn.Module):
    """Computes what `mel` does, on windows of `samples`, by one step of Cooley and Tukey's method.

    A frame is laid out as rows by columns. The first round transforms down the columns, and the second along the rows.
    """

    window: Tensor
    down: Tensor
    along: Tensor
    filters: Tensor

    def __init__(self, mel: MelSpectrogram, samples: int) -> None:
        super().__init__()
        size = mel.fft_size
        length = len(mel.window)
        self.hop = mel.hop
        self.power = mel.power
        self.frames = mel.count_frames(samples)
        self.columns = 1 << (size.bit_length() - 1) // 2
        self.rows = -(-length // self.columns)  # the FFT's own padding is zeros, and needs no rows
        self.length = self.rows * self.columns
        self.hops_per_frame = -(-self.length // self.hop)
        before = max(0, (self.frames - 1) * self.hop + length - samples) // 2
        self.margins = before, (self.frames + self.hops_per_frame - 1) * self.hop - samples - before

        # Bin `low + period * high` of the spectrum. As the audio is real, half of the `low` ones are enough.
        period = size // self.columns
        low = torch.arange(period // 2 + 1)
        high = torch.arange(self.columns)
        bins = low[:, None] + period * high
        real, imaginary = _turns(torch.outer(low, torch.arange(self.rows)), period)
        down = torch.stack([real, imaginary], dim=1).flatten(0, 1)
        real, imaginary = _turns(bins[:, :, None] * torch.arange(self.columns), size)
        along = torch.cat([torch.cat([real, -imaginary], dim=2), torch.cat([imaginary, real], dim=2)], dim=1)

        # A bin above the middle stands for its mirror image, unless that is computed too.
        is_repeat = (bins > size // 2) & (2 * low[:, None] % period == 0)
        filters = mel.filters.cpu()[torch.minimum(bins, size - bins)] * ~is_repeat[:, :, None]
        window = F.pad(mel.window.cpu(), (0, self.length - length))[:, None]
        parts = {"window": window, "down": down, "along": along, "filters": filters.flatten(0, 1).T}
        for name, values in parts.items():
            self.register_buffer(name, values.float().contiguous(), persistent=False)

    def forward(self, waves: Tensor) -> Tensor:
        """All clips' frames lie along the last axis, so that nothing is transposed between the rounds."""
        hops = F.pad(waves, self.margins).reshape(-1, self.frames + self.hops_per_frame - 1, self.hop).permute(2, 0, 1)
        pieces = [
            hops[: self.length - later * self.hop, :, later : later + self.frames]
            for later in range(self.hops_per_frame)
        ]
        frames = torch.cat(pieces).flatten(1) * self.window
        halfway = self.down @ frames.reshape(self.rows, -1)
        spectra = self.along @ halfway.reshape(len(self.along), 2 * self.columns, -1)
        squares = spectra * spectra
        powers = (squares[:, : self.columns] + squares[:, self.columns :]).flatten(0, 1)
        energy = self.filters @ (powers if self.power == 2 else powers.sqrt())
        return energy.T.reshape(-1, self.frames, len(self.filters))


def _turns(steps: Tensor, period: int) -> tuple[Tensor, Tensor]:
    """The real and imaginary parts of exp(-2 pi i steps / period)."""
    angles = (steps % period).double() * 2 * torch.pi / period
    return angles.cos(), -angles.sin()
