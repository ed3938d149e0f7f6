"""What the commands that run a model over users' files share: progress, bad files, and arrays of any length."""

import argparse
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from auricle.errors import AudioError, InputError
from auricle.progress import progress_bar

log = logging.getLogger(__name__)


def add_shared_options(parser: argparse.ArgumentParser, *names: str) -> None:
    """Those of `channel` and `device` that are named, meaning the same in every command."""

    def channel(text: str) -> int:
        if int(text) < 0:
            raise ValueError(text)
        return int(text)

    if "channel" in names:
        parser.add_argument("--channel", type=channel, help="counted from 0 (default: the mean of all)")
    if "device" in names:
        parser.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")


class Faults:
    """One bad file does not stop the others, and the exit status still tells of it."""

    def __init__(self) -> None:
        self.paths: list[str] = []

    @contextmanager
    def skipping(self, path: str) -> Iterator[None]:
        """Wrap all work on a file in this: damage may show only as it is decoded."""
        try:
            yield
        except AudioError as error:
            log.warning("%s is skipped (%s).", path, error)
            self.paths.append(path)

    def raise_if_any(self) -> None:
        if self.paths:
            raise InputError(f"{len(self.paths)} of the files could not be read, as listed above. The others are done.")


def file_progress(files: int) -> Any:
    """A bar that moves by shares of a file."""
    return progress_bar("Listening", files, "file", transient=True, bar_format="{l_bar}{bar}| {elapsed}<{remaining}")


def advance_progress(bar: Any, share: float) -> None:
    """Rounded shares can add up to more than the total, which tqdm warns of."""
    bar.update(min(share, bar.total - bar.n))


def write_array(file: BinaryIO, rows: int, blocks: Iterable[np.ndarray]) -> None:
    """A `.npy` of `rows` rows, block by block, so that length costs no memory."""
    for number, block in enumerate(blocks):
        if number == 0:
            header = {"descr": block.dtype.str, "fortran_order": False, "shape": (rows, *block.shape[1:])}
            np.lib.format.write_array_header_1_0(file, header)
        file.write(block.tobytes())
