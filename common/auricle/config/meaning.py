"""What a setting means, apart from how it is spelt."""

from contextlib import suppress

from yaml import MappingNode, Node, ScalarNode

from auricle.config.history import locate, signature_of
from auricle.config.nodes import CALLS, STANDARD_TAG, plain_value


def meaning(node: Node) -> object:
    """Equal for nodes that build the same thing. References to plain values must be resolved already.

    An object is known by what its name leads to, so an alias is the same. An argument at its default is as good as
    left out.
    """
    if isinstance(node, ScalarNode):
        content: object = plain_value(node) if node.tag.startswith(STANDARD_TAG) else node.value
    elif isinstance(node, MappingNode):
        content = {key.value: meaning(value) for key, value in node.value}
    else:
        content = [meaning(item) for item in node.value]
    if node.tag.startswith(CALLS):
        kind, _, name = node.tag.partition(":")
        target = locate(name)
        return kind == "!name", target or name, _arguments(target, content)
    if node.tag == "!tuple":
        return [plain_value(ScalarNode(STANDARD_TAG + "str", part.strip())) for part in node.value[1:-1].split(",")]
    return content if node.tag.startswith(STANDARD_TAG) else (node.tag, content)


def _arguments(target: object, given: object) -> object:
    if (signature := signature_of(target)) is None:
        return given or {}
    positional = given if isinstance(given, list) else []
    named = given if isinstance(given, dict) else {}
    with suppress(TypeError):  # it has arguments that the target no longer takes
        bound = signature.bind_partial(*positional, **named).arguments
        return {name: value for name, value in bound.items() if not _is(value, signature.parameters[name].default)}
    return given


def _is(value: object, default: object) -> bool:
    default = list(default) if isinstance(default, tuple) else default
    return isinstance(default, str | int | float | list | dict | None) and value == default
