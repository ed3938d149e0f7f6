"""From the user's folder or tables to measured, filtered clips, each in a split."""

import itertools
import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

from auricle.data.audio import measure_audio
from auricle.data.clip import Clip
from auricle.data.corpora import read_folder
from auricle.data.listings import ListingReader
from auricle.data.manifest import data_root, given_tables, relative_name
from auricle.data.splits import assign_splits
from auricle.errors import AudioError, InputError
from auricle.processes import become_helper, usable_cores
from auricle.progress import progress_bar

_CHUNK = 2000
_END_TOLERANCE = 0.02  # seconds: times in tables are rounded


def scan(
    hparams: Mapping[str, Any],
    need_text: bool = False,
    annotate: Callable[[Iterator[Clip]], Iterable[Clip]] | None = None,
    listing: Iterable[Clip] | None = None,
) -> Iterator[Clip]:
    """Every clip that the data settings name. Those that cannot be used come with a `reason`.

    `annotate` may change the clips' labels, groups and splits before they are measured. It finds all the
    cells of a table's row in `labels`, and the labels it leaves become the manifest's columns. A `listing`
    takes the place of the search for clips, for a corpus that only the recipe can read.
    """
    root = data_root(hparams)
    reader = ListingReader(root, hparams["audio_column"], hparams["text_column"], keep_cells=annotate is not None)
    listed = _listed(hparams, reader) if listing is None else iter(listing)
    chunks = _measured(annotate(listed) if annotate else listed, root, hparams["channel"], hparams["verify_audio"])
    yield from assign_splits(hparams, (_filtered(clip, hparams, need_text) for chunk in chunks for clip in chunk))


def _listed(hparams: Mapping[str, Any], reader: ListingReader) -> Iterator[Clip]:
    tables = given_tables(hparams)
    only_tables = "train" in tables or (bool(tables) and hparams["mode"] == "evaluate")
    if not only_tables and not hparams["data_folder"]:
        raise InputError("There is nothing to train on. Give --data_folder=/my/audio or --train_csv=train.csv.")
    held_out = set()
    for split, table in tables.items():
        for clip in reader.read(table):
            clip.split = split
            if not only_tables:
                held_out.add(clip.path)
            yield clip
    if not only_tables:
        for clip in read_folder(reader, hparams["use_listings"], hparams["use_split_folders"]):
            if clip.split in tables and clip.path not in held_out:
                yield clip.superseded("not listed", f"{clip.split}_csv takes the place of its split")
            elif clip.path not in held_out:
                yield clip


def _measured(clips: Iterable[Clip], root: str, channel: int | None, verify: bool) -> Iterator[list[Clip]]:
    measure = partial(_measure, channel=channel, verify=verify)
    workers = min(2 * usable_cores(), 32)  # more than the cores: a scan mostly waits for the disk
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), become_helper)
    clips = iter(clips)
    try:
        with progress_bar("Scanning", None, " files") as progress:
            while chunk := list(itertools.islice(clips, _CHUNK)):
                paths = list(dict.fromkeys(clip.path for clip in chunk if not clip.reason))
                batch = max(1, len(paths) // (8 * workers))
                results = pool.map(measure, paths, chunksize=batch) if len(paths) > 4 else map(measure, paths)
                measured = {}
                for path, result in zip(paths, results, strict=True):
                    measured[path] = result
                    progress.update()
                yield [clip if clip.reason else _placed(clip, root, measured[clip.path]) for clip in chunk]
    except BaseException:
        for process in multiprocessing.active_children():
            process.kill()  # a stop signal must not wait for a ten-hour file to be decoded
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _measure(path: str, channel: int | None, verify: bool) -> tuple[int, int] | AudioError:
    try:
        path.encode()
        return measure_audio(path, channel, verify)
    except UnicodeEncodeError:
        return AudioError("bad name", "the path is not valid UTF-8; rename it")
    except AudioError as error:
        return error


def _placed(clip: Clip, root: str, measured: tuple[int, int] | AudioError) -> Clip:
    """Fix the clip's samples and duration by what its file really holds."""
    if isinstance(measured, AudioError):
        return clip.rejected(measured.reason, measured.detail)
    rate, length = measured
    if clip.seconds is not None:
        begin, end = clip.seconds
        clip.start, clip.stop = round(begin * rate), None if end is None else round(end * rate)
        if clip.stop is not None and clip.stop <= length + _END_TOLERANCE * rate:
            clip.stop = min(clip.stop, length)
    stop = length if clip.stop is None else clip.stop
    if max(stop, clip.start) > length:
        return clip.rejected("past the end", f"samples {clip.start} to {stop}, and the file has {length}")
    if not 0 <= clip.start < stop:
        return clip.rejected("bad segment", f"it runs from sample {clip.start} to {stop}")
    if not clip.id:
        clip.id = relative_name(clip.path, root) + (f"@{clip.start}-{stop}" if stop - clip.start < length else "")
    clip.stop, clip.duration = stop, (stop - clip.start) / rate
    return clip


def _filtered(clip: Clip, hparams: Mapping[str, Any], need_text: bool) -> Clip:
    shortest, longest = hparams["min_duration"], hparams["max_duration"]
    if clip.duration < shortest:
        return clip.rejected("too short", f"{clip.duration:.3f} s is under min_duration={shortest}")
    if longest is not None and clip.duration > longest:
        return clip.rejected("too long", f"{clip.duration:.3f} s is over max_duration={longest}")
    if need_text and not clip.labels.get("wrd"):
        return clip.rejected("no transcript", "no table, .trans.txt or .txt beside it gives one")
    return clip
