"""Finding the recording of an annotation file. It may have moved or been converted, and may be one of several."""

import mimetypes
import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from auricle.data.annotations.files import recording_stem
from auricle.data.annotations.tiers import Document, Media
from auricle.data.folders import walk
from auricle.data.sources.audio_file import has_audio_suffix
from auricle.errors import AudioError
from auricle.systems import common_folder

_LOSSLESS = (".wav", ".flac", ".aif", ".aiff")


class Recordings:
    """Those under a folder, which is listed only if a recording is not where its file says."""

    def __init__(self, root: str) -> None:
        self.root = root

    def of(self, document: Document) -> tuple[str, float]:
        """The recording's path, and its time at the document's 0."""
        path = self._find(document)
        return path, document.media[link_to(path, document)].origin if document.media else 0.0

    def _find(self, document: Document) -> str:
        folder = os.path.dirname(os.path.abspath(document.path))
        names = [*(name for each in document.media for name in each.names), document.path.stem]
        for path in _places(names, folder):
            if has_audio_suffix(path) and os.path.isfile(path):
                return path
        stems = dict.fromkeys([*map(_stem, names[:-1]), _stem(document.path.name), recording_stem(document.path.name)])
        for stem in stems:
            if found := self._by_stem(stem, folder):
                return found
        raise AudioError("missing", f"no recording called {' or '.join(stems)} lies in {self.root}")

    def _by_stem(self, stem: str, folder: str) -> str | None:
        """The nearest, if one folder is nearer than all others."""
        paths = self._listed.get(normalize("NFC", stem).lower(), [])
        nearness = {path: (len(common_folder([path, folder])), os.path.dirname(path) == folder) for path in paths}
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


def link_to(recording: str, document: Document) -> int:
    """Which of the document's media it is. Each has an offset of its own, so a tie between two offsets is refused."""
    folder = os.path.dirname(os.path.abspath(document.path))
    fits = [_fit(os.path.abspath(recording), each, folder) for each in document.media]
    best = [at for at, fit in enumerate(fits) if fit == max(fits)]
    if len({document.media[at].origin for at in best}) > 1:
        raise AudioError(
            "missing", f"{recording} could be any of {len(best)} linked files, whose offsets differ; link it in ELAN"
        )
    return best[0]


def _fit(recording: str, media: Media, folder: str) -> tuple[bool, ...]:
    """From the strongest sign to the weakest."""
    own = Path(normalize("NFC", recording).lower())
    linked = [Path(normalize("NFC", name).lower()) for name in media.names]
    namesakes = [path for path in linked if path.stem == own.stem]
    return (
        recording in _places(media.names, folder),
        any(path.name == own.name for path in linked),
        any(path.parent.name == own.parent.name and _is_video(path) == _is_video(own) for path in namesakes),
        bool(namesakes),
        any(_is_video(path) == _is_video(own) for path in namesakes),
    )


def _is_video(path: Path) -> bool:
    return (mimetypes.guess_type(path.name)[0] or "").startswith("video")


def _places(names: list[str], folder: str) -> Iterator[str]:
    return (os.path.normpath(os.path.join(folder, name)) for name in names)


def _stem(path: str) -> str:
    return normalize("NFC", Path(path).stem)
