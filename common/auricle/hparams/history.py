"""What settings of earlier releases mean today. Whoever renames an object or adds a key notes it here."""

import copy
import inspect
import pydoc
from contextlib import suppress

from yaml import MappingNode, Node, ScalarNode

from auricle.hparams.nodes import CALLS, STANDARD_TAG, map_scalars

#: Objects that a YAML may name, and where they are now. A copied recipe that still has its own uses that.
RENAMED_OBJECTS = {"ctc_model.Spans": "auricle.nn.SpanMask"}
#: Keys added to `defaults.yaml` that bear on results, each with the value that does what was done before it.
ADDED_KEYS: dict[str, object] = {
    **dict.fromkeys(("encoding", "speaker_column", "group_column", "tier", "split_column")),
    **dict.fromkeys(("speech_only", "drop_duplicates", "remember_splits"), False),
    "hold_out": "recordings",
    "match_held_out": "path",
}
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
    if name in RENAMED_OBJECTS and locate(name) is None:
        node.tag = f"{kind}:{RENAMED_OBJECTS[name]}"
    given = {key.value for key, _ in node.value} if isinstance(node, MappingNode) else set()
    if "run_folder" in given and _takes_run(name):
        node.value = [pair for pair in node.value if pair[0].value not in _FOLDED_INTO_RUN]
        node.value.append((ScalarNode(STANDARD_TAG + "str", "run"), ScalarNode("!ref", "<this_run>")))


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
