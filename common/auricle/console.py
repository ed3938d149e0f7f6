"""Messages on the console, and their copy in the run folder."""

import logging
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tqdm import tqdm

log = logging.getLogger("auricle")


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        stream = sys.stderr if is_warning else sys.stdout
        text = f"{record.levelname.title()}: {record.getMessage()}" if is_warning else record.getMessage()
        try:
            encoding = stream.encoding or "utf-8"  # the terminal may lack a transcript's characters
            tqdm.write(text.encode(encoding, "backslashreplace").decode(encoding), stream)
            stream.flush()
        except (OSError, UnicodeError):
            pass  # a closed terminal or pipe must not stop a save


@contextmanager
def console(is_main: bool = True) -> Iterator[None]:
    """In this block, the library's messages go to the console, and only the main rank's do."""
    before = log.handlers, log.propagate, log.level, logging.raiseExceptions
    log.handlers = [_AboveProgressBar() if is_main else logging.NullHandler()]
    log.propagate = False
    log.setLevel(logging.INFO)
    logging.raiseExceptions = False  # a full disk is reported once, not for each line
    try:
        yield
    finally:
        for handler in log.handlers:
            with suppress(OSError):
                handler.close()
        log.handlers, log.propagate, level, logging.raiseExceptions = before
        log.setLevel(level)


class LogFile(logging.Handler):
    """The console's copy. It holds its lines back until the job has the right to write them."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        self._path: Path | None = None
        self._waiting: deque[str] = deque(maxlen=10_000)

    def write_to(self, path: Path) -> None:
        self._path = path
        self.flush()

    def emit(self, record: logging.LogRecord) -> None:
        self._waiting.append(self.format(record) + "\n")
        self.flush()

    def flush(self) -> None:
        if self._path and self._waiting:
            with suppress(OSError), open(self._path, "a", encoding="utf-8", errors="backslashreplace") as file:
                file.writelines(self._waiting)
            self._waiting.clear()
