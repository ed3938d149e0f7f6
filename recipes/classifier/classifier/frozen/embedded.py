"""Training examples for heads on a frozen model: stored embeddings in place of audio."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache, partial

import numpy as np

import auricle
from auricle.inference import advance_progress, file_progress

from .store import Span, Store

Rows = dict[tuple[object, ...], list[int] | auricle.AudioError]  # by a clip's stretch
_ENOUGH_FOR_A_MEAN = 5000  # clips
_KEPT_IN_MEMORY = 10_000  # embeddings


class EmbeddedClips:
    """`rows` must be set, from `embed`, before an example is read."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.rows: Rows = {}
        self._read = lru_cache(_KEPT_IN_MEMORY)(store.embedding)

    def embed(self, datasets: Iterable[auricle.Dataset]) -> Rows:
        by_path: dict[str, dict[tuple[object, ...], list[Span]]] = defaultdict(dict)
        for clip in (dataset.manifest[row] for dataset in datasets for row in range(len(dataset.manifest))):
            assert clip.stop is not None
            spans = self.store.spans(round(1000 * clip.start / clip.rate), round(1000 * clip.stop / clip.rate))
            by_path[clip.path][clip.stretch] = spans if clip.split == "train" else spans[:1]
        found: Rows = {}
        with file_progress(len(by_path)) as bar:
            for path, clips in by_path.items():
                wanted = [span for spans in clips.values() for span in spans]
                try:
                    rows = dict(zip(wanted, self.store.rows(path, wanted, partial(advance_progress, bar)), strict=True))
                    found |= {stretch: [rows[span] for span in spans] for stretch, spans in clips.items()}
                except auricle.AudioError as error:  # the loop reports it, as it does any clip that cannot be read
                    found |= dict.fromkeys(clips, error)
        auricle.log.info("%d windows were embedded. The others were stored already.", self.store.embedded)
        return found

    def __call__(self, clip: auricle.Clip, draw: auricle.Draw) -> np.ndarray:
        """In training, one of a longer clip's windows. Else its first."""
        if isinstance(rows := self.rows[clip.stretch], auricle.AudioError):
            raise rows
        return self._read(rows[draw.rng.integers(len(rows)) if draw.training else 0])

    def typical(self, dataset: auricle.Dataset) -> np.ndarray:
        """[clips, width] of a sample."""
        manifest = dataset.sample(_ENOUGH_FOR_A_MEAN).manifest
        found = [self.rows[manifest[row].stretch] for row in range(len(manifest))]
        vectors = [self.store.embedding(rows[len(rows) // 2]) for rows in found if isinstance(rows, list)]
        if not vectors:
            raise auricle.InputError(f"No training clip could be read ({found[0]}). Add --verify_audio=True.")
        return np.stack(vectors)
