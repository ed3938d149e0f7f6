"""Reading a hyperparameter file, and the files that it extends, without building or running anything."""

import os
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import yaml
from yaml import MappingNode, Node, ScalarNode

from auricle.config.nodes import REFERENCE, compose, descend, is_code, plain_value
from auricle.config.rules import Rule
from auricle.errors import InputError
from auricle.files.nesting import MAX_DEPTH, MAX_YAML_VALUES, too_many_values
from auricle.files.reading import read_text

LIBRARY_DEFAULTS = Path(__file__).parent.parent / "defaults.yaml"
MAX_BYTES = 2**20
_TRAIT = r"(?:free|rescores|data|scan|(?:added|before): [\w.]+)"
_TRAITS = re.compile(rf" ?(\{{{_TRAIT}(?:, {_TRAIT})*\}})$")  # `keys.py` says what they mean


@dataclass(frozen=True)
class Option:
    node: Node
    rule: Rule
    comment: str
    declared_in: Path  # the first file to have this key
    set_in: Path  # the last one
    origin: str  # where the value came from, for messages
    declared_tag: str = ""  # such as !new:auricle.data.Batching


def read_options(path: Path, recipe_hparams: Path) -> dict[str, Option]:
    """The library's defaults, under the chain of files that `extends:` names, under the file itself."""
    options: dict[str, Option] = {}
    for file, entries in [(LIBRARY_DEFAULTS, _entries(LIBRARY_DEFAULTS)), *_chain(path, recipe_hparams, ())]:
        for key, (node, comment, line) in entries.items():
            origin = f"{file}, line {line}"
            comment, _ = split_traits(comment)
            earlier = options.get(key)
            rule = _rule(node, comment, earlier.rule if earlier else None)
            if earlier and key == "mode":  # a run's saved YAML lists only the modes of its day
                rule = earlier.rule
            first = earlier or Option(node, rule, comment, file, file, origin, node.tag)
            options[key] = replace(first, node=node, rule=rule, set_in=file, origin=origin)
    _check_references(options)
    return options


def _check_references(options: dict[str, Option]) -> None:
    """Like aliases, a few references to references can stand for millions of values."""
    sizes: dict[str, int] = {}

    def size_of(key: str, depth: int) -> int:
        if key in sizes or key not in options:
            return sizes.get(key, 1)
        if depth > MAX_DEPTH:
            raise InputError(f"{options[key].origin}: references lead deeper than the limit of {MAX_DEPTH}. Use fewer.")
        sizes[key] = 1  # a key that refers to itself is refused where it is read
        parts = list(descend(options[key].node))
        named = [
            name for part in parts if part.tag in ("!ref", "!copy") for name, _ in REFERENCE.findall(str(part.value))
        ]
        sizes[key] = len(parts) + sum(size_of(name, depth + 1) for name in named)
        return sizes[key]

    for key, option in options.items():
        if size_of(key, 0) > MAX_YAML_VALUES:
            raise too_many_values(f"{option.origin}: {key}")


def _rule(node: Node, comment: str, earlier: Rule | None) -> Rule:
    """Brackets that the key's own value does not fit are a remark, unless they set bounds on a new key."""
    value = object() if is_code(node) else plain_value(node)
    stated = Rule.stated_by(comment)
    if stated and (value is None or (earlier and "null" in earlier.alternatives)):
        stated = stated.or_null()
    if stated is None:
        return earlier or Rule.of_type(value)
    fits = is_code(node) or stated.admits(value)
    if earlier is None:
        has_bounds = any(" " in alternative for alternative in stated.alternatives)
        return stated if fits or has_bounds else Rule.of_type(value)
    is_related = not earlier.alternatives or bool(stated.kinds & earlier.kinds - {"null"})
    return stated if fits and (is_related or not earlier.admits(value)) else earlier


def files_of(path: Path, recipe_hparams: Path) -> list[Path]:
    """The chain of `extends:`, from its base to the file itself."""
    return [file for file, _ in _chain(path, recipe_hparams, ())]


def keys_in(path: Path) -> set[str]:
    return set(_entries(path))


def traits_in(path: Path) -> dict[str, dict[str, object]]:
    """What the braces at the end of each key's comment say."""
    return {key: split_traits(comment)[1] for key, (_, comment, _) in _entries(path).items()}


def split_traits(comment: str) -> tuple[str, dict[str, object]]:
    braces = _TRAITS.search(comment)
    return (comment[: braces.start()], yaml.safe_load(braces[1])) if braces else (comment, {})


_Entries = dict[str, tuple[Node, str, int]]


def _chain(path: Path, recipe_hparams: Path, children: tuple[Path, ...]) -> list[tuple[Path, _Entries]]:
    entries = _entries(path)
    if "extends" not in entries:
        return [(path, entries)]
    node, _, line = entries.pop("extends")
    children = (*children, path.resolve())
    candidates = (folder / str(node.value).replace("\\", "/") for folder in (path.parent, recipe_hparams))
    parent = next((file for file in candidates if os.path.isfile(file) and file.resolve() not in children), None)
    if parent is None:
        raise InputError(f"{path}, line {line}: it extends {node.value}, and no other file beside it has that name.")
    return [*_chain(parent, recipe_hparams, children), (path, entries)]


def _entries(path: Path) -> _Entries:
    return dict(_parsed(path, read_text(path, MAX_BYTES)))


@lru_cache(maxsize=32)  # a start asks for the same few files many times
def _parsed(path: Path, text: str) -> _Entries:
    root = compose(text, str(path))
    lines = re.split("[\n\x85\u2028\u2029]", text)
    if not isinstance(root, MappingNode):
        raise InputError(f"{path} must hold `key: value` lines. Start from one of the recipe's hparams files.")
    entries: _Entries = {}
    for key, node in root.value:
        line = key.start_mark.line
        if not isinstance(key, ScalarNode) or key.value in entries:
            raise InputError(f"{path}, line {line + 1}: '{key.value}' is set twice, or is not a name. Keep one.")
        after_value = node.end_mark.column if node.end_mark.line == line else key.end_mark.column
        comment = re.search(r"(?:^|\s)#\s*(.*)", lines[line][after_value:])
        entries[key.value] = node, comment[1].strip() if comment else "", line + 1
    return entries
