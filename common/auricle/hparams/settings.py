"""A run's settings: checked as plain values first, and built into objects only when asked."""

import copy
import difflib
import inspect
import io
import os
import pydoc
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml
from hyperpyyaml import load_hyperpyyaml
from hyperpyyaml.core import parse_arithmetic
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from auricle.errors import InputError
from auricle.files import sha256
from auricle.hparams.document import (
    LIBRARY_DEFAULTS,
    STANDARD_TAG,
    Option,
    base_file,
    compose,
    descend,
    is_code,
    node_of,
    plain_value,
    read_options,
)

_REFERENCE = re.compile(r"<([^<>.\[]+)([^<>]*)>")
_CALLS = ("!new:", "!name:", "!apply:")
_NOT_PLAIN = object()


class Settings:
    def __init__(self, path: Path, recipe_folder: Path) -> None:
        self.path, self.recipe_folder = path, recipe_folder
        self.options = read_options(path, recipe_folder / "hparams")
        self.overridden: set[str] = set()

    def override(self, key: str, text: str) -> None:
        """Set a key from the command line. Only a key that holds an object takes YAML tags."""
        if key not in self.options:
            raise InputError(f"There is no option --{key}.{self._nearest(key, self.options)} --help lists them all.")
        option = self.options[key]
        holds_object = "object" in option.rule.alternatives or option.node.tag.startswith(_CALLS)
        node: Node | None = ScalarNode(STANDARD_TAG + "str", text)
        if holds_object or "list" in option.rule.alternatives:
            node = compose(text or "null", f"--{key}")
            if node is None or (is_code(node) and not holds_object):
                raise InputError(f"--{key} must be a list, such as [1, 2, 3].")
        assert node is not None
        self.options[key] = replace(option, node=node, origin="the command line")
        self.overridden.add(key)

    def set(self, key: str, value: Any) -> None:
        self.options[key] = replace(self.options[key], node=node_of(value))

    def values(self) -> dict[str, Any]:
        """Every key that is not an object, checked against its rule."""
        return {key: value for key in self.options if (value := self._value(key)) is not _NOT_PLAIN}

    def check(self) -> None:
        """Refuse what would fail later, or silently do nothing, before anything is built."""
        self.values()
        used = {name for option in self.options.values() for name in _references(option.node)}
        for source in self.recipe_folder.glob("*.py"):
            used.update(re.findall(r"\w+", source.read_text(encoding="utf-8")))
        used.update(key for key, option in self.options.items() if option.declared_in != self.path)
        for key, option in self.options.items():
            if key not in (*used, "modules") and (hint := self._nearest(key, used & set(self.options), 0.8)):
                raise InputError(f"{option.origin}: nothing uses the key '{key}'.{hint}")
            for name in _references(option.node) - set(self.options):
                raise InputError(f"{option.origin}: <{name}> names no key.{self._nearest(name, self.options)}")
            for node in descend(option.node):
                if node.tag.startswith(_CALLS):
                    _check_call(node, option)

    def build(self, *keys: str) -> dict[str, Any]:
        """Build the objects: all of them, or only `keys` and what those refer to."""
        wanted = set(keys or self.options)
        while more := {name for key in wanted for name in _references(self.options[key].node)} - wanted:
            wanted |= more
        values = self.values()
        nodes = {
            key: _map_scalars(self.options[key].node, lambda node: _shielded(self._resolved(node)))
            for key in self.options
            if key in wanted and key not in values
        }
        nodes |= {key: _map_scalars(node_of(values[key]), _shielded) for key in wanted & set(values)}
        stream = io.StringIO(_serialise(nodes))
        stream.name = str(self.path)  # relative !include: paths start from it
        try:
            return {**load_hyperpyyaml(stream), **values}
        except (TypeError, ValueError, ImportError, FileNotFoundError) as error:
            raise InputError(f"{self.path} cannot be built with these settings: {error}") from error

    def as_yaml(self) -> str:
        """One file that stands alone and gives the same run."""
        values = self.values()
        lines = []
        for key, option in self.options.items():
            node = node_of(values[key]) if key in values and not is_code(option.node) else option.node
            first, *rest = _serialise({key: node}).splitlines()
            # HyperPyYAML garbles a list of objects that has a comment above its first item.
            commented = option.comment and not (rest and isinstance(option.node, SequenceNode))
            lines += [f"{first}  # {option.comment}" if commented else first, *rest]
        return "\n".join(lines) + "\n"

    def fingerprint(self) -> dict[str, Any]:
        """Each key as it was written. References stay unresolved, so that a change shows once, at its source."""
        described = {}
        for key, option in self.options.items():
            node = _map_scalars(option.node, _canonical)
            described[key] = " ".join(_serialise({key: node}).split()[1:]) if is_code(node) else self._value(key)
            for part in descend(node):
                if part.tag.startswith("!include:") and (file := self.path.parent / part.tag[9:]).is_file():
                    described[key] += f" ({sha256(file)[:12]})"
        return described

    def changed_from_defaults(self) -> dict[str, dict[str, str]]:
        """What the command line and the files that extend the recipe's base YAML have changed."""
        base = Settings(base_file(self.path, self.recipe_folder / "hparams"), self.recipe_folder)
        before, now = base.fingerprint(), self.fingerprint()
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

    def _value(self, key: str, asked_by: tuple[str, ...] = ()) -> Any:
        option = self.options[key]
        if key in asked_by:
            raise InputError(f"{option.origin}: {key} refers to itself. Give it a value.")
        if option.node.tag == "!PLACEHOLDER":
            raise InputError(f"{option.origin}: {key} has no default. Give --{key}=...")
        node = option.node
        if node.tag == "!tuple" and "text" in option.rule.alternatives:
            return node.value
        node = _map_scalars(node, lambda scalar: self._resolved(scalar, (*asked_by, key)))
        if is_code(node):
            return _NOT_PLAIN
        try:
            if isinstance(node, ScalarNode):
                return option.rule.parse(node.value, quoted=bool(node.style))
            if option.rule.allows("list") or option.rule.allows("object"):
                return plain_value(node)
            raise ValueError(plain_value(node))
        except ValueError as error:
            raise InputError(f"{key} must be {option.rule}, and {option.origin} gives '{error}'.") from None

    def _resolved(self, node: ScalarNode, asked_by: tuple[str, ...] = ()) -> Node:
        """Follow a `!ref` to plain values here: HyperPyYAML would read users' text as sums or references."""
        references = _REFERENCE.findall(node.value) if node.tag == "!ref" else []
        if not references or any(name not in self.options or inside for name, inside in references):
            return _canonical(node)
        values = {name: self._value(name, asked_by) for name, _ in references}
        if any(value is _NOT_PLAIN for value in values.values()):
            return node
        if _REFERENCE.fullmatch(node.value):
            return node_of(*values.values())
        text = _REFERENCE.sub(lambda match: str(values[match[1]]), node.value)
        if not all(type(value) in (int, float) for value in values.values()):
            return node_of(text)
        try:
            return node_of(parse_arithmetic(text))
        except ArithmeticError as error:
            raise InputError(f"{self.path}: `{node.value}` comes to `{text}`: {error}.") from None

    @staticmethod
    def _nearest(key: str, known: Iterable[str], cutoff: float = 0.6) -> str:
        matches = difflib.get_close_matches(key.lower(), list(known), n=1, cutoff=cutoff)
        return f" Did you mean {matches[0]}?" if matches else ""


def _written(value: Any) -> str:
    return "null" if value is None else str(value)


def _references(node: Node) -> set[str]:
    texts = (part.value for part in descend(node) if part.tag in ("!ref", "!copy"))
    return {name for text in texts for name, _ in _REFERENCE.findall(str(text))}


def _map_scalars(node: Node, change: Callable[[ScalarNode], Node]) -> Node:
    if isinstance(node, ScalarNode):
        return change(node)
    mapped = copy.copy(node)
    if isinstance(node, MappingNode):
        mapped.value = [(key, _map_scalars(value, change)) for key, value in node.value]
    else:
        mapped.value = [_map_scalars(item, change) for item in node.value]
    return mapped


def _canonical(node: ScalarNode) -> Node:
    """Spell an unquoted number so that every YAML reader agrees on it. Text stays as it was written."""
    value = plain_value(node)
    is_number = node.tag.startswith(STANDARD_TAG) and type(value) is float
    return ScalarNode(STANDARD_TAG + "float", node.value) if is_number else node


def _shielded(node: Node) -> Node:
    """HyperPyYAML drops quotes and then evaluates text in brackets, so unusual text travels encoded."""
    if not isinstance(node, ScalarNode):
        return _map_scalars(node, _shielded)
    if node.tag != STANDARD_TAG + "str" or re.fullmatch(r"[A-Za-z][\w./-]*", node.value, re.ASCII):
        return node
    arguments = (quote(os.fsencode(node.value)), "utf-8", "surrogateescape")
    return SequenceNode("!apply:urllib.parse.unquote", [node_of(part) for part in arguments], flow_style=True)


def _serialise(nodes: dict[str, Node]) -> str:
    pairs = [(ScalarNode(STANDARD_TAG + "str", key), _map_scalars(node, copy.copy)) for key, node in nodes.items()]
    return yaml.serialize(MappingNode(STANDARD_TAG + "map", pairs), allow_unicode=True, width=2**30)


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
