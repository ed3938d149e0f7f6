"""What a corpus layout must say. Defining a subclass adds it, once `listings/__init__.py` imports its file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple

from auricle.data.annotations.recordings import Recordings

AUDIO_COLUMNS = (
    *("wav", "audio_filepath", "path", "file_name", "filename", "file_path", "filepath"),
    *("audio_path", "wav_path", "wav_filename", "audio", "file"),
)
TEXT_COLUMNS = ("wrd", "text", "sentence", "transcription", "transcript", "words")
SPEAKER_COLUMNS = ("speaker", "speaker_id", "spk_id", "spk", "speaker_name", "client_id", "participant")
ORIGIN_COLUMNS = {
    "site": ("site", "site_id", "site_name", "location", "station", "deployment"),
    "fold": ("fold",),
    "source": (
        "source",
        "src_file",
        "source_file",
        "source_id",
        "source_recording",
        "recording",
        "recording_id",
        "fsid",
    ),
}
CHANNEL_COLUMN = "wav_channel"  # counted from 0
ID_COLUMNS = ("id", "utt_id", "utterance_id")
_LISTING_NAME = re.compile(r"((train|dev|val|test).*|metadata|.*manifest.*)\.(csv|tsv|jsonl?)")
Fault = tuple[str, str]  # why a row is left out, as a reason that can be counted and its detail


class Row(NamedTuple):
    """One clip as a listing gives it, with its cells under the column names above."""

    where: str  # in the file, for messages
    cells: dict[str, str]
    fault: Fault | None = None
    measured: tuple[int, int, int] | None = None  # its recording's rate, length and repairs, where an index has them


@dataclass(frozen=True)
class Tiers:
    """How files of timed annotations are to be read."""

    names: tuple[str, ...] = ()  # or patterns
    max_overlap: float = 1.0
    recordings: Recordings = field(default_factory=lambda: Recordings("."))
    finds_channels: bool = True  # False where the user has chosen one


@dataclass(frozen=True)
class Layout:
    """One listing, of some kind. A fault in its structure is an `InputError` that names the line."""

    known: ClassVar[list[type["Layout"]]] = []
    has_named_columns: ClassVar[bool] = False  # so that audio_column and text_column apply
    claims_by_content: ClassVar[bool] = False  # such layouts are asked last, as they open the file
    is_asked_first: ClassVar[bool] = False
    takes_any_tar: ClassVar[bool] = False  # so that it gets only those that no other layout describes

    path: Path
    chosen_columns: tuple[str, ...] = ()
    tiers: Tiers = field(default_factory=Tiers)
    chosen_audio: tuple[str, ...] = ()  # audio_column, if it is given

    def __init_subclass__(cls) -> None:
        Layout.known.append(cls)

    @classmethod
    def listings_in(cls, folder: str, names: list[str]) -> list[str]:
        """Which of a folder's files to take for its listings, besides those with the usual names."""
        return []

    @classmethod
    def shards_in(cls, folder: str, names: list[str]) -> list[str]:
        """The same for listings of audio that lies in shards."""
        return []

    @classmethod
    def claims(cls, path: Path) -> bool:
        """Whether a listing is of this kind. One that no layout claims is a table."""
        return False

    def rows(self) -> Iterator[Row]:
        raise NotImplementedError

    def columns(self) -> list[str]:
        return list(next(self.rows(), Row("", {})).cells) if self.has_named_columns else ["wav"]

    def files(self) -> list[Path]:
        """All that its rows come from, so that a restart notices a change to any."""
        return [self.path, self.path.with_suffix(".wrd"), self.path.with_suffix(".ltr")]


def has_usual_name(name: str) -> bool:
    return _LISTING_NAME.fullmatch(name.lower()) is not None
