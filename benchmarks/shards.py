#!/usr/bin/env python3
"""Clips a second in one process: from loose files, from tars and from parquet, and through the webdataset library.

Each contender decodes one epoch of the same audio, in turn. The files are in the page cache, so a disk plays no part.
"""

import argparse
import io
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow
import pyarrow.parquet
import soundfile
import webdataset

import auricle
from auricle.commands.pack.command import pack
from auricle.config.command_line import load_settings
from auricle.data import Batching, Dataset, Manifest, scan
from auricle.data.manifest_writing import write_manifests
from auricle.data.sources import row_groups
from auricle.shipped import find_recipe

_ALL_FOR_TRAINING = {"valid_share": "0", "test_share": "0", "use_split_folders": "False"}
_ROWS_IN_A_GROUP = 100  # as Hugging Face writes audio


def manifest_of(data: Path, folder: Path) -> Manifest:
    settings = load_settings(
        "hparams/tiny.yaml", find_recipe("ctc"), [("data_folder", str(data)), *_ALL_FOR_TRAINING.items()]
    )
    folder.mkdir()
    write_manifests(scan(settings.values()), folder, str(data))
    return Manifest(folder / "train.csv", str(data))


def write_parquet(manifest: Manifest, path: Path) -> None:
    audio = [{"bytes": Path(manifest[row].path).read_bytes(), "path": manifest[row].id} for row in range(len(manifest))]
    path.parent.mkdir()
    pyarrow.parquet.write_table(pyarrow.table({"audio": audio}), path, row_group_size=_ROWS_IN_A_GROUP)


def our_epoch(manifest: Manifest) -> int:
    row_groups._groups.clear()
    epochs = Dataset(manifest, lambda clip, draw: {}, shards_at_once=8).epochs(Batching(64.0), seed=1)
    clips = (manifest[row] for place in range(len(epochs)) for row in epochs.micro_batch(0, place).rows.tolist())
    return sum(len(clip.read(clip.rate)) > 0 for clip in clips)


def webdataset_epoch(tars: Path) -> int:
    samples = webdataset.WebDataset(sorted(map(str, tars.glob("*.tar"))), shardshuffle=100).shuffle(1000)
    files = (
        next(value for field, value in sample.items() if auricle.data.has_audio_suffix(f"a.{field}"))
        for sample in samples
    )
    return sum(len(soundfile.read(io.BytesIO(content), dtype="float32")[0]) > 0 for content in files)


def clips_a_second(epoch: Callable[[], int]) -> float:
    started = time.process_time()
    return epoch() / (time.process_time() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="of whole clips in WAV, FLAC or Ogg")
    parser.add_argument("--rounds", type=int, default=5, help="turns of each (default: 5)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        loose = manifest_of(options.folder.resolve(), scratch / "loose")
        splits = [f"--{key}={value}" for key, value in _ALL_FOR_TRAINING.items()]
        pack([str(options.folder), str(scratch / "tars"), "--shard_mb=5", *splits])
        write_parquet(loose, scratch / "parquet/all.parquet")
        contenders = {
            "loose files": partial(our_epoch, loose),
            "webdataset": partial(webdataset_epoch, scratch / "tars"),
            **{
                kind: partial(our_epoch, manifest_of(scratch / kind, scratch / f"of-{kind}"))
                for kind in ("tars", "parquet")
            },
        }
        rounds = [{name: clips_a_second(epoch) for name, epoch in contenders.items()} for _ in range(options.rounds)]
    print("| from | clips a second | against the faster of the first two |\n|---|---|---|")
    for name in contenders:
        ratio = statistics.median(each[name] / max(each["loose files"], each["webdataset"]) for each in rounds)
        print(f"| {name} | {statistics.median(each[name] for each in rounds):,.0f} | {ratio:.2f} |")


if __name__ == "__main__":
    auricle.run_script(main)
