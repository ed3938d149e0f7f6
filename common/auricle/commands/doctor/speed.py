"""How fast this machine is: its matrix products, a small model's step, and the whole Base run."""

import time
from collections.abc import Iterator
from typing import cast

import torch

from auricle import api, devices
from auricle.commands.doctor import samples
from auricle.commands.doctor.check import Finding, Visit
from auricle.config.command_line import load_settings
from auricle.files.atomic import read_json
from auricle.reporting.summaries import describe_size
from auricle.shipped import find_recipe
from auricle.training.sizing import WORTHWHILE_SECONDS

_CLIP_SECONDS = 15.6  # what pretrain.yaml crops to


def matrix_rate(device: torch.device, precision: str, rounds: int = 8) -> float:
    """Operations a second in the best of some large products."""
    size = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(size, size, device=device).to(devices.DTYPES[precision])
    seconds = []
    for _ in range(rounds):
        started = time.perf_counter()
        (matrix @ matrix)[0, 0].item()  # reading a value waits for the device
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)


def step_speed(visit: Visit) -> Iterator[Finding]:
    device = devices.choose_device(visit.device)
    precision = devices.choose_precision("auto", device)
    devices.set_threads(visit.num_threads or "auto", 1)
    rate = matrix_rate(device, precision)
    yield Finding("matrix rate", "passed", f"{rate / 1e9:,.0f} GFLOP/s in {precision}", {"matmul_flops": rate})

    facts = _forecast("hparams/tiny.yaml", visit, clips=4)
    speed = _audio_seconds_per_second(facts)
    text = f"wav2vec's tiny.yaml takes {facts['seconds_per_update']:.3f} s a step, for {speed:,.0f} s of audio a second"
    yield Finding("auricle", "passed", text, {"audio_seconds_per_second": speed})


def base_run(visit: Visit) -> Iterator[Finding]:
    """By `--mode=check` on pretrain.yaml. On a CPU each size takes long to try, so an update is cut to one clip."""
    on_gpu = devices.choose_device(visit.device).type == "cuda"
    one_clip = {} if on_gpu else {"update_seconds": _CLIP_SECONDS, "check_micro_batches": 1}
    facts = _forecast("hparams/pretrain.yaml", visit, 160 if on_gpu else 2, micro_batch_seconds="auto", **one_clip)
    size = facts["micro_batch_seconds"]
    peak = facts["peak_memory_bytes"]
    is_capped = not on_gpu or size >= WORTHWHILE_SECONDS["cuda"]
    text = f"{size:g} s of audio fit, in {describe_size(peak)}" + ". No more was tried" * is_capped
    yield Finding("micro-batch", "passed", text, {"micro_batch_seconds": size, "peak_memory_bytes": peak})

    full = load_settings("hparams/pretrain.yaml", find_recipe("wav2vec"), [])
    rate = _audio_seconds_per_second(facts)
    steps = full.plain.max_steps
    update_seconds = cast(float, full["update_seconds"])
    hours = steps * update_seconds / rate / 3600
    text = f"{steps:,} updates take {hours:,.0f} hours on one such device, at {rate:,.1f} s of audio a second"
    yield Finding("hours", "passed", text, {"hours": hours, "audio_seconds_per_second": rate})


def _forecast(yaml: str, visit: Visit, clips: int, **options: object) -> dict:
    """What `--mode=check` says of a wav2vec run on so many clips of noise."""
    options |= {"data_folder": samples.noise_clips(visit.scratch / "audio", clips, _CLIP_SECONDS)}
    options |= {"output_folder": visit.scratch / "run", "valid_share": 0, "test_share": 0, "check_cleaning_minutes": 0}
    options |= {"device": visit.device, "num_threads": visit.num_threads or "auto"}
    return read_json(api.train("wav2vec", yaml, mode="check", **options).folder / "check.json")


def _audio_seconds_per_second(facts: dict) -> float:
    audio_per_update = 3600 * facts["hours_of_audio"] * facts["epochs"] / facts["steps"]
    return audio_per_update / facts["seconds_per_update"]
