"""YAML as a tree of nodes, which can be read, compared and changed without building or running anything."""

import copy
import io
import os
import re
from collections.abc import Callable, Iterator
from urllib.parse import quote

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from auricle.config.rules import guess_value
from auricle.errors import InputError
from auricle.files.nesting import check_yaml

STANDARD_TAG = "tag:yaml.org,2002:"
CALLS = ("!new:", "!name:", "!apply:")
REFERENCE = re.compile(r"<([^<>.\[]+)([^<>]*)>")
_TUPLE = re.compile(r"\(.*\)")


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


def plain_value(node: Node) -> object:
    """The value of a node that is not code."""
    if isinstance(node, SequenceNode):
        return [plain_value(item) for item in node.value]
    if isinstance(node, MappingNode):
        return {key.value: plain_value(value) for key, value in node.value}
    return node.value if getattr(node, "style", None) else guess_value(node.value)


def node_of(value: object) -> Node:
    """A node that reads back as exactly `value`. Text is quoted, so it stays text."""
    if isinstance(value, str):
        return ScalarNode(STANDARD_TAG + "str", value, style='"')
    return yaml.SafeDumper(io.StringIO()).represent_data(value)


def compose(text: str, name: str) -> Node | None:
    try:
        check_yaml(text, name)
        root = yaml.compose(text, Loader=yaml.SafeLoader)
    except (yaml.YAMLError, UnicodeError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or error
        where = f"{name}, line {mark.line + 1}" if mark else name
        hint = "Indent with spaces, and write Windows paths with / or in 'single quotes'."
        raise InputError(f"{where}: not valid YAML ({problem}). {hint}") from None
    for node in descend(root) if root else ():
        if node.tag == STANDARD_TAG + "str" and not getattr(node, "style", None) and _TUPLE.fullmatch(node.value):
            node.tag = "!tuple"  # HyperPyYAML's (1, 2)
    return root


def references(node: Node) -> set[str]:
    texts = (part.value for part in descend(node) if part.tag in ("!ref", "!copy"))
    return {name for text in texts for name, _ in REFERENCE.findall(str(text))}


def map_scalars(node: Node, change: Callable[[ScalarNode], Node]) -> Node:
    if isinstance(node, ScalarNode):
        return change(node)
    mapped = copy.copy(node)
    if isinstance(node, MappingNode):
        mapped.value = [(key, map_scalars(value, change)) for key, value in node.value]
    else:
        mapped.value = [map_scalars(item, change) for item in node.value]
    return mapped


def canonical(node: ScalarNode) -> Node:
    """Spell an unquoted number so that every YAML reader agrees on it. Text stays as it was written."""
    value = plain_value(node)
    is_number = node.tag.startswith(STANDARD_TAG) and type(value) is float
    return ScalarNode(STANDARD_TAG + "float", node.value) if is_number else node


def shielded(node: Node) -> Node:
    """HyperPyYAML drops quotes and then evaluates text in brackets, so unusual text travels encoded."""
    if not isinstance(node, ScalarNode):
        return map_scalars(node, shielded)
    if node.tag != STANDARD_TAG + "str" or re.fullmatch(r"[A-Za-z][\w./-]*", node.value, re.ASCII):
        return node
    arguments = (quote(os.fsencode(node.value)), "utf-8", "surrogateescape")
    return SequenceNode("!apply:urllib.parse.unquote", [node_of(part) for part in arguments], flow_style=True)


def serialise(nodes: dict[str, Node]) -> str:
    pairs = [(ScalarNode(STANDARD_TAG + "str", key), map_scalars(node, copy.copy)) for key, node in nodes.items()]
    return yaml.serialize(MappingNode(STANDARD_TAG + "map", pairs), allow_unicode=True, width=2**30)


def on_one_line(node: Node) -> str:
    return " ".join(serialise({"key": map_scalars(node, canonical)}).split()[1:])
