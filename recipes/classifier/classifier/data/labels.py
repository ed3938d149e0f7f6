"""Where a clip's labels, group and fold come from: a table's row, timed annotations, or the name of its folder."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import auricle
from auricle.data import column_name, data_root, file_of, parse_number, relative_name, split_named_by
from auricle.data.annotations import Selection, read_selections, read_timed_labels

from .class_columns import join_class_columns

LABEL_KEYS = (
    *("label_column", "label_separator", "background_labels", "fold_column", "valid_fold", "test_fold"),
    *("group_column", "raven_overlap", "raven_min_seconds", "raven_sliver", "birdnet_folders", "read_answers"),
)
LABEL_COLUMNS = ("label", "labels", "primary_label", "species", "scientific_name", "class", "category", "tags")
_BIRDNET_BACKGROUND = ("noise", "other", "background", "silence")
_SPELLINGS = {"yes": "yes y true 1", "no": "no n false 0", "unsure": "unsure u ?"}
_QUOTED = re.compile("\"([^\"]*)\"|'([^']*)'")


def class_name(text: object) -> str:
    """macOS spells accents in folder names differently from tables, and some spaces only look like spaces."""
    return unicodedata.normalize("NFC", " ".join(str(text).split()))


def labels_of(clip: auricle.Clip) -> list[str]:
    return json.loads(clip.labels["label"])


def parse_answer(cell: str, source: str) -> str:
    """One of yes, no and unsure, or nothing where no answer was given."""
    found = [answer for answer, spellings in _SPELLINGS.items() if cell.strip().lower() in spellings.split()]
    if cell.strip() and not found:
        raise auricle.InputError(
            f"{source}: the answer '{cell}' is not yes, no or unsure. Correct it. To train on a table whose `answer` "
            "means something else, add --read_answers=False."
        )
    return found[0] if found else ""


def classes_asked_about(clip: auricle.Clip) -> list[str]:
    """If there are any, nothing is known of the clip's other classes."""
    return json.loads(clip.labels.get("about") or "[]")


class _Said(NamedTuple):
    """What one row or folder says of a clip."""

    present: list[str]
    about: list[str]  # if not empty, it speaks of these classes only


class Labeller:
    """The `annotate` of one data set's scan. Afterwards `selections` holds what its timed files said."""

    def __init__(self, hparams: Mapping[str, Any], split: str | None) -> None:
        self.hparams = hparams
        self.split = split
        self.root = data_root(hparams)
        self.background = {class_name(label).lower() for label in hparams["background_labels"]}
        self.folds = {_fold(fold): split for split in ("valid", "test") if (fold := hparams[f"{split}_fold"])}
        self.selections: dict[str, dict[str, Selection]] = {}
        self._kind_of_files = ""  # that gave them
        self._has_split_folders = False
        self._told: set[str] = set()

    def encode(self, labels: Iterable[str]) -> str:
        names = {name for name in map(class_name, labels) if name and name.lower() not in self.background}
        return json.dumps(sorted(names), ensure_ascii=False)

    def __call__(self, listed: Iterator[auricle.Clip]) -> Iterator[auricle.Clip]:
        clips: list[auricle.Clip] = []
        for clip in listed:
            if clip.reason in ("", "listed twice"):  # a table may have one row per label
                if self._answer(clip) in (None, "yes", "no"):
                    clips.append(clip)
                else:
                    yield clip.superseded(self._answer(clip) or "unanswered", "that is neither yes nor no")
            else:
                yield clip
        if not self.hparams["label_column"]:
            self._join_class_columns(clips)
        columns = sorted({column for clip in clips if (column := self._label_column(clip)) in clip.labels})
        if self.hparams["data_folder"] and not columns:
            paths = {clip.path for clip in clips}
            self.selections = self.read_selections(sorted(paths))
            if not any(clip.source for clip in clips):  # tables may name recordings that lie elsewhere
                elsewhere = {path: rows for path, rows in self.selections.items() if path not in paths}
                clips += [auricle.Clip(path, source=next(iter(rows), "")) for path, rows in elsewhere.items()]
        origin = self._kind_of_files or (f"the column {columns[0]}" if columns else "folder names")
        auricle.log.info("The labels in %s come from %s.", self.root, origin)
        self._has_split_folders = any(all(self._folders(clip)) for clip in clips)

        all_said = [self._said(clip) for clip in clips]
        for clip, said in zip(clips, all_said, strict=True):
            clip.split = self.split or self._true_split(clip, said.present if said else [])
            if said is None:
                clip.reason = "no label"
                clip.detail = f"labels come from {origin}, and it has none"
        if self.folds and not self.split:
            self._assign_folds(clips)
        rows = defaultdict(list)
        for clip, said in zip(clips, all_said, strict=True):
            rows[clip.stretch].append((clip, said or _Said([], [])))
        yield from map(self._merged, rows.values())

    def read_selections(self, paths: list[str]) -> dict[str, dict[str, Selection]]:
        """A recording's Raven tables come before its other files."""
        tier = self.hparams["tier"]
        tiers = [tier] if isinstance(tier, str) else list(map(str, tier or []))
        raven = read_selections(self.root, paths, self.hparams["label_column"])
        others = read_timed_labels(self.root, tiers) if self.hparams["use_listings"] else {}
        if others.keys() - raven.keys():
            self._kind_of_files = "timed annotations (with --use_listings=False, from folder names)"
        elif raven:
            self._kind_of_files = "Raven tables"
        return others | raven

    def _join_class_columns(self, clips: list[auricle.Clip]) -> None:
        """A table with no column of labels may have a column of 0 and 1 for each class, as OpenSoundscape's have."""
        tables = defaultdict(list)
        for clip in clips:
            if clip.source and not self._label_column(clip):
                tables[clip.source.rpartition(", line")[0]].append(clip)
        others = {column_name(self.hparams[key] or "") for key in ("fold_column", "group_column", "split_column")}
        for table, rows in tables.items():
            if table:
                join_class_columns(Path(table), rows, others)

    def _merged(self, rows: list[tuple[auricle.Clip, _Said]]) -> auricle.Clip:
        """The rows that name the same audio, as one clip."""
        first = rows[0][0]
        present = {class_name(name): clip for clip, said in rows for name in said.present}
        for clip, said in rows:
            if first.split != clip.split:
                raise auricle.InputError(
                    f"{clip.source}: this {clip.split} clip is also in {first.split}, at {first.source}. Keep one row."
                )
            if not said.present and (disputed := [name for name in map(class_name, said.about) if name in present]):
                raise auricle.InputError(
                    f"{clip.source} says no to '{disputed[0]}', and {present[disputed[0]].source} yes. Keep one row."
                )
        if first.reason == "listed twice":  # the row before it had no answer
            first.reason = first.detail = ""
        if not first.reason and self.hparams["group_column"]:
            first.group = self._cell(first, "group_column")
        if first.speaker in present:  # a model of voices must meet each in training
            first.speaker = ""
        first.origins = {kind: value for kind, value in first.origins.items() if value not in present}
        first.labels = {"label": self.encode(present)}
        if all(said.about for _, said in rows):
            first.labels["about"] = self.encode(name for _, said in rows for name in said.about)
        return first

    def _answer(self, clip: auricle.Clip) -> str | None:
        """None unless its row is one of a table of answers."""
        if "answer" not in clip.labels or self._label_column(clip) in ("", "answer"):
            return None
        return parse_answer(clip.labels["answer"], clip.source) if self.hparams["read_answers"] else None

    def _said(self, clip: auricle.Clip) -> _Said | None:
        if (names := self._labels(clip)) is None:
            return None
        if answer := self._answer(clip):
            asked = [self._label_cell(clip)]
            if self.encode(asked) == "[]":
                raise auricle.InputError(f"{clip.source}: an answer needs the class that it is about. Add its label.")
            return _Said(asked if answer == "yes" else [], asked)
        is_folder = names and not self._label_column(clip)
        return self._as_birdnet_reads(names[0]) if is_folder and self.hparams["birdnet_folders"] else _Said(names, [])

    def _as_birdnet_reads(self, folder: str) -> _Said:
        names = [name for name in folder.removeprefix("-").split(",") if name.strip()]
        names = [name for name in names if class_name(name).lower() not in _BIRDNET_BACKGROUND]
        said = _Said([], names) if folder.startswith("-") else _Said(names, [])
        if said.present != [folder] and folder not in self._told:
            self._told.add(folder)
            meaning = " and ".join(said.present) or "no " + (" or ".join(said.about) or "class")
            auricle.log.info("The folder '%s' holds %s. With --birdnet_folders=False it is a class.", folder, meaning)
        return said

    def _label_cell(self, clip: auricle.Clip) -> str:
        column = self._label_column(clip)
        return clip.labels[column] if column in clip.labels else self._cell(clip, "label_column")

    def _label_column(self, clip: auricle.Clip) -> str:
        chosen = self.hparams["label_column"]
        return column_name(chosen) if chosen else next((name for name in LABEL_COLUMNS if name in clip.labels), "")

    def _folders(self, clip: auricle.Clip) -> tuple[str, tuple[str, ...]]:
        """The top folder if it is named like a split, and the folders after that."""
        folders = Path(relative_name(clip.path, self.root)).parts[:-1]
        return (folders[0], folders[1:]) if folders and split_named_by(folders[0]) else ("", folders)

    def _labels(self, clip: auricle.Clip) -> list[str] | None:
        if self.selections:
            return [] if clip.path in self.selections else None  # its windows get theirs once it is measured
        if self._label_column(clip):
            return _split_cell(self._label_cell(clip), self.hparams["label_separator"])
        if clip.source:
            raise auricle.InputError(
                f"{clip.source}: there is no column called {', '.join(LABEL_COLUMNS)}. The columns are: "
                f"{', '.join(clip.labels)}. Name the right one with --label_column."
            )
        top, below = self._folders(clip)
        # With no class folders inside split folders, "train" is the vehicle.
        return [below[0]] if below else [top] if top and not self._has_split_folders else None

    def _true_split(self, clip: auricle.Clip, labels: list[str]) -> str:
        """Undo a split that came from a folder which is really a class, such as "train"."""
        split_column = self.hparams["split_column"]
        is_from_cell = split_column and clip.labels.get(column_name(split_column))
        is_from_shard = file_of(clip.path) != clip.path
        table = Path(clip.source.rpartition(", line")[0] or clip.source.rpartition(", entry")[0])
        is_from_table = clip.source and (
            self.hparams.get(f"{clip.split}_csv") or split_named_by(*re.split(r"[\W_]+", table.stem))
        )
        if is_from_cell or is_from_shard or is_from_table:
            return clip.split
        inmost_first = list(reversed(Path(relative_name(clip.path, self.root)).parts[:-1]))
        for label in set(labels) & set(inmost_first):
            inmost_first.remove(label)
        named = split_named_by(*reversed(inmost_first))
        return named if self.hparams["use_split_folders"] and "/" not in inmost_first else ""

    def _assign_folds(self, clips: list[auricle.Clip]) -> None:
        sides: dict[str, auricle.Clip] = {}
        for clip in clips:
            clip.split = self.folds.get(_fold(self._cell(clip, "fold_column")), "train")
            group = (self.hparams["group_column"] and self._cell(clip, "group_column")) or clip.path
            if (other := sides.setdefault(group, clip)).split != clip.split:
                raise auricle.InputError(
                    f"{clip.source}: '{group}' is in the {clip.split} fold here, and in {other.split} at "
                    f"{other.source}, so the scores would flatter the model. Give all its rows one fold."
                )
        for fold, split in self.folds.items():
            if not any(clip.split == split for clip in clips):
                known = sorted({self._cell(clip, "fold_column") for clip in clips})
                raise auricle.InputError(f"{split}_fold={fold}: no row has that fold. There are: {', '.join(known)}.")

    def _cell(self, clip: auricle.Clip, key: str) -> str:
        name = self.hparams[key]
        if column_name(name) not in clip.labels:
            where = f"{clip.source} has only {', '.join(clip.labels)}" if clip.source else f"no table lists {clip.path}"
            raise auricle.InputError(f"{key}={name}, and {where}. Give --train_csv a table with that column.")
        return clip.labels[column_name(name)]


def _fold(text: str) -> str:
    """A spreadsheet may have saved fold 5 as 5.0 or 05."""
    number = parse_number(text)
    return text.lower() if number is None else f"{number:g}"


def _split_cell(cell: str, separator: str) -> list[str]:
    if cell.startswith("[") and cell.endswith("]"):  # a list, as JSON, pandas or NumPy write it
        if quoted := _QUOTED.findall(cell):
            return [json.loads(f'"{double}"') if "\\u" in double else double or single for double, single in quoted]
        return cell[1:-1].split("," if "," in cell else None)
    return cell.split(separator) if separator else [cell]
