"""Each clip goes through the teacher once, and every run with the same `frames_folder` learns from the stored rows."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import auricle
from auricle.inference import OutputStore

from .teacher import Teacher, TrainedTeacher

SAMPLE_RATE = 16000  # of every speech encoder


def rows_from(teacher: Teacher, clip: auricle.Clip, device: torch.device) -> np.ndarray:
    """[frames, row] for a whole clip."""
    return teacher(torch.from_numpy(clip.read(SAMPLE_RATE)).to(device)[None])[0].cpu().numpy()


class StoredRows(OutputStore):
    """The teacher's rows as it gave them, so that runs with other targets can share them."""

    def __init__(self, teacher: TrainedTeacher, root: Path, most_gb: float | None) -> None:
        super().__init__(root / f"{teacher.identity():016x}", teacher.width + teacher.tokens, most_gb)
        self.hop = teacher.hop
        self.rows_per_second = SAMPLE_RATE / teacher.hop

    def has_room_for(self, datasets: list[auricle.Dataset]) -> bool:
        all_rows = int(self.rows_per_second * sum(each.manifest.durations.sum() for each in datasets))
        if not self.has_room(max(0, all_rows - len(self))):  # known without a look at each of millions of files
            return False
        missing = self.missing(clip for dataset in datasets for clip in dataset.manifest)
        return self.has_room(int(self.rows_per_second * sum(clip.duration for clip in missing.values())))

    def store_all(self, brain: auricle.StepBrain, teacher: Teacher, datasets: list[auricle.Dataset]) -> None:
        """Every rank must call it. Each clip is heard alone, so a stop on the way changes no result."""

        def compute(clip: auricle.Clip) -> np.ndarray:
            brain.stop.check()
            return rows_from(teacher, clip, brain.ranks.device)

        clips = (clip for dataset in datasets for clip in dataset.manifest)
        self.fill_on_ranks(brain.ranks, clips, compute, self.rows_per_second, teacher.inferring)

    def rows_for(self, clip: auricle.Clip) -> np.ndarray:
        rows = self.read_clip(clip)
        if rows is None:
            clip.read(SAMPLE_RATE)  # which says what is wrong with it
            raise auricle.InputError(f"{clip.path} changed after its frames were stored. Run the same command again.")
        return rows

    def targets_for(self, clip: auricle.Clip, reduce: Callable[[torch.Tensor], torch.Tensor]) -> np.ndarray:
        """What `reduce` makes of its rows. That is smaller than the audio, so the loader's cache keeps it too."""

        def compute() -> np.ndarray:
            return reduce(torch.from_numpy(self.rows_for(clip))).numpy()

        if clip.cache is None:
            return compute()
        return clip.cache.fetch(clip.path, ("targets", clip.channel, clip.start, clip.stop), compute)
