"""What the commands that run a model over users' files share: options, progress and bad files."""

import argparse
import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from tqdm import tqdm

from auricle.errors import AudioError, InputError
from auricle.inference.options import PRECISIONS
from auricle.progress import progress_bar

log = logging.getLogger(__name__)


def add_shared_options(parser: argparse.ArgumentParser, *names: str) -> None:
    """Those of `channel`, `device`, `encoding`, `num_threads` and `overwrite` that are named, alike everywhere."""

    def channel(text: str) -> int:
        return _at_least(0, text)

    def threads(text: str) -> int:
        torch.set_num_threads(_at_least(1, text))
        return int(text)

    if "channel" in names:
        parser.add_argument("--channel", type=channel, help="counted from 0 (default: the mean of all)")
    if "device" in names:
        parser.add_argument("--device", default="auto", help="auto (the default), cpu, cuda, cuda:N or mps")
    if "encoding" in names:
        parser.add_argument("--encoding", help="the code page of text that is not Unicode, such as cp1252")
    if "num_threads" in names:
        parser.add_argument("--num_threads", type=threads, help="to compute with (default: one per core)")
    if "overwrite" in names:
        explanation = "replace files that Auricle did not write, or that were edited since"
        # The second spelling is train.py's. An optional value would swallow the argument after the first.
        parser.add_argument("--overwrite", action="store_true", help=explanation)
        parser.add_argument("--overwrite=True", action="store_true", dest="overwrite", help=argparse.SUPPRESS)


def add_inference_options(parser: argparse.ArgumentParser, recordings: int | None = None) -> None:
    """The arguments of a command that runs a speech encoder."""
    parser.add_argument("model", help="a run's export folder, or a hub name")
    about = "an audio file, or a folder to search" if recordings else "audio files, or folders to search"
    parser.add_argument("audio", nargs=recordings or "+", help=about)
    parser.add_argument("--window_seconds", type=float, default=30.0, help="longer files go in windows (default: 30)")
    parser.add_argument("--context_seconds", type=float, default=2.0, help="heard on each side of a cut (default: 2)")
    parser.add_argument("--batch_seconds", type=float, help="audio per forward pass (default: 240 on a GPU, else 20)")
    parser.add_argument(
        "--hear_all", dest="cut_at_pauses", action="store_false", help="for a recogniser: skip and cut no pauses"
    )
    parser.add_argument("--target_lang", help="for a model with an adapter per language, such as MMS")
    add_shared_options(parser, "channel", "device")
    parser.add_argument(
        "--precision", default="fp32", choices=PRECISIONS, help="int8 is the fastest on most CPUs (default: fp32)"
    )


def _at_least(lowest: int, text: str) -> int:
    if int(text) < lowest:
        raise ValueError(text)
    return int(text)


class Faults:
    """One bad file does not stop the others, and the exit status still tells of it."""

    def __init__(self) -> None:
        self.paths: list[str] = []

    @contextmanager
    def skipping(self, path: str) -> Iterator[None]:
        """Wrap all work on a file in this: damage may show only as it is decoded."""
        try:
            yield
        except InputError as error:
            log.warning("%s is skipped (%s).", path, error)
            self.paths.append(path)
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
            log.warning("%s is skipped: with a suffix, its name is too long for the disk. Rename it.", path)
            self.paths.append(path)

    def raise_if_any(self) -> None:
        if self.paths:
            raise InputError(f"{len(self.paths)} of the files could not be read, as listed above. Any others are done.")


class Strict(Faults):
    """For Python callers, who get an exception that names the recording."""

    @contextmanager
    def skipping(self, path: str) -> Iterator[None]:
        try:
            yield
        except AudioError as error:
            raise AudioError(error.reason, f"{path}: {error.detail}") from None


def file_progress(files: int) -> tqdm:
    """A bar that moves by shares of a file."""
    return progress_bar("Listening", files, "file", transient=True, bar_format="{l_bar}{bar}| {elapsed}<{remaining}")


def advance_progress(bar: tqdm, share: float) -> None:
    """Rounded shares can add up to more than the total, which tqdm warns of."""
    bar.update(min(share, (bar.total or 0) - bar.n))
