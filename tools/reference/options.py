"""The reference of YAML keys, from their comments."""

import re
import textwrap
from collections.abc import Iterator
from itertools import groupby, takewhile
from pathlib import Path

from auricle.config.document import LIBRARY_DEFAULTS, Option, keys_in, read_options, split_traits
from auricle.config.nodes import is_code
from reference.markdown import as_markdown, option_item


def shared_options() -> list[str]:
    introduction = (
        "Every recipe has these keys. Set one in a YAML, or as `--key=value`. A recipe's own YAML may give another\n"
        "default: its page lists those. [Options](../options.md) explains how they work together."
    )
    return ["# Options of every recipe", introduction, *_sections(LIBRARY_DEFAULTS, "##")]


def recipe_options(yamls: list[Path]) -> Iterator[str]:
    """The first YAML is the one that the others extend."""
    base, *others = yamls
    yield from (f"## `{base.name}`", _header(base))
    yield from _sections(base, "###")
    for path in others:
        yield from (f"## `{path.name}`", _header(path))
        body = path.read_text(encoding="utf-8").split("\n")[len(_header_lines(path)) :]
        yield "```yaml\n" + "\n".join(body).strip() + "\n```"


def _header_lines(path: Path) -> list[str]:
    return list(takewhile(lambda line: line.startswith("#"), path.read_text(encoding="utf-8").split("\n")))


def _header(path: Path) -> str:
    """The comment at the top of a YAML. Its indented lines are commands."""
    lines = [line[2:] for line in _header_lines(path)]
    blocks = []
    for is_command, group in groupby(lines, lambda line: line.startswith(" ")):
        text = textwrap.dedent("\n".join(group))
        blocks.append(f"```sh\n{text}\n```" if is_command else as_markdown(text))
    return "\n\n".join(blocks)


def _sections(path: Path, level: str) -> Iterator[str]:
    """A comment on a line of its own heads the keys below it."""
    options = read_options(path, path.parent)
    items = list[str]()
    lines = path.read_text(encoding="utf-8").split("\n")
    own_keys = keys_in(path)
    for number, line in list(enumerate(lines))[len(_header_lines(path)) :]:
        key = line.partition(":")[0]
        if line.startswith("# ") and not lines[number - 1]:
            yield from ["\n".join(items)] if items else []
            yield f"{level} {as_markdown(line[2:])}"
            items = []
        elif key in own_keys:
            items.append(_item(key, options[key], line, path))
    yield "\n".join(items)


def _item(key: str, option: Option, line: str, path: Path) -> str:
    """A recipe that names a shared key again may explain it anew."""
    value, _, own_comment = (part.strip() for part in line.partition(":")[2].partition("  # "))
    own_comment, traits = split_traits(own_comment)
    accepts, meaning = _rule_and_meaning(own_comment)
    first_accepts, first_meaning = _rule_and_meaning(option.comment)
    accepts = accepts or first_accepts
    meaning = meaning or first_meaning
    if value and not is_code(option.node) and not (meaning or accepts):
        raise ValueError(f"{path}: the key {key} has no comment. Say what it does.")
    facts = [f"default `{value}`"] if value else []
    facts += [f"takes `{accepts}`"] if accepts else []
    facts += ["may change on a restart"] if "free" in traits else []
    return option_item(key, meaning, facts)


def _rule_and_meaning(comment: str) -> tuple[str, str]:
    rule = re.match(r"\[(.*?)\] ?", comment)
    return (rule[1], comment[rule.end() :]) if rule else ("", comment)
