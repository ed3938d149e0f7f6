"""Timing a pre-training step in Auricle and its peers.

Each contender has a process of its own and takes turns with Auricle's, so that each ratio compares steps that ran
moments apart.
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection
from typing import Protocol, TypedDict

import torch

from auricle import devices
from auricle.commands.doctor.isolation import Child
from auricle.commands.doctor.machine import name_of
from auricle.commands.doctor.speed import matrix_rate
from auricle.errors import InputError, RunEnded
from auricle.systems import peak_resident_bytes
from benchmarks.training_step.steps import Step, make_step
from benchmarks.training_step.workload import Workload


@dataclass(frozen=True)
class Machine:
    device: str
    precision: str
    torch: str
    matmul_flops: float


@dataclass
class Timings:
    seconds: list[float] = field(default_factory=list)  # per step, in each turn
    ratios: list[float] = field(default_factory=list)  # to Auricle's next turn
    peak_bytes: int = 0


class Summary(TypedDict):
    seconds: dict[str, float]
    time_against_auricle: dict[str, float]
    audio_seconds_per_second: float
    peak_memory_gb: float | None
    matmul_share: float


class Contender(Protocol):
    peak_bytes: int

    def turn(self, steps: int) -> float:
        """Seconds per step."""

    def close(self) -> None: ...


class StepProcess:
    """`name` is auricle, transformers or speechbrain. "+allocator" after it gives a peer Auricle's glibc settings."""

    def __init__(self, work: Workload, name: str) -> None:
        self.name = name
        self.peak_bytes = 0
        self.child = Child(partial(_explaining, partial(_serve_turns, work, name)))

    def turn(self, steps: int) -> float:
        self.child.connection.send(steps)
        seconds, self.peak_bytes = _answer(self.child, self.name)
        return seconds

    def close(self) -> None:
        self.child.close()


def measure_machine(work: Workload) -> Machine:
    with closing(Child(partial(_explaining, partial(_serve_machine, work)))) as child:
        return Machine(*_answer(child, "The matrix product"))


def take_turns(
    work: Workload, peers: Iterable[str], start: Callable[[Workload, str], Contender] = StepProcess
) -> dict[str, Timings]:
    ours = Timings(ratios=[1.0])
    timings = {"auricle": ours}
    with closing(StepProcess(work, "auricle")) as auricle:
        auricle.turn(work.warmup)
        for name in peers:
            timings[name] = theirs = Timings()
            with closing(start(work, name)) as peer:
                peer.turn(work.warmup)
                for _ in range(work.rounds):
                    theirs.seconds.append(peer.turn(work.steps))
                    ours.seconds.append(auricle.turn(work.steps))
                    theirs.ratios.append(theirs.seconds[-1] / ours.seconds[-1])
            theirs.peak_bytes = peer.peak_bytes
            ours.peak_bytes = auricle.peak_bytes
    return timings


def summarise(work: Workload, machine: Machine, timings: Timings) -> Summary:
    median = statistics.median(timings.seconds)
    return Summary(
        seconds=_spread(timings.seconds),
        time_against_auricle=_spread(timings.ratios),
        audio_seconds_per_second=work.clips * work.seconds / median,
        peak_memory_gb=timings.peak_bytes / 1e9 or None,
        matmul_share=work.flops_per_step() / median / machine.matmul_flops,
    )


def profile(work: Workload, contender: str) -> str:
    """Where its step spends its time. It runs in this process."""
    step, device = _step_of(work, contender)
    _timed(step, work.warmup, device)
    with torch.profiler.profile() as profiler:
        _timed(step, work.steps, device)
    return profiler.key_averages().table(sort_by=f"self_{device.type}_time_total", row_limit=25)


def _spread(values: list[float]) -> dict[str, float]:
    return {"median": statistics.median(values), "min": min(values), "max": max(values)}


def _answer(child: Child, name: str) -> tuple:
    try:
        answer = child.connection.recv()
    except (EOFError, ConnectionError):
        raise RunEnded(f"{name} failed: {child.cause_of_death()}. Try fewer or shorter clips.") from None
    if isinstance(answer, InputError):
        raise answer
    return answer


def _explaining(serve: Callable[[Connection], None], connection: Connection) -> None:
    try:
        serve(connection)
    except InputError as error:
        connection.send(error)


def _serve_machine(work: Workload, connection: Connection) -> None:
    device = _set_up(work, with_allocator=True)
    precision = devices.choose_precision(work.precision, device)
    where = name_of(device) + ("" if device.type == "cuda" else f", {torch.get_num_threads()} threads")
    connection.send((where, precision, str(torch.__version__), matrix_rate(device, precision)))


def _serve_turns(work: Workload, contender: str, connection: Connection) -> None:
    step, device = _step_of(work, contender)
    while True:
        seconds = _timed(step, connection.recv(), device)
        peak = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else peak_resident_bytes()
        connection.send((seconds, peak))


def _step_of(work: Workload, contender: str) -> tuple[Step, torch.device]:
    name, _, allocator = contender.partition("+")
    device = _set_up(work, with_allocator=bool(allocator) or name == "auricle")
    with tempfile.TemporaryDirectory() as folder:
        step = make_step(name, work, folder, device)
    torch.backends.cuda.enable_cudnn_sdp(name != "auricle")  # the peers keep torch's choice, which suits one shape
    return step, device


def _set_up(work: Workload, with_allocator: bool) -> torch.device:
    if work.num_threads:
        torch.set_num_threads(work.num_threads)
    if not with_allocator and (work.device == "cpu" or not torch.cuda.is_available()):
        return torch.device("cpu")  # choosing it would set the allocator
    return devices.choose_device(work.device)


def _timed(step: Step, count: int, device: torch.device) -> float:
    started = time.perf_counter()
    for _ in range(count):
        step()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return (time.perf_counter() - started) / count
