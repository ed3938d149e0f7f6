"""Turning the plain text of docstrings and comments into Markdown."""

import re
import textwrap

WIDTH = 120


def as_markdown(text: str) -> str:
    """Outside backticks and indented examples, marks such as < and * stay text."""
    return "\n".join(line if line.startswith("    ") else _escaped(line) for line in text.split("\n"))


def _escaped(line: str) -> str:
    pieces = re.split(r"(`[^`]*`)", line)
    pieces[::2] = [re.sub(r"<(?=\S)", "&lt;", piece).replace("*", r"\*") for piece in pieces[::2]]
    return "".join(pieces)


def option_item(name: str, meaning: str, facts: list[str]) -> str:
    """One item of a list. `facts`, such as the default, are Markdown already."""
    heading = f"- **`{name}`** ({'; '.join(facts)})" if facts else f"- **`{name}`**"
    text = f"{heading}: {as_markdown(meaning)}" if meaning else heading
    lines = textwrap.wrap(text, WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    return "\n".join(lines)
