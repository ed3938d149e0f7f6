"""A record of the cues that were drafted on this computer, for formats that have no room for a tier of words.

It holds only digests. So a draft is still known, cue by cue, once it is renamed, moved or partly corrected.
"""

import hashlib
import logging
import sqlite3
import tempfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from unicodedata import normalize

import platformdirs

from auricle.data.annotations.files import read_document
from auricle.data.annotations.tiers import Annotation

log = logging.getLogger(__name__)


def note_draft(text: str, suffix: str, is_machines: bool = True) -> None:
    """Note the cues of a file that is about to be written, so that training knows which are still a machine's."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, f"draft{suffix}")
        path.write_text(text, "utf-8", "backslashreplace")
        cues = [cue for tier in read_document(path).tiers for cue in tier.annotations]  # as training will see them
    rows = [(digest, is_machines) for cue in cues for digest in _digests(cue)]
    try:
        _path().parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(_path(), timeout=60)) as record, record:
            record.execute("CREATE TABLE IF NOT EXISTS cues (digest INTEGER PRIMARY KEY, is_machines)")
            record.executemany("REPLACE INTO cues VALUES (?, ?)", rows)
    except (OSError, sqlite3.Error) as error:
        log.warning("%s cannot be written (%s), so this draft is known only by its file's name.", _path(), error)


def noted_cues(cues: Iterable[Annotation]) -> dict[Annotation, bool]:
    """Those that were noted, and whether each is the machine's."""
    if not _path().exists():
        return {}
    query = "SELECT max(is_machines) FROM cues WHERE digest IN (?, ?)"
    try:
        with closing(sqlite3.connect(_path(), timeout=60)) as record:
            found = {cue: record.execute(query, _digests(cue)).fetchone()[0] for cue in cues}
    except sqlite3.Error as error:
        log.warning("%s cannot be read (%s), so drafts are known only by their files' names.", _path(), error)
        return {}
    return {cue: bool(flag) for cue, flag in found.items() if flag is not None}


def _digests(cue: Annotation) -> list[int]:
    """One for each boundary, as moving the other corrects no word."""
    text = "".join(normalize("NFC", cue.text).split())
    keys = (f"{round(1000 * cue.start)} {text}", f"{text} {round(1000 * cue.end)}")
    return [int.from_bytes(hashlib.sha256(key.encode(errors="replace")).digest()[:8], signed=True) for key in keys]


def _path() -> Path:
    return platformdirs.user_state_path("auricle") / "drafts.sqlite"
