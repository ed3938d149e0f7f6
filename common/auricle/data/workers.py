"""Loading ahead in other processes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils.data import DataLoader

from auricle import systems
from auricle.data.loader import Dataset, Loaded, Task
from auricle.data.parcel import Parcel
from auricle.errors import InputError
from auricle.processes import become_helper, helper_context

_WORTH_SPAWNING = 200  # batches


class WorkerDied(Exception):
    """A loader process was killed from outside, or crashed."""


def workers_for_pass(workers: int, batches: int) -> int:
    """Spawning them takes seconds, in which one process reads a short validation."""
    return workers if systems.CAN_FORK or batches >= _WORTH_SPAWNING else 0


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


def _delivered(batches: Any) -> Iterator[Loaded]:
    try:
        for loaded in batches:
            if isinstance(loaded, InputError):
                raise loaded
            yield loaded
    except (RuntimeError, OSError, EOFError):
        for worker in batches._workers:
            worker.join(0.1)  # its pipes close a moment before it is seen to have ended
            if worker.exitcode:
                raise WorkerDied(f"status {worker.exitcode}") from None
        raise


@contextmanager
def loading(dataset: Dataset, tasks: Iterable[Task], workers: int, pin: bool) -> Iterator[Iterator[Loaded]]:
    """The tasks' batches in order, prepared ahead by `workers` processes."""
    if workers == 0:
        loaded = (dataset[task] for task in tasks)
        yield (each.pin_memory() for each in loaded) if pin else loaded
        return
    loader: DataLoader = DataLoader(
        dataset if systems.CAN_FORK else Parcel(dataset),  # type: ignore[arg-type]
        batch_size=None,
        sampler=tasks,
        collate_fn=_shared,
        num_workers=workers,
        prefetch_factor=4,
        pin_memory=pin,
        worker_init_fn=become_helper,
        generator=torch.Generator(),  # or making the iterator would draw from the global one
        multiprocessing_context=helper_context(),
    )
    batches: Any = iter(loader)
    # torch's handler raises wherever a worker's death finds the program, even inside an optimizer step.
    with systems.no_child_signals():
        try:
            yield _delivered(batches)
        finally:
            batches._shutdown_workers()
            for worker in batches._workers:
                worker.kill()  # they ignore SIGTERM, and one may be stuck on a lost mount
