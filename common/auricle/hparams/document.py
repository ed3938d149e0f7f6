"""Reading a hyperparameter file, and the files that it extends, without building or running anything."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from auricle.errors import InputError
from auricle.hparams.rules import Rule, guess_value
from auricle.text import read_text

LIBRARY_DEFAULTS = Path(__file__).parent.parent / "defaults.yaml"
MAX_BYTES = 2**20
STANDARD_TAG = "tag:yaml.org,2002:"
_TUPLE = re.compile(r"\(.*\)")


@dataclass(frozen=True)
class Option:
    node: Node
    rule: Rule
    comment: str
    declared_in: Path  # the first file to have this key
    set_in: Path  # the last one
    origin: str  # where the value came from, for messages


def is_code(node: Node) -> bool:
    """Whether a node, or anything in it, has a tag such as `!ref` or `!new:`."""
    return any(not part.tag.startswith(STANDARD_TAG) for part in descend(node))


def descend(node: Node, above: tuple[Node, ...] = ()) -> Iterator[Node]:
    if any(node is parent for parent in above):
        raise InputError(f"The YAML at line {node.start_mark.line + 1} contains itself. Remove the alias.")
    yield node
    if not isinstance(node, ScalarNode):
        for child in node.value:
            yield from descend(child[1] if isinstance(node, MappingNode) else child, (*above, node))


def plain_value(node: Node) -> Any:
    """The value of a node that is not code."""
    if isinstance(node, SequenceNode):
        return [plain_value(item) for item in node.value]
    if isinstance(node, MappingNode):
        return {key.value: plain_value(value) for key, value in node.value}
    return node.value if getattr(node, "style", None) else guess_value(node.value)


def node_of(value: Any) -> Node:
    """A node that reads back as exactly `value`. Text is quoted, so it stays text."""
    if isinstance(value, str):
        return ScalarNode(STANDARD_TAG + "str", value, style='"')
    return yaml.SafeDumper(io.StringIO()).represent_data(value)


def compose(text: str, name: str) -> Node | None:
    try:
        root = yaml.compose(text, Loader=yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
        where = f"{name}, line {mark.line + 1}" if mark else name
        hint = "Indent with spaces, and write Windows paths with / or in 'single quotes'."
        raise InputError(f"{where}: not valid YAML ({problem}). {hint}") from None
    for node in descend(root) if root else ():
        if node.tag == STANDARD_TAG + "str" and not getattr(node, "style", None) and _TUPLE.fullmatch(node.value):
            node.tag = "!tuple"  # HyperPyYAML's (1, 2)
    return root


def read_options(path: Path, recipe_hparams: Path) -> dict[str, Option]:
    """The library's defaults, under the chain of files that `extends:` names, under the file itself."""
    options: dict[str, Option] = {}
    for file, entries in [(LIBRARY_DEFAULTS, _entries(LIBRARY_DEFAULTS)), *_chain(path, recipe_hparams, ())]:
        for key, (node, comment, line) in entries.items():
            origin = f"{file}, line {line}"
            if key in options:
                earlier = options[key]
                rule = Rule.of(comment, "") if comment.startswith("[") else earlier.rule
                if "null" in earlier.rule.alternatives and "null" not in rule.alternatives:
                    rule = Rule((*rule.alternatives, "null"))
                options[key] = replace(earlier, node=node, rule=rule, set_in=file, origin=origin)
            else:
                default = object() if is_code(node) else plain_value(node)
                options[key] = Option(node, Rule.of(comment, default), comment, file, file, origin)
    return options


def base_file(path: Path, recipe_hparams: Path) -> Path:
    """The file at the end of the chain of `extends:`."""
    return _chain(path, recipe_hparams, ())[0][0]


_Entries = dict[str, tuple[Node, str, int]]


def _chain(path: Path, recipe_hparams: Path, children: tuple[Path, ...]) -> list[tuple[Path, _Entries]]:
    entries = _entries(path)
    if "extends" not in entries:
        return [(path, entries)]
    node, _, line = entries.pop("extends")
    children = (*children, path.resolve())
    candidates = (folder / str(node.value).replace("\\", "/") for folder in (path.parent, recipe_hparams))
    parent = next((file for file in candidates if file.is_file() and file.resolve() not in children), None)
    if parent is None:
        raise InputError(f"{path}, line {line}: it extends {node.value}, and no other file beside it has that name.")
    return [*_chain(parent, recipe_hparams, children), (path, entries)]


def _entries(path: Path) -> _Entries:
    text = read_text(path, MAX_BYTES)
    root, lines = compose(text, str(path)), re.split("[\n\x85\u2028\u2029]", text)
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
