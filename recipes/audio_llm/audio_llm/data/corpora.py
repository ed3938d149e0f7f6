"""Published corpora in their own layouts. Each reader yields clips that have an `answer`, or for piano a `midi`."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import auricle
from auricle.data import Table, has_audio_suffix, walk
from auricle.files import parse_json, read_text

_MAX_JSON_BYTES = 2**30
SPLIT_NAMES = {"train": "train", "development": "train", "validation": "valid", "val": "valid"}
SPLIT_NAMES |= {"test": "test", "eval": "test", "evaluation": "test"}


def gtzan(root: Path) -> Iterator[auricle.Clip]:
    """It has no official split. Clips 0 to 9 of each genre are the test set."""
    genres = next(
        (root / name for name in ("genres", "genres_original", "Data/genres_original") if (root / name).is_dir()), root
    )
    for path in _audio_files(genres):
        if named := re.fullmatch(r"(.+)\.(\d+)", path.stem):
            yield auricle.Clip(str(path), split="test" if int(named[2]) < 10 else "train", labels={"answer": named[1]})
        else:
            yield auricle.Clip(str(path)).rejected("no answer", "GTZAN's files are named like blues.00000.au")


def clotho(root: Path) -> Iterator[auricle.Clip]:
    for table in sorted(root.glob("clotho_captions_*.csv")):
        name = table.stem.removeprefix("clotho_captions_")
        folders = [root / name, root / f"clotho_audio_{name}", root / f"clotho_audio_{name}" / name]
        # Some of its file names begin with a space, which a table's cell loses.
        files = {path.name.strip(): path for folder in folders for path in _audio_files(folder)}
        for source, cells in _rows(table, "file_name", "caption_1"):
            path = files.get(cells["file_name"], folders[0] / cells["file_name"])
            for caption in (cell for column, cell in cells.items() if column.startswith("caption_") and cell):
                yield auricle.Clip(str(path), "", SPLIT_NAMES.get(name, ""), labels={"answer": caption}, source=source)


def audiocaps(root: Path) -> Iterator[auricle.Clip]:
    """Downloaders name the audio by the video, with or without a Y and the times, or by the caption's ID."""
    files = {re.sub(r"(?<=.{11})(_\d+(\.\d+)?){1,2}$", "", path.stem): path for path in _audio_files(root)}
    for table in (path for name in ("train", "val", "test") if (path := root / f"{name}.csv").is_file()):
        rows = list(_rows(table, "audiocap_id", "youtube_id", "caption"))
        by_caption = {
            cells["youtube_id"]: files[cells["audiocap_id"]] for _, cells in rows if cells["audiocap_id"] in files
        }
        for source, cells in rows:
            video = cells["youtube_id"]
            path = (
                files.get(f"Y{video}") or files.get(video) or by_caption.get(video, root / table.stem / f"Y{video}.wav")
            )
            yield auricle.Clip(
                str(path), "", SPLIT_NAMES[table.stem], labels={"answer": cells["caption"]}, source=source
            )


def wavcaps(root: Path) -> Iterator[auricle.Clip]:
    """It has no split. Every blacklist applies, as those name the test clips of other corpora."""
    banned: set[tuple[str, str]] = set()
    for path in sorted(root.glob("json_files/blacklist/*.json")):
        content = _json(path)
        for collection, ids in content.items() if isinstance(content, dict) else [("", content)]:
            banned |= {(collection.lower(), _clip_name(name)) for name in ids}
    for listing in sorted(root.glob("json_files/*/*.json")):
        if (collection := listing.parent.name) == "blacklist":
            continue
        folder = root / "Zip_files" / collection
        files = {path.stem: path for path in _audio_files(folder)}  # the archives unpack into deep folders
        excluded = {name for of, name in banned if collection.lower().startswith(of)}
        try:
            entries = [(str(entry["id"]), str(entry["caption"])) for entry in _json(listing)["data"]]
        except (KeyError, TypeError):
            raise auricle.InputError(f"{listing} needs a `data` list of id and caption. Download it again.") from None
        for number, (name, caption) in enumerate(entries, 1):
            stem = name.removesuffix(".wav").removesuffix(".flac")
            path = files.get(stem, folder / f"{stem}.flac")
            clip = auricle.Clip(str(path), labels={"answer": caption}, source=f"{listing}, entry {number}")
            yield clip.rejected("blacklisted", "in json_files/blacklist") if _clip_name(name) in excluded else clip


def maestro(root: Path) -> Iterator[auricle.Clip]:
    for table in sorted(root.glob("maestro-v*.csv"))[-1:]:
        for source, cells in _rows(table, "split", "midi_filename", "audio_filename"):
            audio, notes = (str(root / cells[f"{kind}_filename"].replace("\\", "/")) for kind in ("audio", "midi"))
            yield auricle.Clip(
                audio, "", SPLIT_NAMES.get(cells["split"].lower(), ""), labels={"midi": notes}, source=source
            )


class Corpus(NamedTuple):
    task: str
    read: Callable[[Path], Iterator[auricle.Clip]] | None  # None leaves it to the library's scan
    signs: tuple[str, ...]  # any of these patterns tells its folder


CORPORA = {
    "maestro": Corpus("piano", maestro, ("maestro-v*.csv",)),
    "clotho": Corpus("captioning", clotho, ("clotho_captions_*.csv",)),
    "wavcaps": Corpus("captioning", wavcaps, ("json_files/*/*.json",)),
    "gtzan": Corpus("tagging", gtzan, ("genres*/*/*.00000.*", "Data/genres*/*/*.00000.*", "*/*.00000.*")),
    "audiocaps": Corpus("captioning", audiocaps, ()),
    "librispeech": Corpus("recognition", None, ()),
}


def recognise_layout(root: Path) -> str:
    """`table` is whatever the library's scan finds: tables, LibriSpeech, or audio with `.txt` or MIDI beside it."""
    for name, corpus in CORPORA.items():
        if any(any(root.glob(sign)) for sign in corpus.signs):
            return name
    tables = (path for name in ("train", "val", "test") if (path := root / f"{name}.csv").is_file())
    return "audiocaps" if any("audiocap_id" in Table(path, {"audiocap_id"}).columns for path in tables) else "table"


def _rows(path: Path, *needed: str) -> Iterator[tuple[str, dict[str, str]]]:
    table = Table(path, needed)
    if lacking := [name for name in needed if name not in table.columns]:
        raise auricle.InputError(f"{path} has no column called {lacking[0]}. Restore the published file.")
    return ((f"{path}, line {line}", cells) for line, cells in table)


def _audio_files(folder: Path) -> Iterator[Path]:
    folders = walk(str(folder)) if folder.is_dir() else ()
    return (Path(parent, name) for parent, names in folders for name in names if has_audio_suffix(name))


def _clip_name(name: object) -> str:
    """AudioSet's IDs come with and without a Y and a suffix."""
    stem = os.path.splitext(str(name))[0]
    return stem[1:] if len(stem) == 12 and stem.startswith("Y") else stem


def _json(path: Path) -> Any:
    try:
        return parse_json(read_text(path, _MAX_JSON_BYTES), path)
    except ValueError as error:
        raise auricle.InputError(f"{path} is not valid JSON ({error}). Download it again.") from None
