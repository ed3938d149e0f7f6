"""Listing a data folder: in a fixed order, through symbolic links, and without other programs' leftovers."""

import glob
import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from auricle.data.sources.audio_file import has_audio_suffix
from auricle.errors import InputError
from auricle.systems import common_folder, name_within, relative_path

log = logging.getLogger(__name__)

RUN_FOLDER_MARK = ".auricle-run"
_LEFTOVERS = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "lost+found"}


def walk(root: str) -> Iterator[tuple[str, list[str]]]:
    """Each folder under `root` once, with the names of its files. Run folders are not data."""
    real_root = os.path.join(os.path.realpath(root), "")
    seen: set[str] = set()
    waiting = deque([root])
    while waiting:
        folder = waiting.popleft()
        real = os.path.join(os.path.realpath(folder), "")
        if real in seen or (real != real_root and real_root.startswith(real)):
            continue  # a loop, or a link up out of the data
        seen.add(real)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            log.warning("%s is left out: %s.", folder, error.strerror)
            continue
        if folder != root and any(entry.name == RUN_FOLDER_MARK for entry in entries):
            continue
        names = []
        plain = []
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _LEFTOVERS:
                continue
            if entry.is_symlink() and os.path.isdir(entry.path):
                waiting.append(entry.path)  # last, so that a folder is known by its real name if it has one
            elif entry.is_dir(follow_symlinks=False):
                plain.append(entry.path)
            else:
                names.append(entry.name)
        waiting.extendleft(reversed(plain))
        yield folder, names


def find_files(
    files_or_folders: Iterable[str], is_wanted: Callable[[str], bool] = has_audio_suffix
) -> list[tuple[str, str]]:
    """The files that a command line means, each with a name that no other has: its path within its folder."""
    found: dict[str, str] = {}
    for given in (match for argument in files_or_folders for match in _matches(argument)):
        if os.path.isdir(given):
            paths = (os.path.join(folder, name) for folder, names in walk(given) for name in names)
            found |= {path: relative_path(path, given) for path in paths if is_wanted(path)}
        else:
            found.setdefault(given, os.path.basename(given))
    if not found:
        what = "audio" if is_wanted is has_audio_suffix else "usable"
        raise InputError(f"No {what} file was found there. Give {what} files, or folders that hold some.")
    if len(set(found.values())) < len(found):
        top = common_folder(os.path.dirname(os.path.abspath(path)) for path in found)
        found = {path: name_within(path, top) for path in found}
    return list(found.items())


def _matches(argument: str) -> list[str]:
    """The shells of Windows leave `*.wav` to the program."""
    is_pattern = "*" in argument and not os.path.lexists(argument)
    return (sorted(glob.glob(glob.escape(argument).replace("[*]", "*"))) if is_pattern else []) or [argument]
