"""Holding a folder against other processes. The system lets go of a lock when its holder dies."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)


@contextmanager
def waiting_for(path: Path) -> Iterator[None]:
    """Hold the lock file at `path`, once any other holder is done."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Another command is writing to %s. Waiting for it to end.", path.parent)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
