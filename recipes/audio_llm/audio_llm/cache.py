"""A frozen encoder's frames, stored as training meets them. A run gives the same weights whether any were or not."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import auricle
from auricle.data import derive_seed
from auricle.inference import OutputStore, Span
from auricle.run import RunContext
from auricle.training import digest

Place = tuple[int, Span]  # in the store


class StoredFrames(OutputStore):
    def __init__(self, root: Path, encoder: Any) -> None:
        identity = derive_seed(ascii(digest(encoder.state_dict()).numpy().tobytes()), ascii(encoder.config()))
        super().__init__(root / f"{identity:016x}", encoder.width)
        self.encoder = encoder

    def find(self, clip: auricle.Clip, *placing: int) -> tuple[Place, np.ndarray | None]:
        """Where the frames of a clip that is so delayed and padded belong, and those frames if they are there."""
        key = self.key_of(clip.path, clip.channel, clip.start, *placing)
        span = Span(clip.start, clip.stop or 0)
        rows = self.rows_of(key).get(span)
        return (key, span), None if rows is None else self.read(rows)

    def frames(self, audio: Tensor, place: Place) -> Tensor:
        """`audio` is frames that were read, or a wave. That is encoded alone in fp32, so no batch leaves a trace."""
        if audio.ndim == 2:
            return audio
        with torch.no_grad(), torch.autocast(audio.device.type, enabled=False):
            frames = self.encoder([audio])[0].cpu().numpy()
        if self.has_room(len(frames)):  # if not, they are computed each time
            self.append({place: frames})
        return torch.from_numpy(self.rounded(frames)).to(audio.device)


def make_cache(wanted: bool, folder: str | None, run: RunContext, model: Any) -> StoredFrames | None:
    if wanted and not model.encoder_is_frozen:
        raise auricle.InputError("Only a frozen encoder can be cached. Set freeze_encoder=True or cache_encoder=False.")
    return StoredFrames(Path(folder or run.folder / "cache"), model.encoder) if wanted else None
