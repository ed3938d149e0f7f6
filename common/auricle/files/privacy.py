"""Paths in what is made to be shared. The names of a user's folders can tell who recorded what, and where."""

import os
import re
from pathlib import Path
from typing import Any

from auricle.systems import relative_path

# Windows' paths count on every system, as a run may have come from there. In a quoted one, each backslash is doubled.
_ROOT = re.compile(r"(?<![\w.:/\\>$-])(/|[A-Za-z]:\\\\?|[A-Z]:/|\\\\(\\\\)?)(?=[^/\\\s])")
_FOLDERS_THAT_ARE_GONE = re.compile(r"([^/\s]+/)*")
_WINDOWS_FOLDERS = re.compile(r'([^/\\:*?"<>|\n]+\\+|[^/\\\s]+/)*')


def shareable_path(path: str, folder: str | Path) -> str:
    """The way to a file from the folder in which it is mentioned. From another drive, it is the whole path."""
    way = relative_path(os.path.realpath(os.path.dirname(path)), os.path.realpath(folder))
    return Path(way, Path(path).name).as_posix()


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
        if root[0] == "/":
            name_starts = _end_of_folders(content, root.start())
        else:
            name_starts = _end_of(_WINDOWS_FOLDERS, content, root.end())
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
    return _end_of(_FOLDERS_THAT_ARE_GONE, text, end) if end > root + 1 else end


def _end_of(folders: re.Pattern[str], text: str, start: int) -> int:
    match = folders.match(text, start)
    return match.end() if match else start
