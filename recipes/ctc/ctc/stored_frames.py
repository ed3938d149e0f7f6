"""With `head_blocks`, each clip goes through the encoder once, and the head learns from the stored frames."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

import auricle
from auricle.data import derive_seed
from auricle.encoders import Conformer, Masks
from auricle.inference import OutputStore, frames_in_windows
from auricle.nn import has_int8
from auricle.training import digest

_CLIPS_FOR_STATISTICS = 200


class StoredFrames(OutputStore):
    """What the head reads, as the encoder gave it before any tuning. Runs with one `frames_folder` share them."""

    def __init__(self, encoder: auricle.SpeechEncoder, hparams: Any, precision: str) -> None:
        if not isinstance(encoder, Conformer):
            raise auricle.InputError("head_blocks needs a trained Wav2Vec2-BERT as init_from. For others, set it to 0.")
        self.window_seconds = min(hparams.max_duration or 30.0, 30.0)
        self.precision = _precision(hparams, precision)
        weights = {name: weight for name, weight in encoder.body.state_dict().items() if "masked_spec" not in name}
        method = [list(encoder.head_layers), self.precision, self.window_seconds, encoder.extractor.to_json_string()]
        identity = derive_seed(digest(weights).numpy().tobytes().hex(), ascii(method))
        root = Path(hparams.frames_folder or hparams.this_run.folder / "frames")
        super().__init__(root / f"{identity:016x}", encoder.width * len(encoder.head_layers))
        self.encoder = encoder

    def store_all(self, brain: auricle.StepBrain, datasets: list[auricle.Dataset]) -> None:
        """Every rank must call it. Each clip is encoded alone, so a stop on the way changes no result."""
        encoder = self.encoder

        def compute(clip: auricle.Clip) -> np.ndarray:
            brain.stop.check()
            wave = torch.from_numpy(clip.read(encoder.sample_rate)).to(brain.ranks.device)
            with torch.no_grad(), nullcontext() if self.precision == "int8" else brain.autocast():
                return frames_in_windows(encoder, wave, self.window_seconds).float().cpu().numpy()

        encoder.model.eval()
        clips = (clip for dataset in datasets for clip in dataset.manifest)
        rate = encoder.sample_rate / encoder.hop
        self.fill_on_ranks(brain.ranks, clips, compute, rate, lambda: encoder.inferring(self.precision))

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


def _precision(hparams: Any, of_the_run: str) -> str:
    can_use_int8 = hparams.ranks.device.type == "cpu" and has_int8()
    if hparams.frames_precision == "int8" and not can_use_int8:
        raise auricle.InputError("frames_precision=int8 is for x86 CPUs. Use auto or same.")
    return "int8" if can_use_int8 and hparams.frames_precision != "same" else of_the_run
