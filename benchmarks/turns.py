"""Timing contenders in one process. They take turns, so they share an allocator, and the machine's drift."""

import argparse
import statistics
import time
from collections.abc import Callable, Mapping

import torch

from auricle import devices
from auricle.commands.doctor.machine import name_of
from auricle.inference import add_shared_options

Work = Callable[[], object]


def add_options(parser: argparse.ArgumentParser, rounds: int) -> None:
    parser.add_argument("--rounds", type=int, default=rounds, help="timed turns of each contender")
    add_shared_options(parser, "device", "num_threads")


def set_up(options: argparse.Namespace) -> torch.device:
    devices.set_threads(options.num_threads or "auto", 1)
    device = devices.choose_device(options.device)
    print(name_of(device) + (f", {torch.get_num_threads()} threads\n" if device.type == "cpu" else "\n"))
    return device


def take_turns(contenders: Mapping[str, Work], rounds: int, device: torch.device) -> dict[str, float]:
    """The median seconds of each. A first turn does not count."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + rounds):
        for name, work in contenders.items():
            started = time.perf_counter()
            work()
            if device.type == "cuda":
                torch.cuda.synchronize(device)
            seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(turns[1:]) for name, turns in seconds.items()}
