"""Turning planned micro-batches into tensors. The number of workers changes nothing about the result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from speechbrain.dataio.batch import PaddedBatch

from auricle.data.batching import Batching, Epochs, MicroBatch, Shards
from auricle.data.clip import Clip, Rejection
from auricle.data.manifest import Manifest, data_root, splits_in
from auricle.data.plan import UnlabelledStream
from auricle.data.sources.cache import AudioCache
from auricle.errors import AudioError
from auricle.options import Options
from auricle.seeds import derive_rng, seed_globals


class Draw(NamedTuple):
    """What a recipe is told when it turns a clip into an example."""

    rng: np.random.Generator  # this example's own; in evaluation, the same every time
    seconds: float  # the length to crop to, where the batching crops
    training: bool


Example = dict[str, Any]
Batch = Any  # whatever a recipe's `collate` makes, with `to` and `pin_memory`
MakeExample = Callable[[Clip, Draw], Example]
Collate = Callable[[list[Example]], Batch]


class Task(NamedTuple):
    micro_batch: MicroBatch
    key: tuple[int | str, ...]  # what its randomness is derived from
    training: bool


@dataclass
class Loaded:
    batch: Batch  # None if no clip could be read
    ids: list[str] = field(default_factory=list)
    failures: list[Rejection] = field(default_factory=list)

    def pin_memory(self) -> "Loaded":
        if self.batch is not None:
            self.batch = self.batch.pin_memory()
        return self


class Unlabelled(NamedTuple):
    manifest: Manifest
    labelled_share: float  # of each update's audio
    first_step: int


@dataclass
class Dataset:
    """A manifest, and the function that makes a dictionary of tensors from one of its clips."""

    manifest: Manifest
    example: MakeExample
    collate: Collate = PaddedBatch
    cache: AudioCache | None = None  # the loop gives the training set one
    unlabelled: Unlabelled | None = None
    shards_at_once: int | None = None

    def __getitem__(self, task: Task) -> Loaded:
        examples = []
        loaded = Loaded(None)
        manifest = self.unlabelled.manifest if self.unlabelled and task.micro_batch.is_unlabelled else self.manifest
        for row in task.micro_batch.rows.tolist():
            clip = manifest[row]
            clip.cache = self.cache
            key = (*task.key, row) if task.training else ("evaluation", row)
            try:
                example = self._example(clip, key, task)
            except AudioError as error:
                loaded.failures.append(Rejection.of(clip, error.reason, error.detail))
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

    def joined_by(self, unlabelled: "Dataset", labelled_share: float, first_step: int) -> "Dataset":
        """A training set whose updates also get micro-batches of those clips. Its own `example` makes them."""
        return replace(self, unlabelled=Unlabelled(unlabelled.manifest, labelled_share, first_step))

    def epochs(self, batching: Batching, seed: int) -> Epochs:
        return Epochs(self.manifest.durations, batching, seed, self._shards(self.manifest))

    def _shards(self, manifest: Manifest) -> Shards | None:
        if self.shards_at_once and len(starts := manifest.shard_starts()):
            return Shards(starts, self.shards_at_once)
        return None

    def unlabelled_stream(self, epochs: Epochs) -> UnlabelledStream | None:
        if self.unlabelled is None:
            return None
        manifest, labelled_share, first_step = self.unlabelled
        return UnlabelledStream(epochs, manifest.durations, labelled_share, first_step, self._shards(manifest))

    def _example(self, clip: Clip, key: tuple[int | str, ...], task: Task) -> Example:
        seed_globals("example", *key)
        return self.example(clip, Draw(derive_rng(*key), task.micro_batch.clip_seconds, task.training))


def _aligned(value: object) -> object:
    """A copy in torch's own memory. A lone clip is not stacked, and matrix products round by its address."""
    return torch.as_tensor(value).clone() if isinstance(value, np.ndarray | torch.Tensor) else value


def load_datasets(
    hparams: Mapping[str, object],
    example: MakeExample,
    collate: Collate = PaddedBatch,
) -> dict[str, Dataset]:
    """The run's splits that hold any clips, by name."""
    options = Options(hparams)
    folder = Path(options.manifest_folder)
    root = data_root(hparams)
    manifests = {split: Manifest(folder / f"{split}.csv", root, options.channel) for split in splits_in(folder)}
    return {
        split: Dataset(manifest, example, collate, shards_at_once=options.shards_at_once)
        for split, manifest in manifests.items()
        if len(manifest)
    }
