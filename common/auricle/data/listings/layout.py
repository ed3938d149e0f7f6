"""What a corpus layout must say. Defining a subclass adds it, once `listings/__init__.py` imports its file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

AUDIO_COLUMNS = (
    *("wav", "audio_filepath", "path", "file_name", "filename", "file_path", "filepath"),
    *("audio_path", "wav_path", "wav_filename", "audio", "file"),
)
TEXT_COLUMNS = ("wrd", "text", "sentence", "transcription", "transcript", "words")
SPEAKER_COLUMNS = ("speaker", "speaker_id", "spk_id", "spk", "speaker_name", "client_id", "participant")
ID_COLUMNS = ("id", "utt_id", "utterance_id")
DURATION_COLUMNS = ("duration", "duration_(s)", "length")
START_TIME_COLUMNS = ("offset", "start_time", "begin", "start")
END_TIME_COLUMNS = ("end_time", "end")
_LISTING_NAME = re.compile(r"((train|dev|val|test).*|metadata|.*manifest.*)\.(csv|tsv|jsonl?)")


class Row(NamedTuple):
    """One clip as a listing gives it, with its cells under the column names above."""

    where: str  # in the file, for messages
    cells: dict[str, str]


@dataclass(frozen=True)
class Layout:
    """One listing, of some kind. A fault in its structure is an `InputError` that names the line."""

    known: ClassVar[list[type["Layout"]]] = []
    has_named_columns: ClassVar[bool] = False  # so that audio_column and text_column apply
    claims_by_content: ClassVar[bool] = False  # such layouts are asked last, as they open the file

    path: Path
    chosen_columns: tuple[str, ...] = ()

    def __init_subclass__(cls) -> None:
        Layout.known.append(cls)

    @classmethod
    def listings_in(cls, folder: str, names: list[str]) -> list[str]:
        """Which of a folder's files to take for its listings, besides those with the usual names."""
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
        return [self.path, self.path.with_suffix(".wrd")]


def has_usual_name(name: str) -> bool:
    return _LISTING_NAME.fullmatch(name.lower()) is not None
