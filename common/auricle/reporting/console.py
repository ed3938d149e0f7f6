"""Messages on the console, and their copy in the run folder."""

import io
import logging
import sys
from pathlib import Path

from tqdm import tqdm

log = logging.getLogger("auricle")


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        stream = sys.stderr if is_warning else sys.stdout
        text = f"{record.levelname.title()}: {record.getMessage()}" if is_warning else record.getMessage()
        try:
            tqdm.write(text.encode(errors="backslashreplace").decode(), stream)
            stream.flush()
        except (OSError, UnicodeError):
            pass  # a closed terminal or pipe must not stop a save


def start_console(is_main: bool = True) -> None:
    log.handlers, log.propagate = [_AboveProgressBar() if is_main else logging.NullHandler()], False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal may lack a transcript's characters
    log.setLevel(logging.INFO)
    logging.raiseExceptions = False  # a full disk is reported once, not for each line


def copy_console_to(path: Path) -> None:
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
