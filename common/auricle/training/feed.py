"""Handing this rank its micro-batches, in step with the other ranks."""

import itertools
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from auricle.data.loader import Dataset, Loaded, Task
from auricle.data.manifest_writing import with_rejections
from auricle.data.plan import Update, deal
from auricle.data.workers import WorkerDied, loading
from auricle.run.signals import interruption
from auricle.training.guards import ReadFailures
from auricle.training.method import Method

log = logging.getLogger(__name__)


class Feed:
    """The micro-batches of one split. Before each round the ranks agree on whether to stop."""

    def __init__(self, dataset: Dataset, brain: Method, seed: int) -> None:
        self.dataset = dataset
        self.seed = seed
        self.ranks = brain.ranks
        self.stop = brain.stop
        self.harness = brain.harness
        self.failures = ReadFailures(brain.harness.options.max_failed_share)
        self.seconds_waited = 0.0
        self._reported: set[str] = set()

    @contextmanager
    def prefetching(self, updates: Iterator[Update], workers: int) -> Iterator[Iterator[Update]]:
        """Start loading ahead. Each update that comes out must be passed to `rounds`, in order."""
        ahead, behind = itertools.tee(updates)
        tasks = (
            Task(update.micro_batches[index], (self.seed, update.step, index), update.trains)
            for update in ahead
            for index in deal(update.micro_batches, self.ranks.rank, self.ranks.count)
            if index is not None
        )
        with loading(self.dataset, tasks, workers, pin=self.ranks.device.type == "cuda") as self._batches:
            yield behind

    def rounds(self, update: Update) -> Iterator[tuple[int | None, Loaded, bool]]:
        """Per round: the micro-batch's index or None, its batch on the device, and whether it is the last."""
        indices = deal(update.micro_batches, self.ranks.rank, self.ranks.count)
        failed_paths = []
        for number, index in enumerate(indices, 1):
            started = time.perf_counter()
            loaded = Loaded(None) if index is None else self._next()
            self.seconds_waited += time.perf_counter() - started
            stopping, failing = self.ranks.any(bool(self.stop.reason), bool(loaded.failures), in_update=update.trains)
            if stopping:
                raise interruption(next(filter(None, self.ranks.gather(self.stop.reason)), "max_minutes"))
            if failing:
                failed_paths += self._report(loaded)
            if loaded.batch is not None:
                # An Apple GPU has no pinned memory, and would read the batch after it was freed.
                loaded.batch = loaded.batch.to(self.ranks.device, non_blocking=self.ranks.device.type == "cuda")
            yield index, loaded, number == len(indices)
        clips = sum(len(micro_batch.rows) for micro_batch in update.micro_batches)
        if update.trains or len(set(failed_paths)) > 1:  # one recording can be a whole validation split
            self.failures.observe(clips, failed_paths, whole_split=not update.trains)

    def _next(self) -> Loaded:
        try:
            return next(self._batches)
        except WorkerDied as how:  # all ranks must hear of it, so it becomes a request like a signal
            self.stop.request(f"the death of a loader process ({how}); if memory ran out, lower num_workers")
            return Loaded(None)

    def _report(self, loaded: Loaded) -> list[str]:
        clips = [clip for failures in self.ranks.gather(loaded.failures) for clip in failures]
        new = [clip for clip in clips if clip.id not in self._reported]
        self._reported.update(clip.id for clip in new)
        for clip in new:
            log.warning("%s cannot be read, and adds nothing (%s: %s).", clip.path, clip.reason, clip.detail)
        if new and self.ranks.is_main and self.harness.keeps_rejections:
            outputs = self.harness.outputs
            name = "manifests/rejected.csv"
            listed = (outputs.folder / name).read_bytes() if (outputs.folder / name).exists() else b""
            outputs.write_text(name, with_rejections(listed.decode(errors="replace"), new, self.dataset.manifest.root))
        return [clip.path for clip in clips]
