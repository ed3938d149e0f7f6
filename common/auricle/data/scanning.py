"""From the user's folder or tables to measured, filtered clips, each in a split."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from auricle.data.annotations import Recordings
from auricle.data.annotations.conventions import UNTRANSCRIBED, placeholder_in, without_events
from auricle.data.cleaning import listening
from auricle.data.cleaning.clean import cleaned
from auricle.data.clip import Clip
from auricle.data.file_facts import CACHE_NAME, Fact, surveying
from auricle.data.folders import RUN_FOLDER_MARK
from auricle.data.listings.folder import read_folder
from auricle.data.listings.layout import Tiers
from auricle.data.listings.reader import ListingReader
from auricle.data.manifest import data_root, relative_name
from auricle.data.sources.audio_file import inspect_audio
from auricle.data.sources.decoders import Repair
from auricle.data.splits import assign_splits
from auricle.data.spool import in_chunks
from auricle.errors import AudioError, InputError
from auricle.options import Options
from auricle.progress import progress_bar

_ABOVE_ANY_RATE = 2**32  # a cached fact is two numbers, so the first holds the repairs too
_END_TOLERANCE = 0.02  # seconds: times in tables are rounded


def scan(
    hparams: Mapping[str, object],
    need_text: bool = False,
    annotate: Callable[[Iterator[Clip]], Iterable[Clip]] | None = None,
    listing: Iterable[Clip] | None = None,
    scores_long_clips: bool = False,
    lists_annotations: bool | None = None,
) -> Iterator[Clip]:
    """Every clip that the data settings name. Those that cannot be used come with a `reason`.

    `annotate` may change the clips' labels, groups and splits before they are measured. It finds all the
    cells of a table's row in `labels`, and the labels it leaves become the manifest's columns. A `listing`
    takes the place of the search for clips, for a corpus that only the recipe can read. A recipe
    that `scores_long_clips` also gets the held-out clips that are over `max_duration`. With `lists_annotations`,
    each annotation in a timed file is a clip. That is the default for a recipe that needs text, or with a `tier`.
    """
    options = Options(hparams)
    root = data_root(hparams)
    is_labelled = need_text or annotate is not None
    reader = _reader(options, root, annotate is not None, need_text)
    if lists_annotations is None:
        lists_annotations = need_text or bool(reader.tiers.names)
    listed = _listed(options, reader, lists_annotations) if listing is None else iter(listing)
    clips = _measured(annotate(listed) if annotate else listed, root, options, is_labelled)

    def filtered(clip: Clip) -> Clip:
        may_be_long = scores_long_clips and (clip.is_held_out or options.only_scores)
        return _filtered(clip, options, need_text, None if may_be_long else options.max_duration)

    if options.speech_only or options.drop_duplicates:
        if is_labelled:  # they stay whole, so those that will be left out need not be heard
            clips = map(filtered, clips)
        clips = cleaned(clips, options, not is_labelled, cache_of(options, listening.CACHE_NAME))
    purpose = "transcripts" if need_text else "labels" if is_labelled else "audio"
    for clip in assign_splits(hparams, map(filtered, clips), purpose):
        has_held_out_speaker = clip.reason == "too long" and clip.is_held_out
        yield filtered(replace(clip, reason="", detail="")) if has_held_out_speaker else clip


def _reader(options: Options, root: str, keep_cells: bool, need_text: bool) -> ListingReader:
    names = [options.tier] if isinstance(options.tier, str) else options.tier or []
    tiers = Tiers(tuple(map(str, names)), options.max_overlap, Recordings(root), options.channel is None)
    columns = options.speaker_column, options.group_column
    return ListingReader(
        root, options.audio_column, options.text_column, keep_cells, *columns, tiers, options.split_column, need_text
    )


def cache_of(options: Options, name: str) -> Path | None:
    """A file of that name in the run folder, if the scan has one."""
    run = Path(options.output_folder)
    return run / name if (run / RUN_FOLDER_MARK).exists() else None


def _listed(options: Options, reader: ListingReader, lists_annotations: bool) -> Iterator[Clip]:
    tables = options.tables
    only_tables = "train" in tables or (bool(tables) and options.only_scores)
    if not only_tables and not options.data_folder:
        raise InputError("There is nothing to train on. Give --data_folder=/my/audio or --train_csv=train.csv.")

    def unless_replaced(clip: Clip) -> Clip:
        is_replaced = clip.is_held_out and clip.split in tables
        return clip.superseded("not listed", f"{clip.split}_csv takes the place of its split") if is_replaced else clip

    if "train" in tables:
        for clip in reader.read(Path(tables["train"])):
            clip.split = clip.split or "train"
            yield unless_replaced(clip)
    held_out = set()
    for split in (split for split in ("valid", "test") if split in tables):
        for clip in _rows_of_split(reader.read(Path(tables[split])), split):
            held_out.add(clip.stretch)
            yield clip
    if not only_tables:
        clips = read_folder(
            reader, options.use_listings, options.use_split_folders, reader.needs_text, lists_annotations
        )
        held_out_paths = {path for path, *_ in held_out}
        for clip in clips:
            is_whole_recording = clip.stop is None and clip.seconds is None
            if clip.stretch not in held_out and not (is_whole_recording and clip.path in held_out_paths):
                yield unless_replaced(clip)


def _rows_of_split(rows: Iterable[Clip], split: str) -> Iterator[Clip]:
    """Of `valid_csv` or `test_csv`: all, unless its split column marks some as those of that split."""
    clips = list(rows)
    is_marked = any(clip.split == split for clip in clips)
    for clip in clips:
        if is_marked and clip.split not in ("", split):
            yield clip.superseded("another split", f"its row says {clip.split}, and the table is {split}_csv")
        else:
            yield replace(clip, split=split)


def _measured(clips: Iterable[Clip], root: str, options: Options, is_labelled: bool) -> Iterator[Clip]:
    measure = partial(_measure, channel=options.channel, verify=options.verify_audio)
    question = f"with repairs {measure.keywords}"
    cache = cache_of(options, CACHE_NAME)
    trusts_index = options.channel is None and not options.verify_audio
    with surveying(measure, question, cache) as survey, progress_bar("Scanning", None, " files") as bar:
        for chunk in in_chunks(clips):
            indexed = [(clip.path, clip.measured) for clip in chunk if clip.measured and trusts_index]
            measured: dict[str, Fact | AudioError] = {path: _as_fact(*known) for path, known in indexed}
            bar.update(len(measured))
            paths = list(dict.fromkeys(clip.path for clip in chunk if not clip.reason and clip.path not in measured))
            for path, result in zip(paths, survey(paths), strict=True):
                measured[path] = result
                bar.update()
            for clip in chunk:
                yield clip if clip.reason else _placed(clip, root, measured[clip.path], is_labelled)


def _measure(path: str, channel: int | None, verify: bool) -> tuple[int, int] | AudioError:
    try:
        path.encode()
        return _as_fact(*inspect_audio(path, channel, verify))
    except UnicodeEncodeError:
        return AudioError("bad name", "the path is not valid UTF-8; rename it")
    except AudioError as error:
        return error


def _as_fact(rate: int, length: int, repairs: int) -> Fact:
    return repairs * _ABOVE_ANY_RATE + rate, length


def _placed(clip: Clip, root: str, measured: tuple[int, int] | AudioError, is_labelled: bool) -> Clip:
    """Fix the clip's samples and duration by what its file really holds."""
    if isinstance(measured, AudioError):
        return clip.rejected(measured.reason, measured.detail)
    (repairs, rate) = divmod(measured[0], _ABOVE_ANY_RATE)
    length = measured[1]
    clip.repairs = Repair(repairs)
    runs_to_the_end = clip.stop is None and (clip.seconds is None or clip.seconds[1] is None)
    if clip.seconds is not None:
        begin, end = clip.seconds
        clip.start = round(begin * rate)
        clip.stop = None if end is None else round(end * rate)
        if clip.stop is not None and clip.stop <= length + _END_TOLERANCE * rate:
            clip.stop = min(clip.stop, length)
    stop = length if clip.stop is None else clip.stop
    if max(stop, clip.start) > length:
        return clip.rejected("past the end", f"samples {clip.start} to {stop}, and the file has {length}")
    if not 0 <= clip.start < stop:
        return clip.rejected("bad segment", f"it runs from sample {clip.start} to {stop}")
    if not clip.id:
        clip.id = relative_name(clip.path, root) + (f"@{clip.start}-{stop}" if stop - clip.start < length else "")
        clip.id += f"/channel {clip.channel}" if clip.channel else ""
    clip.stop = stop
    clip.duration = (stop - clip.start) / rate
    if is_labelled and runs_to_the_end and Repair.CUT_OFF in clip.repairs and clip.labels.get("wrd"):
        return clip.rejected("cut off", "the end of the file is lost, and its transcript is for all of it")
    return clip


def _filtered(clip: Clip, options: Options, need_text: bool, longest: float | None) -> Clip:
    shortest = options.min_duration
    if clip.duration < shortest:
        return clip.rejected("too short", f"{clip.duration:.3f} s is under min_duration={shortest}")
    if longest is not None and clip.duration > longest:
        return clip.rejected("too long", f"{clip.duration:.3f} s is over max_duration={longest}")
    return _transcribed(clip) if need_text else clip


def _transcribed(clip: Clip) -> Clip:
    if not (text := clip.labels.get("wrd")):
        return clip.rejected("no transcript", "no table, .trans.txt, .txt or .lab beside it gives one")
    if mark := placeholder_in(text):
        return clip.rejected(UNTRANSCRIBED, f"'{mark}' stands for speech that was not written down")
    clip.labels["wrd"] = without_events(text)
    return clip
