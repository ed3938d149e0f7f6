"""A frozen encoder's frames, kept on disk. A run gives the same weights whether the cache is empty or full."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import auricle
from auricle.data import file_of
from auricle.files import staged_file
from auricle.run import RunContext
from auricle.training import digest


class FrameCache:
    def __init__(self, folder: Path, encoder: Any) -> None:
        self.folder, self.encoder = folder, encoder
        self._identity = ascii((digest(encoder.state_dict()).numpy().tobytes(), encoder.config()))

    def key(self, clip: auricle.Clip, *placing: int) -> str | None:
        try:
            status = os.stat(file_of(clip.path))
        except OSError:
            return None  # reading it will say why
        audio = (os.path.realpath(clip.path), status.st_size, status.st_mtime_ns, clip.start, clip.stop, clip.channel)
        return hashlib.sha256(f"({self._identity}, {audio!a}, {placing!a})".encode()).hexdigest()

    def read(self, key: str) -> np.ndarray | None:
        try:
            return np.load(self._path(key))
        except (OSError, ValueError, EOFError):
            return None

    def frames(self, audio: Tensor, key: str | None) -> Tensor:
        """`audio` is frames that were read, or a wave. That is encoded alone in fp32, so no batch leaves a trace."""
        if audio.ndim == 1:
            with torch.no_grad(), torch.autocast(audio.device.type, enabled=False):
                audio = self.encoder([audio])[0].half()
            if key:
                with staged_file(self._path(key)) as file:
                    np.save(file, audio.cpu().numpy())
        return audio.float()

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key[2:]}.npy"


def make_cache(wanted: bool, folder: str | None, run: RunContext, model: Any) -> FrameCache | None:
    if wanted and not model.encoder_is_frozen:
        raise auricle.InputError("Only a frozen encoder can be cached. Set freeze_encoder=True or cache_encoder=False.")
    return FrameCache(Path(folder or run.folder / "cache"), model.encoder) if wanted else None
