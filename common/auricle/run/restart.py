"""Whether a start is a new run, the rest of one, or would quietly turn it into another."""

import logging
import os
import uuid
from collections.abc import Collection

from auricle.config.keys import library_keys
from auricle.config.settings import Settings
from auricle.errors import InputError
from auricle.options import Options
from auricle.run.card import command_of
from auricle.run.changes import compare_hardware, compare_settings
from auricle.run.data_changes import manifest_digests
from auricle.run.folder import Record, RunFolder
from auricle.run.source_copy import keep_source
from auricle.run.stored_settings import StoredSettings, parts_as_yaml

log = logging.getLogger(__name__)


class Restart:
    """Compares the settings with the run's as it is made, and refuses changes that lack the user's consent."""

    def __init__(
        self, run: RunFolder, settings: Settings, begun: StoredSettings | None, free_keys: Collection[str]
    ) -> None:
        self.run = run
        self.settings = settings
        self.free_keys = free_keys
        record = run.record()
        if record.get("saved") and not begun:
            raise InputError(
                f"{run.path} holds a run whose checkpoints are gone, and starting over would hide that. "
                "Restore its save/ folder, choose another output_folder, or delete this one."
            )
        self.id = record.get("id") or uuid.uuid4().hex[:16]
        self.before = record if begun else Record()
        self.changes, self.accepted = compare_settings(begun, free_keys) if begun else ([], [])
        self.may_export_otherwise = bool(begun and begun.differences().keys() & set(free_keys))
        self.consent([])

    def consent(self, more: list[str]) -> None:
        self.changes += more
        if self.changes and not self.settings.plain.accept_changes:
            listed = "".join(f"\n  {change}" for change in self.changes)
            raise InputError(
                f"{self.run.path} holds a run that began with other settings or data:{listed}\nRestore them, "
                "choose another output_folder, or carry on with the changes by adding --accept_changes=True."
            )

    def has_finished(self) -> bool:
        is_whole = self.run.results.exists() and self.run.export.exists()
        is_same = not self.changes and not self.may_export_otherwise
        return self.before.get("finished") == self.what_decides_results() and is_whole and is_same

    def what_decides_results(self) -> dict[str, object]:
        """Besides the weights. A file that one of the recipe's free keys names counts too, by its size and time."""
        values = self.settings.values()
        paths = {
            key: path for key in self.free_keys if isinstance(path := values.get(key), str) and os.path.isfile(path)
        }
        files = {key: [os.path.getsize(path), os.path.getmtime(path)] for key, path in paths.items()}
        return {key: values[key] for key in sorted(library_keys().rescoring)} | files

    def milestones(self) -> list[int]:
        """The steps that earlier starts promised to keep, whatever milestone_every is now."""
        every = self.before.get("settings", {}).get("milestone_every")
        reached = [step for step in self.run.checkpoint_steps() if isinstance(every, int) and step % every == 0]
        return sorted({*self.before.get("milestones", []), *reached})

    def write_down(self, more: Record) -> None:
        settings = self.settings
        earlier = self.before.get("hardware", {})
        accepted = self.accepted + [f"{change}. This is now another experiment." for change in self.changes]
        for line in accepted + compare_hardware(earlier, more.get("hardware", earlier)):
            log.warning("Accepted a change of %s", line)
        self._write_settings()
        record = Record(
            id=self.id,
            recipe=settings.recipe_folder.name,
            command=self._command(),
            settings=settings.fingerprint(),
            parts=parts_as_yaml(settings),
            changed_settings=settings.changed_from_defaults(),
            schedule_steps=settings.plain.schedule_steps,
            data=data_locations(settings.plain),
            manifests=manifest_digests(self.run.manifests),
            milestones=self.milestones(),
            finished=None,
        )
        self.run.update_record(**record | keep_source(self.run, settings.recipe_folder, self.before) | more)

    def _command(self) -> str:
        """The first start's, for as long as the settings mean the same."""
        is_same = self.before.get("command") and not (self.changes or self.accepted)
        return self.before["command"] if is_same else command_of(self.settings)

    def _write_settings(self) -> None:
        """People edit this file to restart from it. What the run compares with is in `run.json`."""
        path = self.run.path / "hyperparams.yaml"
        if self.run.outputs.edited(path.name) and not self.run.overwrite:
            if path.resolve() != self.settings.path.resolve():
                log.warning("%s was edited, and is left as it is. It counts only if you give it as the YAML.", path)
        else:
            lasting = self.settings.copy()
            for permission in ("overwrite", "accept_changes"):  # they were for this start only
                lasting.set(permission, False)
            self.run.outputs.write_text(path.name, lasting.as_yaml())


def data_locations(options: Options) -> dict[str, str | None]:
    paths = {"data_folder": options.data_folder, "train_csv": options.train_csv}
    paths |= {"valid_csv": options.valid_csv, "test_csv": options.test_csv}
    return {key: path and os.path.abspath(path) for key, path in paths.items()}
