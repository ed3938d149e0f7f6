"""Paths in what is made to be shared. The names of a user's folders can tell who recorded what, and where."""

import os
import re
from pathlib import Path
from typing import Any

_ROOT = re.compile(r"(?<![\w.:/>$-])/(?=[^/\s])")
_FOLDERS_THAT_ARE_GONE = re.compile(r"([^/\s]+/)*")


def shareable_path(path: str, folder: str | Path) -> str:
    """The way to a file from the folder in which it is mentioned."""
    return Path(
        os.path.relpath(os.path.realpath(os.path.dirname(path)), os.path.realpath(folder)), Path(path).name
    ).as_posix()


def last_names(content: Any) -> Any:
    """A text, or lists and dictionaries of texts, with each whole path cut down to its last name."""
    if isinstance(content, dict):
        return {last_names(key): last_names(value) for key, value in content.items()}
    if isinstance(content, list):
        return list(map(last_names, content))
    if not isinstance(content, str):
        return content
    kept = []
    position = 0
    while root := _ROOT.search(content, position):
        name_starts = _end_of_folders(content, root.start())
        is_path = name_starts > root.end()  # or it is a slash in a transcript
        kept.append(content[position : root.start() if is_path else root.end()])
        position = name_starts
    return "".join(kept) + content[position:]


def _end_of_folders(text: str, root: int) -> int:
    """Names may hold spaces, so only the disk can say where a path in a sentence ends."""
    end = root + 1
    while (slash := text.find("/", end)) > 0 and os.path.isdir(text[root:slash]):
        if not text[slash + 1 : slash + 2].strip("`'\"),; \n"):
            return end  # a folder that was written with a closing slash
        end = slash + 1
    gone = _FOLDERS_THAT_ARE_GONE.match(text, end)
    return gone.end() if gone and end > root + 1 else end
