"""What the objects in YAMLs of earlier releases are today. Whoever moves one adds it to `renamed.yaml`."""

import copy
import inspect
import pydoc
from contextlib import suppress
from pathlib import Path

import yaml
from yaml import MappingNode, Node, ScalarNode

from auricle.config.nodes import CALLS, STANDARD_TAG, map_scalars

_RENAMED: dict[str, str] = yaml.safe_load(Path(__file__).with_name("renamed.yaml").read_text("utf-8"))
_FOLDED_INTO_RUN = {"run_folder", "mode"}


def upgraded(node: Node) -> Node:
    """A node with today's names for its objects and their arguments."""
    node = map_scalars(node, copy.copy)
    _upgrade(node)
    return node


def _upgrade(node: Node) -> None:
    for child in () if isinstance(node, ScalarNode) else node.value:
        _upgrade(child[1] if isinstance(node, MappingNode) else child)
    if not node.tag.startswith(CALLS):
        return
    kind, _, name = node.tag.partition(":")
    name = _todays_name(name)
    node.tag = f"{kind}:{name}"
    given = {key.value for key, _ in node.value} if isinstance(node, MappingNode) else set()
    if "run_folder" in given and _takes_run(name):
        node.value = [pair for pair in node.value if pair[0].value not in _FOLDED_INTO_RUN]
        node.value.append((ScalarNode(STANDARD_TAG + "str", "run"), ScalarNode("!ref", "<this_run>")))


def _todays_name(name: str) -> str:
    module, _, rest = name.partition(".")
    if (name not in _RENAMED and module not in _RENAMED) or locate(name) is not None:
        return name
    return _RENAMED.get(name) or f"{_RENAMED[module]}.{rest}"


def _takes_run(name: str) -> bool:
    """The recipes' builders take a `RunContext` where they took the run's folder and mode."""
    signature = signature_of(locate(name))
    return signature is not None and "run" in signature.parameters and "run_folder" not in signature.parameters


def locate(name: str) -> object:
    with suppress(pydoc.ErrorDuringImport):
        return pydoc.locate(name)
    return None


def signature_of(target: object) -> inspect.Signature | None:
    with suppress(ValueError, TypeError):  # a built-in may have none
        return inspect.signature(target) if callable(target) else None
    return None
