"""Starting under torchrun, and the few things that ranks tell each other besides gradients."""

import copy
import os
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist
from speechbrain.utils.distributed import MainProcessContext
from torch.distributed.device_mesh import DeviceMesh

from auricle.devices import choose_device
from auricle.errors import InputError, RunEnded
from auricle.systems import stop_with_parent

T = TypeVar("T")


class Ranks:
    """The processes of a job. In a single process every method does the obvious thing, at no cost.

    Gradients go through NCCL or gloo, by device. Everything else goes through gloo, so that agreeing on
    something never waits for a GPU. Inside an update they wait `hang_minutes` for each other. Elsewhere one
    of them may be scanning, saving or scoring, and they wait `timeout_minutes`.
    """

    def __init__(self, device: str = "auto", timeout_minutes: float = 180.0, hang_minutes: float = 15.0) -> None:
        launched = "RANK" in os.environ and "LOCAL_RANK" in os.environ
        self.are_launched = launched
        self._timeout = timeout = timedelta(minutes=timeout_minutes)
        self._short_timeout = short = min(timeout, timedelta(minutes=hang_minutes))
        self.rank = int(os.environ["RANK"]) if launched else 0
        self.count = int(os.environ["WORLD_SIZE"]) if launched else 1
        self.count_on_node = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if launched else 1
        self.device = choose_device(device, int(os.environ["LOCAL_RANK"]) if self.count > 1 else None)
        self.control_group: dist.ProcessGroup | None = None
        self._prompt: dist.ProcessGroup | None = None
        if launched and not dist.is_initialized():
            if self.device.type != "cpu" and not dist.is_nccl_available():
                raise InputError("Training on several GPUs needs NCCL, which only Linux has. Start without torchrun.")
            # A killed torchrun would leave its workers training, and holding the run folder.
            stop_with_parent()
            store, _, _ = next(dist.rendezvous("env://", timeout=timeout))
            backend = "nccl" if self.device.type == "cuda" else "gloo"
            dist.init_process_group(
                backend,
                store=_fresh_keys(store, self.rank, self.count, timeout),
                rank=self.rank,
                world_size=self.count,
                timeout=short,
            )
            self.control_group = cast(dist.ProcessGroup, dist.new_group(backend="gloo", timeout=timeout))
            self._prompt = cast(dist.ProcessGroup, dist.new_group(backend="gloo", timeout=short))

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def any(self, *flags: bool, in_update: bool = False) -> list[bool]:
        """For each flag, whether any rank has it set."""
        if self.count == 1:
            return list(flags)
        votes = torch.tensor(flags, dtype=torch.int32)
        dist.all_reduce(votes, group=self._prompt if in_update else self.control_group)
        return (votes > 0).tolist()

    def meet(self) -> None:
        """Wait patiently for all. It comes before an update wherever one rank may have been busy for long."""
        self.any(False)

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        if self.count == 1:
            return [value]
        values = [value] * self.count
        dist.all_gather_object(values, value, group=self.control_group)
        return values

    def sum(self, tensor: torch.Tensor) -> torch.Tensor:
        """Sum a tensor on the device over the ranks, in place."""
        if self.count > 1:
            dist.all_reduce(tensor)
        return tensor

    def on_main(self, work: Callable[[], T]) -> T:
        """Run `work` on the main rank while the others wait. All get its result, or why it could not go on."""
        if self.count == 1:
            return work()
        outcome: list[Any] = [None, None]
        if self.is_main:
            try:
                with MainProcessContext():  # or SpeechBrain's checkpoint hooks would wait for the other ranks
                    outcome[0] = work()
            except (RunEnded, OSError) as error:
                outcome[1] = error
        dist.broadcast_object_list(outcome, group=self.control_group)
        if outcome[1] is not None:
            raise outcome[1]
        return outcome[0]

    def for_another_thread(self) -> "Ranks":
        """The same ranks, with a line of their own for `any` and `gather`."""
        other = copy.copy(self)
        other.control_group = cast(dist.ProcessGroup, dist.new_group(backend="gloo", timeout=self._timeout))
        return other

    def mesh(self) -> DeviceMesh:
        """Nodes by ranks on a node, or with one node just its ranks."""
        if len(sizes := set(self.gather(self.count_on_node))) > 1:
            raise InputError(f"parallel=fsdp needs equally many ranks on each node, and they have {sorted(sizes)}.")
        if self.count == self.count_on_node:
            return DeviceMesh(self.device.type, list(range(self.count)))
        grid = torch.arange(self.count).view(-1, self.count_on_node)
        groups: Any = [
            dist.new_subgroups_by_enumeration(each.tolist(), self._short_timeout)[0] for each in (grid.T, grid)
        ]
        return DeviceMesh.from_group(groups, self.device.type, grid, mesh_dim_names=("nodes", "on_node"))

    def close(self) -> None:
        if dist.is_initialized():
            dist.destroy_process_group()


def _fresh_keys(store: dist.Store, rank: int, count: int, timeout: timedelta) -> dist.Store:
    """torchrun's store outlives a restart, and still holds the addresses of the workers that died.

    Restart counts differ between nodes, so the ranks agree on a new prefix: each asks with a number that
    nobody has used, and the main rank answers until all have confirmed.
    """
    if rank > 0:
        ticket = store.add("auricle/tickets", 1)
        store.set(f"auricle/asks/{rank}", str(ticket))
        prefix = store.get(f"auricle/answers/{ticket}").decode()
        store.add(f"{prefix}/confirmed", 1)
        return dist.PrefixStore(prefix, store)
    prefix = f"auricle/start{store.add('auricle/tickets', 1)}"
    deadline = time.monotonic() + timeout.total_seconds()
    while store.add(f"{prefix}/confirmed", 0) < count - 1:
        if time.monotonic() > deadline:
            raise TimeoutError("Not every rank started within timeout_minutes.")
        for asked in store.multi_get([f"auricle/asks/{other}" for other in range(1, count)]):
            store.set(f"auricle/answers/{asked.decode()}", prefix)
        time.sleep(0.05)
    return dist.PrefixStore(prefix, store)


def is_hang(error: BaseException) -> bool:
    """Whether gloo gave up waiting for another rank. NCCL ends the process itself."""
    return isinstance(error, RuntimeError) and "Timed out waiting" in str(error)
