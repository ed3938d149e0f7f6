"""Whether a start is a new run, the rest of one, or would quietly turn it into another."""

import logging
import os
import uuid
from collections.abc import Collection, Mapping
from typing import Any

from auricle.errors import InputError
from auricle.hparams.settings import Settings
from auricle.training.changes import compare_hardware, compare_settings
from auricle.training.run_folder import RunFolder

log = logging.getLogger(__name__)

_DECIDE_RESULTS = ("max_steps", "max_epochs", "checkpoint", "best_metric", "best_is", "max_eval_batches")


class Restart:
    """Compares the settings with `run.json` as it is made, and refuses changes that lack the user's consent."""

    def __init__(self, run: RunFolder, settings: Settings, free_keys: Collection[str]) -> None:
        self.run, self.settings, self.values = run, settings, settings.values()
        self.record, self.begun = run.record(), run.has_begun()
        if self.record.get("saved") and not self.begun:
            raise InputError(
                f"{run.path} holds a run whose checkpoints are gone, and starting over would hide that. "
                "Restore its save/ folder, choose another output_folder, or delete this one."
            )
        self.before = self.record if self.begun else {}
        self.changes, self.accepted = compare_settings(
            self.before.get("settings", {}), settings.fingerprint(), free_keys, self.values["schedule_steps"]
        )
        self.consent([])

    def consent(self, more: list[str]) -> None:
        self.changes += more
        if self.changes and not self.values["accept_changes"]:
            listed = "".join(f"\n  {change}" for change in self.changes)
            raise InputError(
                f"{self.run.path} holds a run that began with other settings or data:{listed}\nRestore them, "
                "choose another output_folder, or carry on with the changes by adding --accept_changes=True."
            )

    def has_finished(self) -> bool:
        is_whole = self.run.results.exists() and self.run.export.exists()
        return self.record.get("finished") == what_decides_results(self.values) and is_whole and not self.changes

    def write_down(self, machine: dict[str, str] | None) -> None:
        """`machine` is None for a start that trains nothing."""
        earlier = self.before.get("hardware", {})
        accepted = self.accepted + [f"{change}. This is now another experiment." for change in self.changes]
        for line in accepted + compare_hardware(earlier, machine or earlier):
            log.warning("Accepted a change of %s", line)
        self.run.keep_copy_of(self.settings)
        self.run.update_record(
            id=self.record.get("id") or uuid.uuid4().hex[:16],
            recipe=self.settings.recipe_folder.name,
            settings=self.settings.fingerprint(),
            changed_settings=self.settings.changed_from_defaults(),
            schedule_steps=self.values["schedule_steps"],
            hardware=machine or earlier,
            data=data_locations(self.values),
            finished=None,
        )


def what_decides_results(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: values[key] for key in _DECIDE_RESULTS}


def data_locations(values: Mapping[str, Any]) -> dict[str, str | None]:
    keys = ("data_folder", "train_csv", "valid_csv", "test_csv")
    return {key: values[key] and os.path.abspath(values[key]) for key in keys}
