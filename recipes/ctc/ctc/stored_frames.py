"""With `head_blocks`, each clip goes through the encoder once, and the head learns from the stored frames."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

import auricle
from auricle.data import derive_seed
from auricle.encoders import Conformer, Masks
from auricle.inference import OutputStore, frames_in_windows
from auricle.training import digest

_CLIPS_FOR_STATISTICS = 200


class StoredFrames(OutputStore):
    """What the head reads, as the encoder gave it before any tuning. Runs with one `frames_folder` share them."""

    def __init__(self, encoder: auricle.SpeechEncoder, hparams: Any, precision: str) -> None:
        if not isinstance(encoder, Conformer):
            raise auricle.InputError("head_blocks needs a trained Wav2Vec2-BERT as init_from. For others, set it to 0.")
        self.window_seconds = min(hparams.max_duration or 30.0, 30.0)
        weights = {name: weight for name, weight in encoder.body.state_dict().items() if "masked_spec" not in name}
        method = [list(encoder.head_layers), precision, self.window_seconds, encoder.extractor.to_json_string()]
        identity = derive_seed(digest(weights).numpy().tobytes().hex(), ascii(method))
        root = Path(hparams.frames_folder or hparams.this_run.folder / "frames")
        super().__init__(root / f"{identity:016x}", encoder.width * len(encoder.head_layers))
        self.encoder = encoder

    def store_all(self, brain: auricle.StepBrain, datasets: list[auricle.Dataset]) -> None:
        """Every rank must call it. Each clip is encoded alone, so a stop on the way changes no result."""
        encoder = self.encoder
        ranks = brain.ranks
        clips = (clip for dataset in datasets for clip in dataset.manifest)
        missing = ranks.on_main(lambda: list(self.missing(clips).values()))
        frames = sum(max(0, encoder.count_frames(int(clip.duration * encoder.sample_rate))) for clip in missing)
        ranks.on_main(lambda: self.check_room(frames))

        def compute(clip: auricle.Clip) -> np.ndarray:
            brain.stop.check()
            wave = torch.from_numpy(clip.read(encoder.sample_rate)).to(ranks.device)
            with torch.no_grad(), brain.autocast():
                return frames_in_windows(encoder, wave, self.window_seconds).float().cpu().numpy()

        stopped = None
        if own := missing[ranks.rank :: ranks.count]:
            encoder.model.eval()
            try:
                with encoder.inferring(brain.precision):
                    self.fill(own, compute, threads=torch.get_num_threads() if ranks.device.type == "cpu" else 1)
            except auricle.Interrupted as stop:  # a rank that is done must hear of it too
                stopped = str(stop)
        if message := next(filter(None, ranks.gather(stopped)), None):
            raise auricle.Interrupted(message)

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
