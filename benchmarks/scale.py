#!/usr/bin/env python3
"""What large corpora and many ranks cost the planner. The manifests are made up, and no audio is read."""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas  # noqa: F401 (imported here, so that it does not count as loading)

from auricle import Dataset
from auricle.data import Batching
from auricle.data.batching import Epochs
from auricle.data.manifest import Manifest, index_large_manifests
from auricle.data.plan import Cursor, Update, busiest_load, plan_updates
from auricle.files.atomic import sha256
from auricle.training import Accumulation
from auricle.training.sizing import fit_to_ranks

SHORTEST = 2.0
LONGEST = 15.6
UPDATE_SECONDS, MICRO_BATCH_SECONDS = 5760.0, 64.0  # as in the wav2vec recipe's pretrain.yaml
RANKS = 512
ROWS_IN_A_SHARD = 3000


def durations(rows: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).uniform(SHORTEST, LONGEST, rows)


def write_manifest(path: Path, rows: int, in_tars: bool) -> None:
    """Formatting each row would take longer than all that is measured, so some hundred shards' rows come again."""

    @cache
    def rows_of_shard(kind: int, count: int) -> str:
        lines = []
        for row, seconds in enumerate(durations(count, kind).tolist()):
            name = f"train/#/{row:09d}.flac"
            wav = f"train-#.tar::{row * 170_000}+169000/a.flac" if in_tars else name
            lines.append(f"{name},{seconds:.6f},$data_root/{wav},0,{round(seconds * 16000)}\n")
        return "".join(lines)

    with path.open("w") as file:
        file.write("ID,duration,wav,start,stop\n")
        for shard, first in enumerate(range(0, rows, ROWS_IN_A_SHARD)):
            file.write(rows_of_shard(shard % 300, min(ROWS_IN_A_SHARD, rows - first)).replace("#", f"{shard:06d}"))


def updates_from(epochs: Epochs, accumulation: Accumulation, step: int) -> Iterator[Update]:
    """From about where a run stands after `step` updates."""
    cursor = Cursor(*divmod(step * round(UPDATE_SECONDS / MICRO_BATCH_SECONDS), len(epochs)))
    return plan_updates(epochs, accumulation.is_complete, range(step + 1, 10**9), cursor)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def start(path: Path, step: int) -> None:
    """Load a manifest, plan the update after `step`, and read that update's rows."""
    manifest = Manifest(path, "/data")
    dataset = Dataset(manifest, lambda clip, draw: {}, shards_at_once=8)
    epochs = dataset.epochs(Batching(MICRO_BATCH_SECONDS, equalise="crop"), seed=1)
    epochs.largest()  # for the trial
    for micro_batch in next(updates_from(epochs, Accumulation(UPDATE_SECONDS), step)).micro_batches:
        for row in micro_batch.rows.tolist():
            manifest[row]


def cost_of(work: Callable[[], object]) -> tuple[float, float]:
    """In seconds of one core, and megabytes. Those include the index, which all ranks of a node share."""
    before = peak_megabytes()
    started = time.process_time()
    work()
    return time.process_time() - started, peak_megabytes() - before


def print_starts(sizes: list[int], in_tars: bool) -> None:
    print("| rows | what | seconds | MB beyond the imports |\n|---|---|---|---|")
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            write_manifest(path := Path(folder, "train.csv"), rows, in_tars)
            for split in ("valid", "test"):
                write_manifest(path.with_stem(split), 0, in_tars)
            steps: dict[str, Callable[[], object]] = {
                "indexing, once": partial(index_large_manifests, path.parent),
                "its checksum, once": partial(sha256, path),
                "every rank's start, at step 400,000": partial(start, path, 400_000),
            }
            for name, work in steps.items():
                with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as fresh_process:
                    seconds, megabytes = fresh_process.submit(cost_of, work).result()
                print(f"| {rows:,} | {name} | {seconds:.1f} | {megabytes:.0f} |", flush=True)


def print_ranks(rows: int) -> None:
    print(f"\n| on {RANKS} ranks | audio lost | shapes | busiest rank against the mean | hours an update |")
    print("|---|---|---|---|---|")
    clips = durations(rows)
    fit = fit_to_ranks(clips, Batching(0, equalise="crop"), Accumulation(UPDATE_SECONDS), RANKS, MICRO_BATCH_SECONDS)
    fitted = Accumulation(UPDATE_SECONDS, fixed=fit.fixed_accumulation)
    for name, seconds, accumulation in [
        (f"auto, which chooses {fit.micro_batch_seconds:g} s", fit.micro_batch_seconds, fitted),
        ("--micro_batch_seconds=64", MICRO_BATCH_SECONDS, Accumulation(UPDATE_SECONDS)),
        ("--micro_batch_seconds=16", 16.0, Accumulation(UPDATE_SECONDS)),
    ]:
        epochs = Epochs(clips, Batching(seconds, equalise="crop"), seed=1)
        epoch = [epochs.micro_batch(0, position) for position in range(len(epochs))]
        lost = 1 - sum(each.seconds for each in epoch) / clips.sum()
        shapes = len({(len(each.rows), each.clip_seconds) for each in epoch})
        updates = updates_from(epochs, accumulation, 0)
        load = statistics.mean(busiest_load(next(updates).micro_batches, RANKS) for _ in range(50))
        hours = sum(each.seconds for each in next(updates).micro_batches) / 3600
        print(f"| {name} | {lost:.2%} | {shapes} | {load:.2f} | {hours:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[10**6, 10**7], help="each takes 110 bytes of disk")
    parser.add_argument("--loose", action="store_true", help="a file for each clip, in place of tars of 3,000")
    options = parser.parse_args()
    if min(options.rows) < 1:
        parser.error("--rows must be at least 1")
    print_starts(options.rows, not options.loose)
    print_ranks(10**6)


if __name__ == "__main__":
    main()
