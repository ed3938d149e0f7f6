"""Versions, devices and precisions, and what `auto` makes of them."""

import platform
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata

import torch

from auricle import devices
from auricle.commands.doctor.check import Finding, Visit
from auricle.reporting.summaries import describe_size
from auricle.systems import describe_system, processor_name, usable_cores

_PACKAGES = ("auricle", "torch", "torchaudio", "transformers", "speechbrain", "numpy", "soundfile", "av")


def describe(visit: Visit) -> Iterator[Finding]:
    versions = _versions()
    yield Finding("versions", "passed", ", ".join(f"{name} {each}" for name, each in versions.items()), versions)

    cpu = torch.device("cpu")
    found = [f"{name_of(cpu)}, {usable_cores()} cores, {describe_size(devices.memory_of(cpu, 1))}"]
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        gpu = torch.device("cuda", index)
        found.append(f"{gpu} {name_of(gpu)}, {describe_size(devices.memory_of(gpu, 1))}")
    if torch.backends.mps.is_available():
        advice = "" if devices.has_mps_passed() else ", which auto takes once `auricle doctor --device=mps` has passed"
        found.append(f"mps, {describe_size(devices.memory_of(torch.device('mps'), 1))}{advice}")
    yield Finding("devices", "passed", "; ".join(found), {"devices": found})

    device = devices.choose_device(visit.device)
    precisions = precisions_of(device)
    chosen = devices.choose_precision("auto", device)
    threads = torch.get_num_threads()
    workers = devices.choose_workers("auto", device, 1)
    yield Finding(
        "auto",
        "passed",
        f"{device} has {', '.join(precisions)}; auto takes {chosen}; threads: {threads}, loader workers: {workers}",
        {"device": str(device), "precisions": precisions, "precision": chosen, "threads": threads, "workers": workers},
    )


def precisions_of(device: torch.device) -> list[str]:
    """Those that the hardware computes natively."""
    has = {"fp32": True, "bf16": devices.has_fast_bf16(device), "fp16": device.type == "cuda"}
    return [name for name, is_native in has.items() if is_native]


def name_of(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return "Apple GPU" if device.type == "mps" else processor_name()


def _versions() -> dict[str, str]:
    versions = {"system": describe_system(), "python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):  # a checkout need not be installed
            versions[name] = metadata.version(name)
    if torch.version.cuda:
        versions["torch's CUDA"] = torch.version.cuda
    return versions
