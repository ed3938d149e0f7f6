"""A run's settings: checked as plain values first, and built into objects only when asked."""

import copy
import difflib
import inspect
import io
import pydoc
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from hyperpyyaml import load_hyperpyyaml
from hyperpyyaml.core import parse_arithmetic
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from auricle.config.document import LIBRARY_DEFAULTS, Option, files_of, read_options
from auricle.config.history import upgraded
from auricle.config.nodes import (
    CALLS,
    REFERENCE,
    STANDARD_TAG,
    canonical,
    compose,
    descend,
    is_code,
    map_scalars,
    node_of,
    on_one_line,
    plain_value,
    references,
    serialise,
    shielded,
)
from auricle.config.rules import Rule
from auricle.errors import InputError
from auricle.files.atomic import sha256
from auricle.options import Options
from auricle.shipped import is_shipped

_NOT_PLAIN = object()
#: What other frameworks call our keys. The first that this recipe has is meant.
_OTHER_NAMES = {
    "lr": "learning_rate base_lr max_lr peak_lr lr_start",
    "max_epochs": "epochs num_epochs n_epochs number_of_epochs num_train_epochs",
    "max_steps": "steps num_steps train_steps max_update max_updates optimizer_step_limit",
    "batch_size": "batchsize train_batch_size per_device_train_batch_size",
    "update_seconds": "batch_size batchsize train_batch_size per_device_train_batch_size",
    "fixed_accumulation": "grad_accumulation_factor gradient_accumulation_steps update_freq",
    "max_grad_norm": "clip_norm grad_clip gradient_clip_val",
    "output_folder": "output_dir save_folder",
    "data_folder": "data_dir",
}


class Settings:
    def __init__(self, path: Path, recipe_folder: Path) -> None:
        self.path = path
        self.recipe_folder = recipe_folder
        self.files = files_of(path, recipe_folder / "hparams")
        self.options = read_options(path, recipe_folder / "hparams")
        self.overridden: set[str] = set()

    @property
    def plain(self) -> Options:
        """The library's keys as they stand now."""
        return Options(self)

    def __getitem__(self, key: str) -> object:
        if (value := self._value(key)) is _NOT_PLAIN:
            raise InputError(f"{self.options[key].origin}: {key} must be a plain value, not an object.")
        return value

    def holds(self, key: str, value: object) -> bool:
        """False also for a key whose value is computed only as the YAML is built."""
        return self._value(key) == value

    def is_default(self, key: str) -> bool:
        """Whether its value is one that Auricle ships, and not the user's choice."""
        file = self.options[key].set_in
        return key not in self.overridden and (file == LIBRARY_DEFAULTS or is_shipped(file))

    def copy(self) -> "Settings":
        other = copy.copy(self)
        other.options = dict(self.options)
        return other

    def override(self, key: str, text: str) -> None:
        """Set a key from the command line. Only a key that holds an object takes YAML tags."""
        if key not in self.options:
            raise InputError(f"There is no option --{key}.{nearest(key, self.options)} --help lists them all.")
        option = self.options[key]
        holds_object = "object" in option.rule.alternatives or option.node.tag.startswith(CALLS)
        node: Node | None = ScalarNode(STANDARD_TAG + "str", text)
        if holds_object or "list" in option.rule.kinds:
            node = compose(text or "null", f"--{key}")
            if node is None or (is_code(node) and not holds_object):
                raise InputError(f"--{key} must be a list, such as [1, 2, 3].")
        assert node is not None
        self.options[key] = replace(option, node=node, origin="the command line")
        self.overridden.add(key)

    def set(self, key: str, value: object) -> None:
        self.set_node(key, node_of(value))

    def set_node(self, key: str, node: Node) -> None:
        """Also for a key that no file has."""
        option = self.options.get(key) or Option(node, Rule(), "", LIBRARY_DEFAULTS, LIBRARY_DEFAULTS, "the run")
        self.options[key] = replace(option, node=node)

    def values(self) -> dict[str, object]:
        """Every key that is not an object, checked against its rule."""
        return {key: value for key in self.options if (value := self._value(key)) is not _NOT_PLAIN}

    def check(self) -> None:
        """Refuse what would fail later, before anything is built."""
        for key, value in self.values().items():
            _check_stays_object(key, value, self.options[key])
        for option in self.options.values():
            for name in references(option.node) - set(self.options):
                raise InputError(f"{option.origin}: <{name}> names no key.{nearest(name, self.options)}")
            for node in descend(upgraded(option.node)):
                if node.tag.startswith(CALLS):
                    _check_call(node, option)

    def resolved(self, node: Node) -> Node:
        """`node` with today's names, and with its references to plain values followed."""
        return map_scalars(upgraded(node), self._resolved)

    def build(self, *keys: str) -> dict[str, Any]:
        """Build the objects: all of them, or only `keys` and what those refer to."""
        values = self.values()
        every = {key: self.resolved(option.node) for key, option in self.options.items() if key not in values}
        every |= {key: node_of(value) for key, value in values.items()}
        wanted = set(keys or every)
        while more := {name for key in wanted for name in references(every[key])} - wanted:
            wanted |= more
        nodes = {key: map_scalars(node, shielded) for key, node in every.items() if key in wanted}
        stream = io.StringIO(serialise(nodes))
        stream.name = str(self.path)  # relative !include: paths start from it
        try:
            return {**load_hyperpyyaml(stream), **values}
        except (TypeError, ValueError, ImportError, FileNotFoundError, yaml.YAMLError) as error:
            raise InputError(f"{self.path} cannot be built with these settings: {error}") from error

    def as_yaml(self) -> str:
        """One file that stands alone and gives the same run."""
        values = self.values()
        lines = []
        for key, option in self.options.items():
            node = node_of(values[key]) if key in values and not is_code(option.node) else option.node
            first, *rest = serialise({key: node}).splitlines()
            # HyperPyYAML garbles a list of objects that has a comment above its first item.
            commented = option.comment and not (rest and isinstance(option.node, SequenceNode))
            lines += [f"{first}  # {option.comment}" if commented else first, *rest]
        return "\n".join(lines) + "\n"

    def fingerprint(self) -> dict[str, object]:
        """Each key as it was written. References stay unresolved, so that a change shows once, at its source."""
        described = {}
        for key, option in self.options.items():
            described[key] = on_one_line(option.node) if is_code(option.node) else self._value(key)
            for part in descend(option.node):
                if part.tag.startswith("!include:") and (file := self.path.parent / part.tag[9:]).is_file():
                    described[key] = f"{described[key]} ({sha256(file)[:12]})"
        return described

    def changed_from_defaults(self) -> dict[str, dict[str, str]]:
        """What the command line and the files that extend the recipe's base YAML have changed."""
        base = Settings(self.files[0], self.recipe_folder)
        before = base.fingerprint()
        now = self.fingerprint()
        touched = (
            key
            for key, option in self.options.items()
            if key in self.overridden or option.set_in not in (base.path, LIBRARY_DEFAULTS)
        )
        return {
            key: {"default": _written(before.get(key, "")), "this run": _written(now[key])}
            for key in touched
            if before.get(key, "") != now[key] and key != "mode"
        }

    def _value(self, key: str, asked_by: tuple[str, ...] = ()) -> object:
        option = self.options[key]
        if key in asked_by:
            raise InputError(f"{option.origin}: {key} refers to itself. Give it a value.")
        if option.node.tag == "!PLACEHOLDER":
            raise InputError(f"{option.origin}: {key} has no default. Give --{key}=...")
        node = option.node
        if node.tag == "!tuple" and "text" in option.rule.alternatives:
            return node.value
        node = map_scalars(node, lambda scalar: self._resolved(scalar, (*asked_by, key)))
        if is_code(node):
            return _NOT_PLAIN
        try:
            if isinstance(node, ScalarNode):
                return option.rule.parse(node.value, quoted=bool(node.style))
            if option.rule.admits(value := plain_value(node)):
                return value
            raise ValueError(value)
        except ValueError as error:
            raise InputError(f"{key} must be {option.rule}, and {option.origin} gives '{error}'.") from None

    def _resolved(self, node: ScalarNode, asked_by: tuple[str, ...] = ()) -> Node:
        """Follow a `!ref` to plain values here: HyperPyYAML would read users' text as sums or references."""
        named = REFERENCE.findall(node.value) if node.tag == "!ref" else []
        if not named or any(name not in self.options or inside for name, inside in named):
            return canonical(node)
        values = {name: self._value(name, asked_by) for name, _ in named}
        if any(value is _NOT_PLAIN for value in values.values()):
            return node
        if REFERENCE.fullmatch(node.value):
            return node_of(*values.values())
        text = REFERENCE.sub(lambda match: str(values[match[1]]), node.value)
        if not all(type(value) in (int, float) for value in values.values()):
            return node_of(text)
        try:
            return node_of(parse_arithmetic(text))
        except ArithmeticError as error:
            raise InputError(f"{self.path}: `{node.value}` comes to `{text}`: {error}.") from None


def nearest(key: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that names the known key which was probably meant, or nothing."""
    known = sorted(known)
    matches = [ours for ours, theirs in _OTHER_NAMES.items() if key.lower() in theirs.split() and ours in known]
    matches += difflib.get_close_matches(key.lower(), known, n=1, cutoff=cutoff)
    return f" Did you mean {matches[0]}?" if matches else ""


def _written(value: object) -> str:
    return "null" if value is None else str(value)


def _check_stays_object(key: str, value: object, option: Option) -> None:
    """Auricle's own parts take no plain value. In a user's recipe one may well stand in, unless it is a word."""
    if not option.declared_tag.startswith(CALLS) or (value is None and "null" in option.rule.alternatives):
        return
    is_ours = option.declared_in == LIBRARY_DEFAULTS or is_shipped(option.declared_in)
    if is_ours or (isinstance(value, str) and not option.declared_tag.startswith("!apply:")):
        raise InputError(
            f"{key} must be an object, such as '{option.declared_tag}', and {option.origin} gives '{_written(value)}'."
        )


def _check_call(node: Node, option: Option) -> None:
    name = node.tag.partition(":")[2]
    try:
        target: Any = pydoc.locate(name)
    except pydoc.ErrorDuringImport as error:
        raise InputError(f"{option.origin}: {name} cannot be imported ({error.value}).") from error
    if target is None:
        raise InputError(f"{option.origin}: there is no {name}. Check its spelling, and that its package is installed.")
    if isinstance(node, MappingNode):
        try:
            inspect.signature(target).bind_partial(**{key.value: None for key, _ in node.value if key.value != "<<"})
        except TypeError as error:
            raise InputError(f"{option.origin}: {name} {error}. Remove it or correct its name.") from None
        except ValueError:
            pass  # a built-in with no signature
