"""Running a recipe's `prepare` only when its inputs changed, and never past the user's edits or consent."""

import logging
import os
import shutil
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO, NotRequired, TypedDict, cast

import numpy as np

from auricle.config.keys import library_keys
from auricle.config.tracking import Tracked
from auricle.data.clip import SPLITS, TRAINED_ON, UNLABELLED, Clip
from auricle.data.file_facts import CACHE_NAME
from auricle.data.held_out import TRAINED_FINGERPRINTS, with_trained_apart, without_held_out
from auricle.data.manifest import Manifest, data_root, given_tables, index_large_manifests
from auricle.data.manifest_writing import REPAIRED, Counts, describe_data, write_manifests
from auricle.data.speakers import Speakers
from auricle.data.split_record import BEGUN_SIDES, SPLIT_KEYS, Sides
from auricle.errors import InputError
from auricle.files.atomic import read_json, remove_folder, scratch_folder, staged_folder, write_json
from auricle.options import Options
from auricle.run.data_changes import MANIFESTS, compare_data, listed, manifest_digests
from auricle.run.fingerprints import (
    RECORDINGS,
    digest_of_folder,
    digest_of_others,
    digest_of_table,
    fingerprint_recordings,
)
from auricle.run.folder import RunFolder
from auricle.run.restart import Restart

log = logging.getLogger(__name__)

Prepare = Callable[[Mapping[str, Any]], Iterable[Clip]]
_LOCATIONS = {"mode", "data_folder", "output_folder", *(f"{split}_csv" for split in SPLITS)}
_SCANNER = 3  # counts the releases whose scan makes other manifests of the same files
_DECIDE_THE_SPLIT = (*SPLIT_KEYS, "use_split_folders", "split_column", "stratify", "datasets")
_EARLIER = ".manifests-before"  # a begun run's own, until the start that replaced them has gone well


class Inputs(TypedDict):
    files: str
    tables: dict[str, str]
    unlabelled: NotRequired[str]


class Summary(Counts):
    """`manifests/summary.json`."""

    inputs: Inputs
    others: NotRequired[str | None]
    settings: dict[str, object]  # those that `prepare` read: only they can make the manifests stale
    for_training: bool
    scanner: NotRequired[int]
    speakers: NotRequired[dict[str, str]]  # whether those of each held-out split are new, known or unknown
    trained_speakers: NotRequired[list[str]]
    differs_from_scan: NotRequired[bool]  # an earlier scanner's manifests were kept


class Preparation:
    """A run's manifests, and whether they still describe the data that `values` name.

    For an evaluation, `model_run` is the run that trained the model, if that is at hand.
    """

    def __init__(
        self, prepare: Prepare, values: Mapping[str, object], run: RunFolder, model_run: RunFolder | None = None
    ) -> None:
        self.model_run = model_run
        self.prepare = prepare
        self.values = values
        self.options = Options(values)
        self.run = run
        self.folder = run.manifests
        self.root = data_root(values)
        self.summary = read_summary(self.folder)
        tables = {split: digest_of_table(table) for split, table in given_tables(values).items()}
        files = self._digest_of_folder("files", self.root if self.options.data_folder else None)
        self.inputs = Inputs(files=files, tables=tables)
        if unlabelled := values.get("unlabelled_folder"):  # a key of the recipes that take one
            self.inputs["unlabelled"] = self._digest_of_folder("unlabelled", str(unlabelled))

    def _digest_of_folder(self, name: str, folder: str | None) -> str:
        stored = self.summary["inputs"].get(name) if self.summary and not self.options.recheck_data else None
        return str(stored or digest_of_folder(folder if folder and os.path.isdir(folder) else None))

    def is_current(self) -> bool:
        summary = self.summary
        if not summary or not self._has_work(summary):
            return False
        if not summary.get("for_training", True) and not self.options.only_scores:
            return False  # an evaluation holds nothing out
        if summary["inputs"] != self.inputs or self.changed_settings():
            return False
        if summary.get("differs_from_scan") and self.options.accept_changes:
            return False
        others = summary.get("others")
        return not (others and self.options.recheck_data) or others == self._digest_of_others(self.folder)

    def changed_settings(self) -> list[str]:
        read = {**library_keys().before, **self.summary["settings"]} if self.summary else {}
        changed = [key for key, value in read.items() if self.values.get(key) != value]
        if self.run.has_begun():  # a probe may join a run, whose training data then stays as it is
            changed = [key for key in changed if key != "probe_folder"]
        return [key for key in changed if key != "verify_audio" or self.options.verify_audio]

    def refresh(self, restart: Restart | None = None) -> Summary:
        """Prepare again if need be. `restart` is given for a run that has begun, and may refuse the changes."""
        self._notice_edits(restart)
        summary = self.summary if self.summary and self.is_current() else self._prepare_anew(restart)
        if not (self.folder / RECORDINGS).exists():  # the first release did not write it
            with self.run.outputs.file(f"manifests/{RECORDINGS}") as file:
                np.save(file, self._fingerprints(self.folder))
            summary["others"] = self._digest_of_others(self.folder)
            self.run.outputs.write_json("manifests/summary.json", summary)
        log.info(describe_data(summary, self.folder))
        if not self._has_work(summary):
            raise InputError(self._why_empty(summary))
        if restart is None and (why := self._why_unusable(summary)):
            raise InputError(why)
        index_large_manifests(self.folder)
        return summary

    def _notice_edits(self, restart: Restart | None) -> None:
        if not self.summary:
            return
        if restart and (expected := restart.before.get("manifests")):
            now = manifest_digests(self.folder)
            edited = [name for name in MANIFESTS if now.get(name) != expected.get(name)]
        else:
            edited = [name for name in MANIFESTS if self.run.outputs.edited(f"manifests/{name}")]
        for name in edited:
            if not len(Manifest(self.folder / name, self.root)) and name == "train.csv":
                raise InputError(f"{self.folder / name} has no rows. Delete it, and the run writes it anew.")
            log.warning("%s was edited.", self.folder / name)
        if restart and edited:
            restart.consent(
                [f"data: manifests/{name} was edited; delete it to have it written anew" for name in edited]
            )

    def _prepare_anew(self, restart: Restart | None) -> Summary:
        with scratch_folder(self.run.path / ".scan.partial") as fresh:
            summary = self._scan_into(fresh)
            if restart and self.summary and self._plan_stays(self.summary, fresh, restart):
                self.summary["inputs"] = summary["inputs"]
                self.summary["settings"] = summary["settings"]
                self.summary["others"] = self._digest_of_others(self.folder)
                self.run.outputs.write_json("manifests/summary.json", self.summary)
                return self.summary
            if restart and not self.summary:
                self._compare_with_record(fresh, restart)
            self.run.outputs.check(self.run.outputs.edited("manifests"))
            if restart and self.summary:
                with staged_folder(self.run.path / _EARLIER) as backup:
                    _copy_manifests(self.folder, backup)
            with self.run.outputs.subfolder("manifests") as staging:
                for path in fresh.iterdir():
                    shutil.move(path, staging)
        return summary

    def _scan_into(self, folder: Path) -> Summary:
        tracked = Tracked({**self.values, BEGUN_SIDES: self._sides_of_begun_run()}, read=set(library_keys().before))
        speakers = Speakers()
        try:
            with closing(self._without_leaks(self.prepare(tracked), folder)) as clips:
                counts = write_manifests(speakers.noting(clips), folder, self.root)
        except MemoryError:
            raise InputError(
                f"Out of memory while listing {self.root}. Split the data, or pack it into shards."
            ) from None
        trained_speakers = self._speakers_of_model() if self.options.only_scores else sorted(speakers.by_split["train"])
        np.save(folder / RECORDINGS, self._fingerprints(folder))
        summary = Summary(
            **counts,
            inputs=self.inputs,
            others=self._digest_of_others(folder),
            settings={key: value for key, value in self.values.items() if key in tracked.read - _LOCATIONS},
            for_training=not self.options.only_scores,
            scanner=_SCANNER,
            speakers=speakers.against(trained_speakers),
            trained_speakers=trained_speakers,
        )
        write_json(folder / "summary.json", summary)
        return summary

    def _sides_of_begun_run(self) -> Sides | None:
        """A file that comes or goes must not move the others."""
        run = self.model_run or self.run
        summary = read_summary(run.manifests)
        if not summary or not run.has_begun() or self.options.only_scores:
            return None
        then = summary["settings"]
        if any(then.get(key, self.values.get(key)) != self.values.get(key) for key in _DECIDE_THE_SPLIT):
            return None
        return Sides.of(clip for split in SPLITS for clip in Manifest(run.manifests / f"{split}.csv", self.root))

    def _without_leaks(self, clips: Iterable[Clip], folder: Path) -> Generator[Clip, None, None]:
        if not self.options.only_scores:
            with open(folder / TRAINED_FINGERPRINTS, "wb") as fingerprints:
                self._add_earlier_fingerprints(fingerprints)
                yield from without_held_out(clips, self.options, fingerprints)
        elif self.model_run is None:
            yield from clips
        else:
            stored = self.model_run.manifests / TRAINED_FINGERPRINTS
            has_fingerprints = self.options.match_held_out == "sound" and stored.is_file() and stored.stat().st_size > 0
            yield from with_trained_apart(
                clips, self.options, stored if has_fingerprints else None, _trained_clips(self.model_run)
            )

    def _add_earlier_fingerprints(self, fingerprints: BinaryIO) -> None:
        """A run does not forget audio that has left its data."""
        if self.run.has_begun() and (self.folder / TRAINED_FINGERPRINTS).is_file():
            with open(self.folder / TRAINED_FINGERPRINTS, "rb") as earlier:
                shutil.copyfileobj(earlier, fingerprints)

    def _speakers_of_model(self) -> list[str]:
        summary = read_summary(self.model_run.manifests) if self.model_run else None
        return summary.get("trained_speakers", []) if summary else []

    def _plan_stays(self, stored: Summary, fresh: Path, restart: Restart) -> bool:
        tables_changed = stored["inputs"]["tables"] != self.inputs["tables"]
        changes = compare_data(self.folder, fresh, tables_changed)
        settings_changed = set(self.changed_settings()) - {"verify_audio", "encoding"}
        is_users_doing = tables_changed or changes.are_replaced or settings_changed or self.options.accept_changes
        if changes.need_consent and stored.get("scanner") != _SCANNER and not is_users_doing:
            log.warning(
                "This run keeps the manifests that an earlier Auricle made. A new scan differs, and "
                "--accept_changes=True would take it:\n  %s",
                "\n  ".join(changes.need_consent),
            )
            stored["differs_from_scan"] = True
            return True
        restart.consent(changes.need_consent)
        if changes.need_consent or settings_changed:
            return False
        if changes.lost:
            lost = listed("clips are gone or unreadable", changes.lost)
            log.warning("%s. The plan stays as it was, and they add nothing to it.", lost)
        stored["scanner"] = _SCANNER
        stored["differs_from_scan"] = False
        return True

    def _compare_with_record(self, fresh: Path, restart: Restart) -> None:
        expected = restart.before.get("manifests")
        if expected is None:
            log.warning("The run's manifests were deleted, so whether the data is still the same cannot be checked.")
        elif expected != manifest_digests(fresh):
            restart.consent(["data: the run's manifests were deleted, and the data no longer gives the same ones"])
        else:
            log.warning("The run's manifests were deleted. The data gives the same ones again.")

    def _fingerprints(self, folder: Path) -> np.ndarray:
        return fingerprint_recordings(folder, self.root, self.run.path / CACHE_NAME)

    def _digest_of_others(self, folder: Path) -> str | None:
        return digest_of_others(folder, self.root, is_walked=bool(self.options.data_folder))

    def _has_work(self, summary: Summary) -> bool:
        splits = ("valid", "test", TRAINED_ON) if self.options.only_scores else ("train",)
        return any(summary["kept"][split]["clips"] for split in splits if split in summary["kept"])

    def _why_unusable(self, summary: Summary) -> str:
        folder = self.values.get("unlabelled_folder")
        if folder and not self.options.only_scores and UNLABELLED not in summary["kept"]:
            return f"unlabelled_folder {folder} has no usable audio besides what is labelled or held out. Give another."
        for split, table in self.options.tables.items() if TRAINED_ON not in summary["kept"] else ():
            if split != "train" and not summary["kept"][split]["clips"]:
                causes = "; ".join(_causes(summary)) or "it has no rows"
                return f"{split}_csv={table} has no usable row. Left out: {causes}. Mend it, or leave it out."
        return ""

    def _why_empty(self, summary: Summary) -> str:
        purpose = "evaluate" if self.options.only_scores else "train"
        causes = _causes(summary)
        if others := [split for split, amount in summary["kept"].items() if amount["clips"] and split != UNLABELLED]:
            causes.append(f"all usable clips are in {' and '.join(others)}, which --use_split_folders=False ignores")
        if not causes and (table := self.options.tables.get("train")):
            return f"There is nothing to {purpose} on: train_csv={table} has no rows. Add one for each clip."
        if not causes:
            return f"There is nothing to {purpose} on: no audio was found in {self.root}. Check data_folder."
        why = "; ".join(causes)
        return f"There is nothing left to {purpose} on in {self.root}: {why}. See {self.folder}/rejected.csv."


def read_summary(folder: Path) -> Summary | None:
    """None unless the manifests are all there."""
    with suppress(ValueError):
        summary = read_json(folder / "summary.json")
        if "inputs" in summary and all((folder / f"{split}.csv").is_file() for split in summary.get("kept", SPLITS)):
            return cast(Summary, summary)
    return None


def _trained_clips(run: RunFolder) -> Iterator[Clip]:
    """Where they lay when the run last trained."""
    locations = run.record().get("data", {})
    tables = (os.path.dirname(table) for key, table in locations.items() if table and key != "data_folder")
    root = locations.get("data_folder") or next(tables, "")
    for path in (run.manifests / f"{split}.csv" for split in ("train", UNLABELLED)):
        if path.is_file():
            yield from Manifest(path, root)


def settle_manifests(run: RunFolder, is_recorded: bool = False) -> None:
    """If a start replaced a begun run's manifests and never got as far as its record, put them back."""
    backup = run.path / _EARLIER
    if backup.exists():
        recorded = run.record().get("manifests")
        # Where the same clips came out, only the summary tells the two apart.
        if not is_recorded and (recorded != manifest_digests(run.manifests) or recorded == manifest_digests(backup)):
            with run.outputs.subfolder("manifests") as staging:
                _copy_manifests(backup, staging)
        remove_folder(backup)


def _copy_manifests(source: Path, target: Path) -> None:
    for name in (*MANIFESTS, RECORDINGS, REPAIRED, TRAINED_FINGERPRINTS, "rejected.csv", "summary.json"):
        if (source / name).exists():
            shutil.copyfile(source / name, target / name)


def _causes(counts: Counts) -> list[str]:
    rejected = sorted(counts["rejected"].items(), key=lambda item: -item[1]["clips"])
    return [f"{amount['clips']} {reason} ({amount.get('example')})" for reason, amount in rejected]
