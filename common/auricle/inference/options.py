"""How a model is run over recordings, whether from Python or from a command."""

import argparse
from dataclasses import dataclass, fields

import torch

from auricle import devices
from auricle.errors import InputError
from auricle.nn.int8 import check_int8

PRECISIONS = ("fp32", "bf16", "fp16", "int8", "auto")


@dataclass(frozen=True)
class InferenceOptions:
    """What a `Model` is built with. `InferenceOptions.of(parsed)` takes them from a command's options."""

    device: str = "auto"
    precision: str = "fp32"
    num_threads: int | None = None  # None leaves it to torch
    channel: int | None = None  # counted from 0; None is the mean of all
    window_seconds: float = 30.0  # longer recordings go through a speech encoder in windows
    context_seconds: float = 2.0  # heard on each side of a cut
    batch_seconds: float | None = None  # audio per forward pass; None is 240 on a GPU, and else 20
    target_lang: str | None = None  # which of MMS's languages
    cut_at_pauses: bool = True  # a recogniser hears only the speech, in pieces like its training clips

    def __post_init__(self) -> None:
        if not 0 <= 2 * self.context_seconds <= self.window_seconds - 1 < 3600:
            raise InputError("window_seconds must be under an hour, and a second more than twice context_seconds.")
        if self.precision not in PRECISIONS:
            raise InputError(f"precision must be one of {', '.join(PRECISIONS)}, not '{self.precision}'.")
        if (
            (self.channel or 0) < 0
            or (self.batch_seconds or 0) < 0
            or (self.num_threads is not None and self.num_threads < 1)
        ):
            raise InputError("channel and batch_seconds cannot be negative, and num_threads starts at 1.")

    @classmethod
    def of(cls, parsed: argparse.Namespace) -> "InferenceOptions":
        """Those that the command has. The others keep their defaults."""
        return cls(**{each.name: getattr(parsed, each.name) for each in fields(cls) if hasattr(parsed, each.name)})

    def activate(self) -> torch.device:
        """Set up the device and the threads."""
        if self.num_threads:
            torch.set_num_threads(self.num_threads)
        device = devices.choose_device(self.device)
        if self.precision == "int8":
            check_int8(device)
        return device
