"""`auricle pack FOLDER TARGET`: scan, plan, and write the shards that are not there yet."""

import argparse
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import as_completed
from pathlib import Path

from auricle.commands.pack.plan import Encoding, Shard, plan_shards
from auricle.commands.pack.writing import FORMATS, index_name, write_shard
from auricle.config.command_line import load_settings
from auricle.config.document import LIBRARY_DEFAULTS
from auricle.config.keys import library_keys
from auricle.config.settings import Settings
from auricle.data.clip import Clip, Rejection
from auricle.data.listings.shards import UNFINISHED
from auricle.data.listings.webdataset import INDEX_SUFFIX, read_index
from auricle.data.manifest import data_root
from auricle.data.manifest_writing import with_rejections
from auricle.data.scanning import scan
from auricle.errors import InputError
from auricle.files.ownership import Outputs
from auricle.files.reading import assuming_encoding
from auricle.inference.scripts import add_shared_options
from auricle.processes import helper_pool
from auricle.progress import progress_bar
from auricle.run.folder import RunFolder
from auricle.systems import usable_cores

log = logging.getLogger(__name__)

_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)
_SHARD_NAME = re.compile(r"(train|valid|test)-\d{6}\.tar")
_LEFTOVER_NAME = re.compile(r"\.(train|valid|test)-\d{6}\.(tar|index)\.\d+\.partial")  # of a pack that was killed


def pack(arguments: list[str]) -> None:
    options = _parse(arguments)
    work = RunFolder(options.target / Path(UNFINISHED).parent)  # for the lock, and the scan's memory
    given = [(key, text) for key in library_keys().of_scan if (text := getattr(options, key)) is not None]
    settings = _settings([*given, ("data_folder", str(options.folder)), ("output_folder", str(work.path))])
    settings.check()
    root = data_root(settings.values())
    outputs = Outputs(options.target, options.overwrite)
    if options.target.resolve().is_relative_to(os.path.realpath(root)):
        raise InputError(f"{options.target} lies inside {options.folder}. Choose a target outside the data.")
    encoding = Encoding(options.encode, options.sample_rate or Encoding().sample_rate, settings.plain.channel)
    with work.locked(), assuming_encoding(settings.plain.encoding):
        rejections = list[Rejection]()
        clips = _usable(scan(settings.values(), options.only_transcribed, annotate=iter), rejections)
        shards = plan_shards(clips, root, 1e6 * options.shard_mb, encoding)
        if not shards:
            why = f"{rejections[0].path}: {rejections[0].reason}" if rejections else "no audio was found"
            raise InputError(f"There is nothing to pack in {root} ({why}). Check the folder and the options.")
        digests = {shard.name: shard.digest(root, encoding) for shard in shards}
        missing = [shard for shard in shards if _plan_of(options.target / shard.name) != digests[shard.name]]
        outputs.check(name for shard in missing for name in (shard.name, index_name(shard)))
        _clear_the_way(options.target, digests, options.overwrite)
        outputs.write_text("rejected.csv", with_rejections("", rejections, root))
        _write(outputs, missing, digests, encoding, options.workers)
    _describe(shards, len(missing), rejections, options.target)


def _settings(overrides: list[tuple[str, str]]) -> Settings:
    return load_settings(str(LIBRARY_DEFAULTS), LIBRARY_DEFAULTS.parent, [("schedule_steps", "0"), *overrides])


def _parse(arguments: list[str]) -> argparse.Namespace:
    about = "Pack what the scan finds into WebDataset tars, which any recipe takes as its data_folder."
    parser = argparse.ArgumentParser("auricle pack", description=about, allow_abbrev=False)
    parser.add_argument("folder", type=Path, help="of audio, as for data_folder")
    parser.add_argument("target", type=Path, help="for the shards; after a stop, give the same command again")
    parser.add_argument("--shard_mb", type=float, default=500.0, help="the audio in each, about (default: 500)")
    parser.add_argument("--encode", choices=FORMATS, help="cut each clip out, and encode it in mono; default: copy")
    parser.add_argument("--sample_rate", type=int, help="for --encode (default: 16000)")
    parser.add_argument("--only_transcribed", action="store_true", help="only clips that the ctc recipe would take")
    about = "shards written at a time (default: one per core, up to 16)"
    parser.add_argument("--workers", type=int, default=min(usable_cores(), 16), help=about)
    add_shared_options(parser, "overwrite")
    of_scan = parser.add_argument_group("finding the data, as in training")
    declared = _settings([]).options
    for key in library_keys().of_scan:
        of_scan.add_argument(f"--{key}", nargs="?", const="True", help=declared[key].comment.replace("%", "%%"))
    options = parser.parse_args(arguments)
    if not options.shard_mb > 0 or options.workers < 1:
        parser.error("--shard_mb and --workers must be above 0")
    if not options.encode and (options.sample_rate is not None or options.channel is not None):
        parser.error("--sample_rate and --channel change the audio, and so need --encode")
    rates = _OPUS_RATES if options.encode == "opus" else range(1000, 384_001)
    if options.sample_rate is not None and options.sample_rate not in rates:
        parser.error(f"--sample_rate must be 1000 to 384000, and for Opus one of {_OPUS_RATES}")
    return options


def _usable(clips: Iterator[Clip], rejections: list[Rejection]) -> Iterator[Clip]:
    for clip in clips:
        if clip.reason:
            rejections.append(Rejection.of(clip, clip.reason, clip.detail))
        else:
            yield clip


def _plan_of(shard: Path) -> str | None:
    index = read_index(shard)
    return index["plan"] if index else None


def _clear_the_way(target: Path, digests: dict[str, str], overwrite: bool) -> None:
    """Shards of other data may be its only copy. Left there, they would be trained on."""
    present = [path for path in sorted(target.iterdir()) if _SHARD_NAME.fullmatch(path.name)]
    others = [path for path in present if path.name not in digests or _plan_of(path) not in (None, digests[path.name])]
    if others and not overwrite:
        raise InputError(
            f"{others[0]} was packed from other data, or with other options. Choose another target. "
            "To replace the shards there, add --overwrite."
        )
    (target / UNFINISHED).touch()
    for path in others:
        path.with_suffix(INDEX_SUFFIX).unlink(missing_ok=True)
        path.unlink()
    for path in target.iterdir():
        if _LEFTOVER_NAME.fullmatch(path.name):
            path.unlink()


def _write(outputs: Outputs, shards: list[Shard], digests: dict[str, str], encoding: Encoding, workers: int) -> None:
    with helper_pool(workers) as pool, progress_bar("Packing", len(shards), "shard") as bar:
        tasks = [pool.submit(write_shard, outputs, shard, digests[shard.name], encoding) for shard in shards]
        for task in as_completed(tasks):
            task.result()
            bar.update()
    (outputs.folder / UNFINISHED).unlink()


def _describe(shards: list[Shard], written: int, rejections: list[Rejection], target: Path) -> None:
    clips = Counter[str]()
    for shard in shards:
        clips[shard.name.partition("-")[0]] += sum(len(sample.clips) for sample in shard.samples)
    splits = ", ".join(f"{count:,} {split}" for split, count in clips.items())
    log.info("%s has %d shards, of which %d were written now. Clips: %s.", target, len(shards), written, splits)
    if reasons := Counter(each.reason for each in rejections):
        listed = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items())
        log.warning("Left out: %s. See %s.", listed, target / "rejected.csv")
