"""What `auricle.load` returns, and how the audio that it is given becomes sources."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import ClassVar, NoReturn, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch

from auricle import devices
from auricle.data.folders import find_files
from auricle.data.sources.audio_array import AudioArray
from auricle.data.sources.audio_file import AudioFile
from auricle.data.sources.source import AudioSource, Stretch
from auricle.encoders import SpeechEncoder
from auricle.errors import InputError
from auricle.export.pretrained import fetch_model
from auricle.inference.batch import version_of
from auricle.inference.options import InferenceOptions
from auricle.inference.rescoring import Judge

T = TypeVar("T")
Recording = str | os.PathLike[str] | np.ndarray | torch.Tensor
Audio = Recording | Sequence[Recording]

_locks: "WeakKeyDictionary[Model, threading.RLock]" = WeakKeyDictionary()  # not attributes, which would not pickle


class Model:
    """An export at work. Each method takes a path, a folder, an array with its `sample_rate`, or a list of those.

    A path or an array gives one result, and a list or a folder a list of them. Threads may share one model.
    """

    kind: ClassVar[str]
    abilities: tuple[str, ...] = ()

    def __init__(self, source: str, options: InferenceOptions) -> None:
        self.source = source
        self.options = options

    @property
    def _turn(self) -> AbstractContextManager[object]:
        """Decoders and interpreters keep state, so threads take turns."""
        return _locks.setdefault(self, threading.RLock())

    def __repr__(self) -> str:
        return f"<{self.kind} from {self.source}: it can {' and '.join(self.abilities)}>"

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        """Only for what a subclass does not define."""
        if name not in ("transcribe", "align", "embed", "classify", "ask"):
            raise AttributeError(name)
        return lambda *arguments, **keywords: self.refuse(name)

    def version(self) -> list[object]:
        """What changes when the model's files do, or the options that bear on its results."""
        folder = self.source if os.path.exists(self.source) else fetch_model(self.source)
        files = version_of(folder, os.path.join(folder, "export"))
        return [files, replace(self.options, device="auto", num_threads=None, batch_seconds=None)]

    def judge_for(self, encoder: SpeechEncoder) -> Judge:
        """What scores the texts of a recogniser with that encoder, for its `rescore_with`."""
        self.refuse("rescore")

    def text_translator(self) -> Callable[[str], str]:
        """What translates a recogniser's transcripts, for drafts."""
        self.refuse("translate")

    def refuse(self, wish: str) -> NoReturn:
        raise InputError(f"{self.source} is {self.kind}: it can {' and '.join(self.abilities)}, but not {wish}.")

    def sources(self, audio: Audio, sample_rate: int | None = None) -> list[AudioSource]:
        channel = self.options.channel
        found = list[AudioSource]()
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
        with self._turn, devices.restoring_global_settings():
            results = list(work(self.sources(audio, sample_rate)))
        is_folder = isinstance(audio, str | os.PathLike) and os.path.isdir(os.path.expanduser(audio))
        return results if is_folder or isinstance(audio, list | tuple) else results[0]
