"""Opening an annotation file of either kind, and finding its recording, which may have moved or been converted."""

import os
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from auricle.data.annotations.elan import read_elan
from auricle.data.annotations.praat import read_praat
from auricle.data.annotations.tiers import Document, Media
from auricle.data.folders import walk
from auricle.data.sources.audio_file import has_audio_suffix
from auricle.errors import AudioError

_LOSSLESS = (".wav", ".flac", ".aif", ".aiff")


def is_annotation_file(name: str) -> bool:
    """Whether a file is named like ELAN's or Praat's."""
    return name.lower().endswith((".eaf", ".textgrid"))


def read_document(path: Path) -> Document:
    """The tiers of an ELAN or Praat file."""
    return read_elan(path) if path.suffix.lower() == ".eaf" else read_praat(path)


class Recordings:
    """Those under a folder, which is listed only if a recording is not where its file says."""

    def __init__(self, root: str) -> None:
        self.root = root

    def of(self, document: Document) -> tuple[str, float]:
        """The recording's path, and its time at the document's 0."""
        folder = os.path.dirname(os.path.abspath(document.path))
        media = [*document.media, Media([document.path.name], document.media[0].origin if document.media else 0.0)]
        for each in media:
            paths = (os.path.normpath(os.path.join(folder, name)) for name in each.names)
            if path := next((path for path in paths if has_audio_suffix(path) and os.path.isfile(path)), None):
                return path, each.origin
        for each in media:
            for name in each.names:
                if path := self._by_stem(_stem(name), folder):
                    return path, each.origin
        wanted = dict.fromkeys(_stem(name) for each in media for name in each.names)
        raise AudioError("missing", f"no recording called {' or '.join(wanted)} lies in {self.root}")

    def _by_stem(self, stem: str, folder: str) -> str | None:
        """The nearest, if one folder is nearer than all others."""
        paths = self._listed.get(stem.lower(), [])
        nearness = {path: (len(os.path.commonpath([path, folder])), os.path.dirname(path) == folder) for path in paths}
        nearest = [path for path in paths if nearness[path] == max(nearness.values())]
        if len(set(map(os.path.dirname, nearest))) > 1:
            raise AudioError("missing", f"it could be {nearest[0]} or {nearest[-1]}; put the right one beside the file")
        return min(nearest, key=lambda path: not path.lower().endswith(_LOSSLESS), default=None)

    @cached_property
    def _listed(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for folder, names in walk(os.path.abspath(self.root)):
            for name in filter(has_audio_suffix, names):
                paths[_stem(name).lower()].append(os.path.join(folder, name))
        return paths


def _stem(path: str) -> str:
    return normalize("NFC", Path(path).stem)
