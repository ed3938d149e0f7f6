"""Checks for several ranks: that they meet, how fast they add up gradients, and that they train as one."""

import os
import shutil
import socket
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from auricle.commands.doctor.cases import Overrides
from auricle.commands.doctor.check import Finding, Visit, verdict
from auricle.commands.doctor.short_runs import ShortRuns, Stop, StopHalfway, compare
from auricle.systems import IS_LINUX
from auricle.training.parallel.ranks import Ranks

TORCHRUN_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")
_PATIENCE_MINUTES = 1.5
_REDUCED_BYTES = {"cpu": 32 * 2**20, "cuda": 512 * 2**20}
_ROUNDS = 5
_ALONE = Finding("", "skipped", "There is one rank. Start several: torchrun --nproc_per_node=N -m auricle doctor")


def rank_and_count() -> tuple[int, int]:
    if "RANK" not in os.environ or "LOCAL_RANK" not in os.environ:
        return 0, 1
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def meet_and_reduce(visit: Visit) -> Iterator[Finding]:
    if rank_and_count()[1] == 1:
        yield _ALONE
        return
    try:
        ranks = _meet(visit)
        places = ranks.gather(f"{socket.gethostname()} {ranks.device}")
    except (RuntimeError, TimeoutError) as error:
        advice = "Between nodes, name a network that all share in GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME."
        yield Finding("meet", "failed", f"The ranks did not meet. {advice} {error}")
        return
    nodes = len({place.split()[0] for place in places})
    yield Finding("meet", "passed", f"{ranks.count} ranks on {nodes} node{'s' * (nodes > 1)}", {"ranks": places})
    yield _all_reduce(ranks)
    ranks.meet()
    ranks.close()


def train_together(visit: Visit) -> Iterator[Finding]:
    """Pre-training on all ranks, against the main rank alone on its CPU."""
    if rank_and_count()[1] == 1:
        yield _ALONE
        return
    yield from _against_one_rank(visit, [Stop], {})


def train_sharded(visit: Visit) -> Iterator[Finding]:
    """The same with FSDP2, through a stop and a sharded checkpoint. One rank alone still tries its kernels and NCCL."""
    if not IS_LINUX:
        yield Finding("", "skipped", "Training on several GPUs needs Linux.")
        return
    if "RANK" not in os.environ:
        os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1", MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
    yield from _against_one_rank(visit, [StopHalfway, None], {"parallel": "fsdp"})


def _against_one_rank(visit: Visit, stops: list[type[Stop] | None], options: Overrides) -> Iterator[Finding]:
    """A start for each of `stops`, in a folder that all ranks share."""
    ranks = _meet(visit)
    folder = ranks.on_main(lambda: Path(tempfile.mkdtemp(prefix="auricle-doctor-", dir=visit.shared)))
    try:
        if not all(ranks.gather(folder.is_dir())):
            yield Finding("", "skipped", f"Not every rank sees {visit.shared}. Put --output on a shared disk.")
            return
        together = Visit(visit.device, visit.num_threads, folder, visit.shared)
        runs = ranks.on_main(lambda: ShortRuns("wav2vec", together))
        # Each rank gets a micro-batch, and one of them two.
        runs.options["fixed_accumulation"] = ranks.count + 1
        runs.options["optimizer"] = "!name:torch.optim.AdamW"  # tiny.yaml's Muon cannot be sharded
        for stop in stops:
            ranks.close()
            curve = runs.comparable(
                folder / "run", stop, precision="fp32", timeout_minutes=_PATIENCE_MINUTES, **options
            )
        if ranks.is_main:
            _leave_torchrun(ranks)
            yield compare("wav2vec", curve, runs.reference(), "one rank on the CPU", "fp32")
    finally:
        if ranks.is_main:
            shutil.rmtree(folder, ignore_errors=True)


def leave_together(seconds: float, visit: Visit) -> Iterator[Finding]:
    """A node that left early could take torchrun's store with it, and so end the main rank's checks."""
    ranks = Ranks("cpu", seconds / 60, seconds / 60)
    ranks.meet()
    yield from ()


def _meet(visit: Visit) -> Ranks:
    return Ranks(visit.device, _PATIENCE_MINUTES, _PATIENCE_MINUTES)


def _leave_torchrun(ranks: Ranks) -> None:
    ranks.close()
    for name in TORCHRUN_VARIABLES:
        os.environ.pop(name, None)


def _all_reduce(ranks: Ranks) -> Finding:
    size = _REDUCED_BYTES[ranks.device.type]
    values = torch.full((size // 4,), ranks.rank + 1.0, device=ranks.device)
    is_right = bool((ranks.sum(values) == ranks.count * (ranks.count + 1) / 2).all())
    is_right = all(ranks.gather(is_right))
    values.zero_()
    seconds = statistics.median(_time_sum(ranks, values) for _ in range(_ROUNDS))
    # What each link carries in a ring, so that it compares between numbers of ranks and with nccl-tests.
    bus_rate = size / seconds * 2 * (ranks.count - 1) / ranks.count
    text = f"{size / 2**20:.0f} MiB in {1000 * seconds:.1f} ms, a bus bandwidth of {bus_rate / 1e9:.2f} GB/s"
    facts = {"bytes": size, "seconds": seconds, "bus_bytes_per_second": bus_rate}
    return Finding("all-reduce", verdict(is_right), text if is_right else f"The sum is wrong. {text}", facts)


def _time_sum(ranks: Ranks, values: torch.Tensor) -> float:
    ranks.meet()
    started = time.perf_counter()
    ranks.sum(values)[0].item()  # reading it waits for the device
    return time.perf_counter() - started
