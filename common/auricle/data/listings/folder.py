"""What a data folder holds: the listings that known corpora come with, and loose recordings."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from auricle.data.annotations.drafts import UNCHECKED
from auricle.data.annotations.files import is_annotation_file, is_timed_file, recording_stem, timed_files
from auricle.data.annotations.raven import is_raven
from auricle.data.clip import Clip
from auricle.data.folders import walk
from auricle.data.listings.kaldi import read_keyed_lines
from auricle.data.listings.layout import Layout, has_usual_name
from auricle.data.listings.reader import ListingReader
from auricle.data.listings.shards import shard_listings
from auricle.data.sources.audio_file import AUDIO_SUFFIXES, has_audio_suffix
from auricle.data.split_names import split_named_by
from auricle.errors import InputError
from auricle.files.ownership import Outputs
from auricle.files.reading import MAX_LINE, read_text
from auricle.systems import with_slashes

log = logging.getLogger(__name__)

_LIBRISPEECH_NAME = re.compile(r"\d+-\d+-\d+")  # speaker, chapter and utterance
_EVALUATION = re.compile(r"eval(uation)?(?![a-z]).*")
_TIMED = (".srt", ".vtt", ".lab", ".rttm")
_READ = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".eaf", ".textgrid", ".wrd", ".ltr", ".scp", *_TIMED)


def read_folder(
    reader: ListingReader, use_listings: bool, use_split_names: bool, need_text: bool, takes_annotations: bool
) -> Iterator[Clip]:
    """Every clip under the data folder, with its split where a folder's or listing's name gives one.

    A recipe that needs no labels gets whole recordings, and not only what Common Voice or an ELAN file transcribes.
    """
    root = reader.data_root
    folders = list(walk(root))
    shards = shard_listings(folders)
    listings = [
        path
        for folder, names in folders
        if use_listings and not shards
        for path in _listings(reader, folder, names, takes_annotations)
    ]
    timed = {path for path in listings if is_timed_file(path) or (path.suffix.lower() == ".txt" and is_raven(path))}
    if use_listings and takes_annotations and reader.tiers.names and not timed:
        log.warning("tier has no effect on %s, which holds no ELAN or Praat file.", root)
    if not shards:
        _count_other_files(folders)
    named_splits = _splits_of_folders(root, [folder for folder, _ in folders])

    def split_of(folder: str, *names: str) -> str:
        own = named_splits[folder] if folder in named_splits else split_named_by(*Path(folder).relative_to(root).parts)
        return (own or split_named_by(*names)) if use_split_names else ""

    def split_of_listing(listing: Path) -> str:
        if listing.name == "validated.tsv" or listing in timed:
            return split_of(str(listing.parent))
        return split_of(str(listing.parent), *re.split(r"[\W_]+", listing.stem))

    if shards:
        log.info("Reading the clips in shards, from %s on.", shards[0])
    for shard in shards:
        split = split_of_listing(shard)
        for clip in reader.read(shard):
            clip.split = _stricter(split, clip.split)
            yield clip

    listed: set[str] = set()
    owners: dict[int, Path] = {}
    # Held-out listings come first: a clip that a table of everything names too must not be trained on.
    for listing in sorted(listings, key=lambda path: ("test", "valid", "train", "").index(split_of_listing(path))):
        if listing not in timed:  # an archive has thousands
            log.info("Reading the clips listed in %s", listing)
        split = split_of_listing(listing)
        for clip in reader.read(listing):
            listed.add(clip.path)
            of_folder = split_of(os.path.dirname(clip.path)) if clip.path.startswith(root + os.sep) else ""
            clip.split = _stricter(split, clip.split) or of_folder
            first = owners.setdefault(hash(clip.stretch), listing)
            yield clip if first is listing else clip.superseded("listed elsewhere", f"it is taken from {first.name}")
    governed = {
        listing.parent: listing
        for listing in sorted(listings, key=lambda path: path not in timed)
        if need_text
        or reader.keep_cells
        or not listing.with_name("validated.tsv").exists()  # Common Voice lists only a part
    }
    for folder, names in folders:
        owner = next((governed[above] for above in (Path(folder), *Path(folder).parents) if above in governed), None)
        split = split_of(folder)
        for clip in _loose_recordings(folder, names, need_text, is_top=folder == root):
            if clip.path in listed:
                continue
            clip.split = split
            if owner and not (owner in timed and clip.labels):
                clip = clip.rejected("not listed", f"in {owner.name}; --use_listings=False takes all")
            yield clip


def _stricter(of_listing: str, of_row: str) -> str:
    """A row's own split counts, unless its whole listing is held out."""
    return of_listing if of_listing in ("valid", "test") else of_row or of_listing


def _splits_of_folders(root: str, folders: list[str]) -> dict[str, str]:
    """The outermost name decides. Beside `evaluation/`, and with no `train/`, `development/` is what is trained on."""
    children = defaultdict(list)
    for folder in folders[1:]:
        children[os.path.dirname(folder)].append(os.path.basename(folder))
    splits = {root: ""}
    for parent, names in children.items():
        own = {name: "test" if _EVALUATION.fullmatch(name.lower()) else split_named_by(name) for name in names}
        if any(_EVALUATION.fullmatch(name.lower()) for name in names) and "train" not in own.values():
            own |= {name: "train" for name in names if name.lower().startswith("dev") and own[name]}
        splits |= {os.path.join(parent, name): splits.get(parent) or split for name, split in own.items()}
    return splits


def _count_other_files(folders: list[tuple[str, list[str]]]) -> None:
    suffixes = Counter(os.path.splitext(name)[1].lower() for _, names in folders for name in names)
    others = [(suffix, count) for suffix, count in suffixes.most_common() if suffix not in (*AUDIO_SUFFIXES, *_READ)]
    if others:
        listed = ", ".join(f"{count:,} {suffix or 'with no extension'}" for suffix, count in others[:20])
        log.info("Files passed over, as their extension is not one of audio: %s.", listed)


def _listings(reader: ListingReader, folder: str, names: list[str], takes_annotations: bool) -> list[Path]:
    if "wav.scp" in names and re.search(r"/split\d+(utt)?/\d+$", with_slashes(folder)):
        return []  # Kaldi's split<N>/ folders are copies of their parent, cut up for its jobs
    if own := [name for kind in Layout.known for name in kind.listings_in(folder, names)]:
        return [Path(folder, name) for name in own]
    chosen = list(filter(has_usual_name, names))
    if reader.keep_cells and not chosen and "labels.csv" in names and reader.recognises(Path(folder, "labels.csv")):
        return [Path(folder, "labels.csv")]  # such a recipe learns from any cells
    if "validated.tsv" in names and "train.tsv" in names:
        chosen.remove("validated.tsv")  # Common Voice: it repeats train, dev and test
    found = [Path(folder, name) for name in chosen if reader.recognises(Path(folder, name))]
    for name in set(chosen) - {path.name for path in found} - {"validated_sentences.tsv"}:
        log.warning(
            "%s/%s is ignored: no column of audio paths was found. See --audio_column and --encoding.", folder, name
        )
    annotations = _annotation_files(folder, names, reader.tiers.names) if takes_annotations else []
    if reader.tiers.names and any(is_annotation_file(path.name) for path in annotations):
        return annotations
    if found or not annotations:
        return found
    # Unless a tier is named, a table or a text beside the recording comes first.
    texts = {stem for stem, path in _texts(folder, names).items() if path not in annotations}
    return [path for path in annotations if recording_stem(path.name) not in texts]


def _annotation_files(folder: str, names: list[str], tiers: tuple[str, ...]) -> list[Path]:
    """RTTM has no texts."""
    tables = [Path(folder, name) for name in names if name.lower().endswith(".txt") and "selection" in name.lower()]
    others = [name for name in names if not name.lower().endswith(".rttm")]
    return [*timed_files(folder, others, tiers), *filter(is_raven, tables)]


def _texts(folder: str, names: list[str]) -> dict[str, Path]:
    """The plain transcripts, by their names without the extension."""
    paths = (Path(folder, name) for suffix in (".lab", ".txt") for name in names if name.lower().endswith(suffix))
    return {path.stem: path for path in paths if not is_timed_file(path)}


def _loose_recordings(folder: str, names: list[str], need_text: bool, is_top: bool) -> Iterator[Clip]:
    """With transcripts from LibriSpeech's `*.trans.txt`, or from a `.txt` or `.lab` beside each recording."""
    notes = _texts(folder, names)
    # The Montreal Forced Aligner's corpora have a folder for each speaker.
    speaker = "" if is_top or split_named_by(os.path.basename(folder)) else os.path.basename(folder)
    written = Outputs(folder)
    transcripts: dict[str, tuple[int, str]] = {}
    for stem, path in notes.items():
        if stem.endswith(".trans"):
            transcripts |= read_keyed_lines(path)
    for name in filter(has_audio_suffix, names):
        clip = Clip(os.path.join(folder, name))
        stem = os.path.splitext(name)[0]
        if stem in transcripts:
            clip.labels["wrd"] = transcripts[stem][1]
            clip.speaker = stem.partition("-")[0] if _LIBRISPEECH_NAME.fullmatch(stem) else ""
        elif name in notes and stem not in notes and written.holds_own(notes[name].name):
            if need_text:
                clip = clip.rejected(UNCHECKED, f"{notes[name].name} is still as Auricle wrote it")
        elif note := notes.get(stem) or notes.get(name):
            clip.speaker = speaker if note.suffix.lower() == ".lab" else ""
            try:
                clip.labels["wrd"] = " ".join(read_text(note, MAX_LINE).split())
            except InputError as error:
                log.warning("%s has no transcript: %s", clip.path, error)
        yield clip
