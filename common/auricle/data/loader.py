"""Turning planned micro-batches into tensors. The number of workers changes nothing about the result."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from speechbrain.dataio.batch import PaddedBatch
from torch.utils.data import DataLoader

from auricle.data.batching import MicroBatch
from auricle.data.clip import SPLITS, Clip
from auricle.data.manifest import Manifest, data_root
from auricle.errors import AudioError, InputError
from auricle.processes import become_helper
from auricle.seeds import derive_rng, seed_globals


class Draw(NamedTuple):
    """What a recipe is told when it turns a clip into an example."""

    rng: np.random.Generator  # this example's own; in evaluation, the same every time
    seconds: float  # the length to crop to, where the batching crops
    training: bool


class Task(NamedTuple):
    micro_batch: MicroBatch
    key: tuple[int | str, ...]  # what its randomness is derived from
    training: bool


@dataclass
class Loaded:
    batch: Any  # None if no clip could be read
    ids: list[str] = field(default_factory=list)
    failures: list[Clip] = field(default_factory=list)

    def pin_memory(self) -> "Loaded":
        if self.batch is not None:
            self.batch = self.batch.pin_memory()
        return self


@dataclass
class Dataset:
    """A manifest, and the function that makes a dictionary of tensors from one of its clips."""

    manifest: Manifest
    example: Callable[[Clip, Draw], dict[str, Any]]
    collate: Callable[[list[dict[str, Any]]], Any] = PaddedBatch

    def __getitem__(self, task: Task) -> Loaded:
        examples, loaded = [], Loaded(None)
        for row in task.micro_batch.rows.tolist():
            clip = self.manifest[row]
            key = (*task.key, row) if task.training else ("evaluation", row)
            try:
                example = self._example(clip, key, task)
            except AudioError as error:
                loaded.failures.append(clip.rejected(error.reason, error.detail))
                continue
            examples.append({"id": clip.id, **{name: _aligned(value) for name, value in example.items()}})
            loaded.ids.append(clip.id)
        if examples:
            loaded.batch = self.collate(examples)
        return loaded

    def sample(self, count: int | None) -> "Dataset":
        """So many of its rows, or with None all: the same ones in every run."""
        rows = derive_rng("sample").permutation(len(self.manifest))[:count]
        return replace(self, manifest=self.manifest.select(np.sort(rows)))

    def _example(self, clip: Clip, key: tuple[int | str, ...], task: Task) -> dict[str, Any]:
        seed_globals("example", *key)
        return self.example(clip, Draw(derive_rng(*key), task.micro_batch.clip_seconds, task.training))


def _aligned(value: Any) -> Any:
    """A copy in torch's own memory. A lone clip is not stacked, and matrix products round by its address."""
    return torch.as_tensor(value).clone() if isinstance(value, np.ndarray | torch.Tensor) else value


def load_datasets(
    hparams: Mapping[str, Any],
    example: Callable[[Clip, Draw], dict[str, Any]],
    collate: Callable[[list[dict[str, Any]]], Any] = PaddedBatch,
) -> dict[str, Dataset]:
    """The run's splits that hold any clips, by name."""
    folder, root = Path(hparams["manifest_folder"]), data_root(hparams)
    manifests = {split: Manifest(folder / f"{split}.csv", root, hparams["channel"]) for split in SPLITS}
    return {split: Dataset(manifest, example, collate) for split, manifest in manifests.items() if len(manifest)}


def augment(wave: np.ndarray, augmenter: Callable[..., Any] | None) -> np.ndarray:
    """Pass one clip through a SpeechBrain `Augmenter`, on one thread as in a worker, so that both agree."""
    if augmenter is None:
        return wave
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        waves, _ = augmenter(torch.from_numpy(wave)[None], torch.ones(1))
    finally:
        torch.set_num_threads(threads)
    return waves[-1].numpy()


def _shared(loaded: Any) -> Loaded | InputError:
    """Move a batch to shared memory now. If the queue fails at that, it drops the batch, and the run hangs."""
    try:
        for value in getattr(loaded.batch, "__dict__", {}).values():
            for part in value if isinstance(value, tuple | list) else [value]:
                if isinstance(part, torch.Tensor):
                    part.share_memory_()
    except RuntimeError as error:
        return InputError(
            f"The loader ran out of shared memory ({error}). Lower num_workers, or enlarge /dev/shm "
            "(in Docker, with --shm-size=1g)."
        )
    return loaded


def _unless_error(loaded: Loaded | InputError) -> Loaded:
    if isinstance(loaded, InputError):
        raise loaded
    return loaded


@contextmanager
def loading(dataset: Dataset, tasks: Iterable[Task], workers: int, pin: bool) -> Iterator[Iterator[Loaded]]:
    """The tasks' batches in order, prepared ahead by `workers` processes."""
    if workers == 0:
        loaded = (dataset[task] for task in tasks)
        yield (each.pin_memory() for each in loaded) if pin else loaded
        return
    loader: DataLoader = DataLoader(
        dataset,  # type: ignore[arg-type]
        batch_size=None,
        sampler=tasks,
        collate_fn=_shared,
        num_workers=workers,
        prefetch_factor=4,
        pin_memory=pin,
        worker_init_fn=become_helper,
        generator=torch.Generator(),  # or making the iterator would draw from the global one
        multiprocessing_context=multiprocessing.get_context("fork"),
    )
    batches: Any = iter(loader)
    try:
        yield map(_unless_error, batches)
    finally:
        batches._shutdown_workers()
        for worker in batches._workers:
            worker.kill()  # they ignore SIGTERM, and one may be stuck on a lost mount
