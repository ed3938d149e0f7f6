"""Where each recording was made: the folder that holds it, or what a table says."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import auricle
from auricle.data import Table

from ..data.labels import class_name

_RECORDERS_OWN = re.compile(r"Data\d?|(19|20)\d\d-?\d\d-?\d\d")  # Song Meter's folder, and AudioMoth's daily ones
_NAMING = ("folder", "file", "path")


def sites_by_folder(paths: Iterable[str]) -> dict[str, str]:
    """Folders that share a name are told apart by those above them, as in north/card1 and south/card1."""
    folders = {path: _site_folder(path) for path in paths}
    depths = dict.fromkeys(folders.values(), 1)
    while True:
        names = {folder: "/".join(folder[-depth:]) for folder, depth in depths.items()}
        counts = Counter(names.values())
        alike = [folder for folder, name in names.items() if counts[name] > 1]
        if not alike:
            return {path: names[folder] for path, folder in folders.items()}
        depths |= {folder: depths[folder] + 1 for folder in alike}


def _site_folder(path: str) -> tuple[str, ...]:
    parts = Path(os.path.abspath(path)).parent.parts
    while parts[1:] and _RECORDERS_OWN.fullmatch(parts[-1]):
        parts = parts[:-1]
    return parts


class SiteTable:
    """A row names a folder or a file by the end of its path. The row that fits a recording most closely counts."""

    def __init__(self, path: Path) -> None:
        self.path = path
        table = Table(path, ("site", *_NAMING))
        naming = [name for name in _NAMING if name in table.columns]
        if "site" not in table.columns or not naming:
            raise auricle.InputError(f"{path} needs the columns site, and folder or file. It has {table.columns}.")
        self._sites: dict[tuple[str, ...], str] = {}
        for line, cells in table:
            parts = _parts("/".join(cells[name] for name in naming if name != "path") or cells.get("path", ""))
            site = class_name(cells["site"])
            if not parts or not site:
                raise auricle.InputError(f"{path}, line {line}: the row needs both a {naming[0]} and a site.")
            if self._sites.setdefault(parts, site) != site:
                raise auricle.InputError(f"{path}, line {line}: it has another site above. Keep one row.")

    def find(self, recording: str) -> str | None:
        parts = _parts(os.path.abspath(recording))
        endings = (parts[first:last] for last in range(len(parts), 0, -1) for first in range(last))
        return next((self._sites[ending] for ending in endings if ending in self._sites), None)

    def check(self, recordings: Iterable[str]) -> None:
        if lost := [path for path in recordings if not self.find(path)]:
            raise auricle.InputError(
                f"{self.path} gives no site to {len(lost)} recordings, such as {lost[0]}. Add a row for its folder."
            )


def _parts(path: str) -> tuple[str, ...]:
    return tuple(class_name(part) for part in re.split(r"[/\\]", path) if part.strip(". "))
