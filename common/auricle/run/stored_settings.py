"""The settings that a run began with, read as today's code understands them."""

import logging
from collections.abc import Collection, Mapping
from contextlib import suppress

from yaml import Node

from auricle.config.document import LIBRARY_DEFAULTS
from auricle.config.keys import library_keys
from auricle.config.meaning import meaning
from auricle.config.nodes import compose, is_code, node_of, references, serialise
from auricle.config.settings import Settings
from auricle.errors import InputError
from auricle.run.folder import RunFolder
from auricle.shipped import is_shipped

log = logging.getLogger(__name__)

_RETENTION_KEYS = ("milestone_every", "keep_checkpoints")  # leaving one out must not delete checkpoints


def parts_as_yaml(settings: Settings) -> dict[str, str]:
    return {key: serialise({key: each.node}) for key, each in settings.options.items() if is_code(each.node)}


class StoredSettings:
    """`added` gives what a run that lacks a key did, and `renamed` today's key for an old one."""

    def __init__(
        self, run: RunFolder, settings: Settings, added: Mapping[str, object], renamed: Mapping[str, str]
    ) -> None:
        self.run = run
        self.settings = settings
        self.added = {**library_keys().before, **added}
        recorded = run.record().get("settings", {})
        nodes = {key: node_of(value) for key, value in recorded.items()} | self._recorded_parts(recorded)
        self.lacked = {key for key in self.added if recorded and key not in recorded}
        self.written = {key: self.added[key] for key in self.lacked} | dict(recorded)
        self.nodes = {key: node_of(self.added[key]) for key in self.lacked} | nodes
        for old, new in renamed.items():
            if old in recorded:
                self.written[new] = recorded[old]
                self.nodes[new] = nodes[old]

    def differences(self) -> dict[str, tuple[object, object]]:
        """The keys that mean something else now, each as it was written then and now."""
        now = self.settings.fingerprint()
        return {
            key: (self.written[key], now[key])
            for key in now
            if key in self.written and self.written[key] != now[key] and not self._means_the_same(key, now[key])
        }

    def new_keys(self) -> list[str]:
        """Those that the run lacks, and whose earlier behaviour nobody has declared."""
        options = self.settings.options
        return [
            key
            for key in options
            if self.written and key not in self.written and options[key].declared_in != LIBRARY_DEFAULTS
        ]

    def take(self, key: str) -> None:
        """Give the settings the run's own value."""
        self.settings.set_node(key, self.nodes[key])
        for name in references(self.nodes[key]) - self.settings.options.keys():
            self.take(name)

    def keep_defaults(self, harmless: Collection[str]) -> None:
        """Where Auricle's defaults have changed since the run began, go on with the run's."""
        first = self._first_defaults()
        kept = []
        for key, (then, now) in self.differences().items():
            if not self.settings.is_default(key):
                continue
            was_default = key in self.lacked or (key in first and first[key] == then)
            if key in _RETENTION_KEYS or (was_default and key not in harmless):
                self.take(key)
                kept.append(f"{key}={then} (the default is {now})" if not is_code(self.nodes[key]) else key)
        if kept:
            log.warning(
                "This run keeps what it began with: %s. To change one, give it on the command line.", ", ".join(kept)
            )

    def take_model_settings(self, exempt: Collection[str]) -> None:
        """Make the settings build the run's own model: its weights may well load into one that computes otherwise."""
        options = self.settings.options
        differing = {}
        for key, change in self.differences().items():
            shapes_model = options[key].declared_in != LIBRARY_DEFAULTS or key in ("init_from", "ema_decay")
            if shapes_model and key not in (*exempt, "batch_size", "micro_batch_size"):
                differing[key] = change
        typed = [
            f"\n  {key}: {then} -> {now}" for key, (then, now) in differing.items() if key in self.settings.overridden
        ]
        if typed and not self.settings.plain.accept_changes:
            raise InputError(
                f"{self.run.path} holds a model that was trained with other settings:{''.join(typed)}\nLeave those "
                "options out, choose another output_folder to score another model, or use them anyway by adding "
                "--accept_changes=True."
            )
        if taken := [key for key in differing if key not in self.settings.overridden]:
            for key in taken:
                self.take(key)
            log.info("Taken from the run's own settings: %s.", ", ".join(taken))

    def _means_the_same(self, key: str, written_now: object) -> bool:
        """Both sides refer to today's plain values, so that a change shows once, at its source."""
        then = self.nodes[key]
        now = self.settings.options[key].node
        if not (is_code(then) or is_code(now)) or "!include:" in str(written_now):
            return False
        both = self.settings.copy()
        for name in self.nodes.keys() - both.options.keys():
            both.set_node(name, self.nodes[name])
        return meaning(both.resolved(then)) == meaning(both.resolved(now))

    def _recorded_parts(self, recorded: Mapping[str, object]) -> dict[str, Node]:
        if (parts := self.run.record().get("parts")) is not None:
            mappings = {key: compose(text, str(self.run.path / "run.json")) for key, text in parts.items()}
            return {key: mapping.value[0][1] for key, mapping in mappings.items() if mapping}
        with suppress(InputError):  # the first release kept them only in hyperparams.yaml, which may be edited
            stored = Settings(self.run.path / "hyperparams.yaml", self.settings.recipe_folder)
            intact = [key for key, written in stored.fingerprint().items() if recorded.get(key) == written]
            return {key: stored.options[key].node for key in intact if is_code(stored.options[key].node)}
        return {}

    def _first_defaults(self) -> dict[str, object]:
        """What the shipped YAML that is in use said when the run began, from the run's copy of it."""
        shipped = [path for path in self.settings.files if is_shipped(path)]
        defaults: dict[str, object] = {}
        with suppress(InputError):
            if shipped:
                first = Settings(self.run.path / "recipe/hparams" / shipped[-1].name, self.run.path / "recipe")
                for key, option in first.options.items():
                    if option.node.tag == "!PLACEHOLDER":
                        first.set(key, None)
                defaults = first.fingerprint()
        return self.added | defaults
