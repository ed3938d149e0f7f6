#!/usr/bin/env python3
"""Time and memory of ranking a store of random embeddings, on one thread. It needs 2 bytes of disk for each value."""

import argparse
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from typing import Any

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "recipes/classifier"))

from auricle.inference import Faults
from classifier.frozen.store import Store
from classifier.search import Archive, Query

WINDOWS_AN_HOUR = 720


class Noise:
    """Stands in for a frozen model."""

    seconds = 5.0

    def __init__(self, width: int, folder: Path) -> None:
        self.width = width
        self.folder = folder


def filled_store(windows: int, width: int, folder: Path) -> tuple[Store, list[tuple[str, str]]]:
    """With an empty file for each hour, which is never read."""
    model: Any = Noise(width, folder / "store")
    store = Store(model)
    rng = np.random.default_rng(0)
    files = []
    for first in range(0, windows, WINDOWS_AN_HOUR):
        (path := folder / f"{first}.wav").touch()
        spans = store.spans(0, min(WINDOWS_AN_HOUR, windows - first) * store.window)
        vectors = rng.random((len(spans), width), np.float32) - 0.5
        key = store.key(str(path))
        store.append({(key, span): vector[None] for span, vector in zip(spans, vectors, strict=True)})
        rows = store.rows_of(key)
        store.mark_finished(key, store.window, [rows[span].start for span in spans])
        files.append((str(path), path.name))
    return store, files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--windows", type=int, default=1_000_000, help="default: a million")
    parser.add_argument("--width", type=int, default=1024, help="default: 1024, as BirdNET's")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        store, files = filled_store(options.windows, options.width, Path(folder))
        wanted = options.windows * 2 // 3
        query = Query(store.embedding(wanted) / np.linalg.norm(store.embedding(wanted)))

        def search() -> tuple[float, float]:
            clock = time.perf_counter()
            cpu = time.process_time()
            hits = Archive(store, files, store.window, Faults()).search(query, 40, 10, [])
            assert hits[0].window.span == store.place_of(wanted)[1], "it did not find the query itself"
            return time.perf_counter() - clock, time.process_time() - cpu

        clock, cpu = np.median([search() for _ in range(5)], axis=0)
        tracemalloc.start()
        search()
        print(
            f"{options.windows:,} windows of {options.width} values, in the disk's cache: {clock:.2f} s, {cpu:.2f} s "
            f"of CPU (medians of 5), and {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB of arrays at the peak."
        )


if __name__ == "__main__":
    main()
