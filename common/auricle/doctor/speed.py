"""How fast pre-training is here: a step beside transformers' and SpeechBrain's, and the whole Base run."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import cast

import torch

from auricle import api, devices
from auricle.doctor import benchmark, samples
from auricle.doctor.check import Finding, Visit
from auricle.doctor.workload import Workload
from auricle.files.atomic import read_json
from auricle.hparams.command_line import load_settings
from auricle.reporting.summaries import describe_size
from auricle.shipped import find_recipe
from auricle.training.sizing import WORTHWHILE_SECONDS

_PEERS = ("transformers", "speechbrain")
_ROUNDS = 3
_CLIP_SECONDS = 15.6  # what pretrain.yaml crops to
_LARGE_GPU = 38e9  # bytes; two contenders hold their memory at a time


def against_peers(visit: Visit) -> Iterator[Finding]:
    work = _workload(visit)
    machine = benchmark.measure_machine(work)
    sizes = f"{work.size} model, {work.clips} x {work.seconds:g} s, {work.rounds} x {work.steps} steps"
    text = f"{machine.matmul_flops / 1e9:,.0f} GFLOP/s in {machine.precision}. Below: {sizes}"
    yield Finding("matrix rate", "passed", text, {**asdict(machine), "workload": asdict(work)})
    for name, timings in benchmark.take_turns(work, _PEERS).items():
        row = benchmark.summarise(work, machine, timings)
        text = f"{row['seconds']['median']:.3f} s a step, {row['matmul_share']:.0%} of the matrix rate"
        if name in _PEERS:
            text += f", {row['time_against_auricle']['median']:.2f} times Auricle's time"
        yield Finding(name, "passed", text, row)


def base_run(visit: Visit) -> Iterator[Finding]:
    """By `--mode=check` on pretrain.yaml. On a CPU each size takes long to try, so an update is cut to one clip."""
    on_gpu = devices.choose_device(visit.device).type == "cuda"
    audio = samples.noise_clips(visit.scratch / "audio", 160 if on_gpu else 2, _CLIP_SECONDS)
    options = {"data_folder": audio, "output_folder": visit.scratch / "run", "valid_share": 0, "test_share": 0}
    options |= {"device": visit.device, "num_threads": visit.num_threads or "auto", "micro_batch_seconds": "auto"}
    if not on_gpu:
        options |= {"update_seconds": _CLIP_SECONDS, "check_micro_batches": 1}
    run = api.train("wav2vec", "hparams/pretrain.yaml", mode="check", check_cleaning_minutes=0, **options)
    facts = read_json(run.folder / "check.json")

    size, peak = facts["micro_batch_seconds"], facts["peak_memory_bytes"]
    is_capped = not on_gpu or size >= WORTHWHILE_SECONDS["cuda"]
    text = f"{size:g} s of audio fit, in {describe_size(peak)}" + ". No more was tried" * is_capped
    yield Finding("micro-batch", "passed", text, {"micro_batch_seconds": size, "peak_memory_bytes": peak})

    full = load_settings("hparams/pretrain.yaml", find_recipe("wav2vec"), [])
    audio_per_update = 3600 * facts["hours_of_audio"] * facts["epochs"] / facts["steps"]
    rate = audio_per_update / facts["seconds_per_update"]
    steps, update_seconds = full.plain.max_steps, cast(float, full["update_seconds"])
    hours = steps * update_seconds / rate / 3600
    text = f"{steps:,} updates take {hours:,.0f} hours on one such device, at {rate:,.1f} s of audio a second"
    yield Finding("hours", "passed", text, {"hours": hours, "audio_seconds_per_second": rate})


def _workload(visit: Visit) -> Workload:
    # choose_device would give this process Auricle's allocator settings, and a forked peer would inherit them.
    if visit.device == "cpu" or not torch.cuda.is_available():
        size, clips, seconds, warmup, steps = "small", 2, 4.0, 1, 1
    else:
        is_large = devices.memory_of(devices.choose_device(visit.device), 1) >= _LARGE_GPU
        size, warmup, steps = "base", 3, 10
        clips, seconds = (8, 15.0) if is_large else (4, 8.0)
    return Workload(size, clips, seconds, _ROUNDS, warmup, steps, device=visit.device, num_threads=visit.num_threads)
