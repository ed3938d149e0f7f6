"""What `auricle.load` returns, and how the audio that it is given becomes sources."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, NoReturn, TypeVar

import numpy as np
import torch

from auricle import devices
from auricle.data.folders import find_files
from auricle.data.sources.audio_array import AudioArray
from auricle.data.sources.audio_file import AudioFile
from auricle.data.sources.source import AudioSource, Stretch
from auricle.errors import InputError
from auricle.inference.options import InferenceOptions

T = TypeVar("T")
Recording = str | os.PathLike[str] | np.ndarray | torch.Tensor
Audio = Recording | Sequence[Recording]


class Model:
    """An export at work. Each method takes a path, a folder, an array with its `sample_rate`, or a list of those.

    A path or an array gives one result, and a list or a folder a list of them.
    """

    kind: ClassVar[str]
    abilities: tuple[str, ...] = ()

    def __init__(self, source: str, options: InferenceOptions) -> None:
        self.source, self.options = source, options

    def __repr__(self) -> str:
        return f"<{self.kind} from {self.source}: it can {' and '.join(self.abilities)}>"

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        """Only for what a subclass does not define."""
        if name not in ("transcribe", "align", "embed", "classify", "ask"):
            raise AttributeError(name)
        return lambda *arguments, **keywords: self.refuse(name)

    def refuse(self, wish: str) -> NoReturn:
        raise InputError(f"{self.source} is {self.kind}: it can {' and '.join(self.abilities)}, but not {wish}.")

    def sources(self, audio: Audio, sample_rate: int | None = None) -> list[AudioSource]:
        channel, found = self.options.channel, list[AudioSource]()
        for number, each in enumerate(audio if isinstance(audio, list | tuple) else [audio]):
            if isinstance(each, np.ndarray | torch.Tensor):
                found.append(AudioArray(each, sample_rate, channel, f"array {number}"))
            elif isinstance(each, str | os.PathLike):
                found += [AudioFile(path, channel) for path, _ in find_files([os.path.expanduser(each)])]
            else:
                raise InputError(f"Audio cannot be a {type(each).__name__}. Give a path, an array, or a list of those.")
        return found

    def stretches(self, source: AudioSource, times: Sequence[tuple[float, float]]) -> list[AudioSource]:
        """Parts of a recording, each from a start to an end in seconds."""
        rate, length = source.measure()
        return [Stretch(source, rate, round(start * rate), min(length, round(end * rate))) for start, end in times]

    def _apply(
        self, work: Callable[[list[AudioSource]], Iterator[T]], audio: Audio, sample_rate: int | None
    ) -> T | list[T]:
        with devices.restoring_global_settings():
            results = list(work(self.sources(audio, sample_rate)))
        is_folder = isinstance(audio, str | os.PathLike) and os.path.isdir(os.path.expanduser(audio))
        return results if is_folder or isinstance(audio, list | tuple) else results[0]
