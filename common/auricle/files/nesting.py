"""Limits on JSON, YAML and XML. A small file that is nested deeply, or full of aliases, could take any time."""

import json
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import yaml

from auricle.errors import InputError

MAX_DEPTH = 50
MAX_YAML_VALUES = 100_000  # with every alias and reference written out

T = TypeVar("T")


class PastLimit(InputError, ValueError):
    """A file is too large, is nested too deeply, or stands for too many values."""


def parse_json(text: str | bytes, name: object, **options: Any) -> Any:
    """`json.loads`, within the limit of depth. `name` says where the text is from."""
    try:
        content = json.loads(text, **options)
    except RecursionError:
        raise _too_deep(name) from None
    check_depth(content, _json_members, name)
    return content


def check_depth(root: T, members_of: Callable[[T], Iterable[T]], name: object) -> None:
    level = [root]
    for _ in range(MAX_DEPTH):
        level = [member for parent in level for member in members_of(parent)]
        if not level:
            return
    raise _too_deep(name)


def check_yaml(text: str, name: object) -> None:
    """By the parser's events, so that nothing is built or expanded."""
    open_collections: list[tuple[str | None, int]] = []  # each one's anchor, and the count of values at its start
    sizes: dict[str | None, int] = {}
    values = 0
    for event in yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before = open_collections.pop()
            sizes[anchor] = values - values_before
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_collections) > MAX_DEPTH:
            raise _too_deep(name)
        if values > MAX_YAML_VALUES:
            raise too_many_values(name)


def too_many_values(name: object) -> PastLimit:
    return PastLimit(
        f"{name} stands for more than the limit of {MAX_YAML_VALUES:,} values, once its aliases and references are "
        "written out. Use fewer."
    )


def _json_members(content: object) -> list[object]:
    if not isinstance(content, dict | list):
        return []
    members = content.values() if isinstance(content, dict) else content
    return [member for member in members if isinstance(member, dict | list)]


def _too_deep(name: object) -> PastLimit:
    return PastLimit(f"{name} is nested deeper than the limit of {MAX_DEPTH} levels. Is it the right file?")
