"""Each clip goes through the teacher once, and every run with the same `frames_folder` learns from the stored rows."""

from collections.abc import Iterable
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
    def __init__(self, teacher: TrainedTeacher, root: Path, most_gb: float | None) -> None:
        super().__init__(root / f"{teacher.identity():016x}", teacher.width + teacher.tokens, most_gb)
        self.hop = teacher.hop

    def count_rows(self, clips: Iterable[auricle.Clip]) -> int:
        return sum(int(clip.duration * SAMPLE_RATE / self.hop) for clip in clips)

    def store_all(self, brain: auricle.StepBrain, teacher: Teacher, clips: Iterable[auricle.Clip]) -> None:
        """Every rank must call it. Each clip is heard alone, so a stop on the way changes no result."""
        ranks = brain.ranks
        missing = ranks.on_main(lambda: list(self.missing(clips).values()))
        ranks.on_main(lambda: self.check_room(self.count_rows(missing)))

        def compute(clip: auricle.Clip) -> np.ndarray:
            brain.stop.check()
            return rows_from(teacher, clip, ranks.device)

        stopped = None
        if own := missing[ranks.rank :: ranks.count]:
            try:
                with teacher.inferring():
                    self.fill(own, compute, threads=torch.get_num_threads() if ranks.device.type == "cpu" else 1)
            except auricle.Interrupted as stop:  # a rank that is done must hear of it too
                stopped = str(stop)
        if message := next(filter(None, ranks.gather(stopped)), None):
            raise auricle.Interrupted(message)

    def rows_for(self, clip: auricle.Clip) -> np.ndarray:
        rows = self.read_clip(clip)
        if rows is None:
            clip.read(SAMPLE_RATE)  # which says what is wrong with it
            raise auricle.InputError(f"{clip.path} changed after its frames were stored. Run the same command again.")
        return rows
