"""A frozen encoder's frames, on disk. A run gives the same weights whether any were stored already or not."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import auricle
from auricle.data import derive_seed
from auricle.inference import LayerStore, OutputStore, Span
from auricle.run import RunContext
from auricle.training import Ranks, digest

Place = tuple[int, Span]  # in the store


class StoredFrames:
    """They are stored as training meets them. Those of whole clips in a `LayerStore` are the ctc recipe's too."""

    def __init__(self, store: OutputStore, encoder: Any) -> None:
        self.store = store
        self.encoder = encoder

    @property
    def is_filled_ahead(self) -> bool:
        return isinstance(self.store, LayerStore)

    def fill(self, brain: auricle.StepBrain, datasets: list[auricle.Dataset]) -> None:
        """Every rank must call it. Longer clips are never heard whole."""
        if isinstance(self.store, LayerStore):
            clips = (clip for dataset in datasets for clip in dataset.manifest)
            shortest = self.encoder.speech.shortest / self.encoder.sample_rate
            whole = (clip for clip in clips if shortest < clip.duration <= brain.hparams.clip_seconds)
            self.store.store_all(brain.ranks, whole, brain.stop.check)

    def find(self, clip: auricle.Clip, before: int, samples: int, is_whole: bool) -> tuple[Place, np.ndarray | None]:
        """Where the frames of a clip that is so delayed and padded belong, and those frames if they are there."""
        variant = [""] if is_whole and self.is_filled_ahead else [clip.start, before, samples]
        key = self.store.key_of(clip.path, clip.channel, *variant)
        span = Span(clip.start, clip.stop or 0)
        rows = self.store.rows_of(key).get(span)
        return (key, span), None if rows is None else self.store.read(rows)

    def frames(self, audio: Tensor, place: Place) -> Tensor:
        """`audio` is frames that were read, or a wave. That is encoded alone in fp32, so no batch leaves a trace."""
        if audio.ndim == 2:
            return audio
        with torch.no_grad(), torch.autocast(audio.device.type, enabled=False):
            frames = self.encoder([audio])[0].cpu().numpy()
        if self.store.has_room(len(frames)):  # if not, they are computed each time
            self.store.append({place: frames})
        return torch.from_numpy(self.store.rounded(frames)).to(audio.device)


def make_cache(
    wanted: bool,
    folder: str | None,
    run: RunContext,
    model: Any,
    ranks: Ranks | None = None,
    precision: str = "fp32",
    frames_precision: str = "same",
) -> StoredFrames | None:
    if not wanted:
        return None
    if not model.encoder_is_frozen:
        raise auricle.InputError("Only a frozen encoder can be cached. Set freeze_encoder=True or cache_encoder=False.")
    root = Path(folder or run.folder / "cache")
    encoder = model.encoder
    if encoder.outputs and ranks:  # which a stored run's YAML may not give
        chosen = LayerStore.choose_precision(frames_precision, precision, ranks.device)
        return StoredFrames(LayerStore(encoder.speech, encoder.outputs, chosen, root), encoder)
    identity = derive_seed(ascii(digest(encoder.state_dict()).numpy().tobytes()), ascii(encoder.config()))
    return StoredFrames(OutputStore(root / f"{identity:016x}", encoder.width), encoder)
