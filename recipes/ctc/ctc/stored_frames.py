"""With `head_blocks`, each clip goes through the encoder once, and the head learns from the stored frames."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

import auricle
from auricle.encoders import Conformer, Masks
from auricle.inference import LayerStore

_CLIPS_FOR_STATISTICS = 200


class StoredFrames(LayerStore):
    """What the head reads, as the encoder gave it before any tuning. Runs with one `frames_folder` share them."""

    encoder: Conformer

    def __init__(self, encoder: auricle.SpeechEncoder, hparams: Any, precision: str) -> None:
        if not isinstance(encoder, Conformer):
            raise auricle.InputError("head_blocks needs a trained Wav2Vec2-BERT as init_from. For others, set it to 0.")
        precision = self.choose_precision(hparams.frames_precision, precision, hparams.ranks.device)
        root = Path(hparams.frames_folder or hparams.this_run.folder / "frames")
        super().__init__(encoder, encoder.head_layers, precision, root, min(hparams.max_duration or 30.0, 30.0))

    def frames_of(self, clip: auricle.Clip) -> np.ndarray:
        frames = self.read_clip(clip)
        if frames is None:
            clip.read(self.encoder.sample_rate)  # which says what is wrong with it
            raise auricle.InputError(f"{clip.path} changed after its frames were stored. Run the same command again.")
        return frames

    def logits(self, batch: Any, masks: Masks | None, through_top: bool) -> torch.Tensor:
        """The head's, for a batch of stored frames. Top layers that are being tuned must compute theirs again."""
        frames = self.encoder.from_lowest(batch.sig.data, batch.samples) if through_top else batch.sig.data
        return self.encoder.head(frames, batch.samples, masks).float()

    def standardise_head(self, train_set: auricle.Dataset) -> None:
        found = (self.read_clip(clip) for clip in train_set.sample(_CLIPS_FOR_STATISTICS).manifest)
        if sample := [frames[:: 1 + len(frames) // 200] for frames in found if frames is not None]:
            self.encoder.model.lm_head.standardise_by(torch.from_numpy(np.concatenate(sample)))
