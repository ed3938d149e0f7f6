"""Speech encoders at work: features, and with a CTC head, transcripts."""

import os
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from auricle import devices
from auricle.data.sources.source import AudioSource
from auricle.encoders import load_encoder
from auricle.errors import InputError
from auricle.inference.decoding import Decode, make_decoder
from auricle.inference.frames import CutFrames, Frames, FrameStream
from auricle.inference.model import Audio, Model, Recording
from auricle.inference.options import InferenceOptions
from auricle.inference.pauses import ClipLengths
from auricle.inference.recognition import Recognition
from auricle.inference.rescoring import USUAL_RESCORING_WEIGHT, Rescoring
from auricle.inference.scripts import Faults, Strict
from auricle.inference.search import LM_OFF, Search
from auricle.inference.transcript import Alignment, Transcript
from auricle.inference.word_times import KnownText
from auricle.text.characters import Vocabulary


class Embedder(Model):
    """What `auricle.load` gives for a pre-trained speech encoder."""

    kind = "a speech encoder with no CTC head"
    abilities: tuple[str, ...] = ("embed",)

    def __init__(self, source: str, options: InferenceOptions) -> None:
        super().__init__(source, options)
        self.encoder = load_encoder(source, "transcribe" in self.abilities, target_lang=options.target_lang)

    def embed(
        self, audio: Audio, sample_rate: int | None = None, layer: int | None = None
    ) -> np.ndarray | list[np.ndarray]:
        """[frames, width]. `layer` 0 is the Transformer's input, and -1, the default, its output."""

        def joined(sources: list[AudioSource]) -> Iterator[np.ndarray]:
            for frames in self.frames(sources, layer):
                with Strict().skipping(frames.source.name):
                    yield np.concatenate(list(frames.blocks))

        return self._apply(joined, audio, sample_rate)

    def frames(self, sources: Sequence[AudioSource], layer: int | None = None) -> Iterator[Frames]:
        """The same block by block, in memory that does not grow with a recording's length."""
        depth = self.encoder.depth
        layer = depth if layer is None else layer
        if not -depth - 1 <= layer <= depth:
            raise InputError(f"layer={layer}: this model has layers 0 to {depth}.")
        layer %= depth + 1
        self._lay_out_weights(layer)
        stream = FrameStream(self.encoder, self.options, layer)
        return (Frames(each.source, each.length, each.blocks, each.seconds) for each in stream.read(sources))

    def _lay_out_weights(self, layers: int) -> None:
        """Only as layers come into use: until then, their weights are not even read from the disk."""
        device = self.options.activate()
        if self.options.precision == "int8":
            self.encoder.use_int8(layers)
        elif device.type == "cpu":
            self.encoder.pack_weights(devices.choose_precision(self.options.precision, device), layers)


class Transcriber(Embedder):
    """What `auricle.load` gives for a speech recogniser."""

    kind = "a speech recogniser"
    abilities = ("transcribe", "embed")

    def __init__(self, source: str, options: InferenceOptions, vocabulary: Vocabulary) -> None:
        super().__init__(source, options)
        self._lay_out_weights(self.encoder.depth)
        self.vocabulary = vocabulary
        self.recognition = Recognition(self.encoder, vocabulary, ClipLengths.of_model(source), options)
        self._last_decoder: dict[tuple[Search, int], Decode] = {}

    def transcribe(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        beam_size: int | None = None,
        lm: str | os.PathLike[str] | Literal[False] | None = None,
        lm_weight: float | None = None,
        word_bonus: float | None = None,
        hot_words: Sequence[str] = (),
        hot_word_bonus: float = Search.hot_word_bonus,
    ) -> Transcript | list[Transcript]:
        """With the export's language model, if it has one. `lm` is the path of another, or False for none.

        Without one, it is greedy unless given a `beam_size`. `hot_words` are names and terms to favour.
        """
        if isinstance(hot_words, str | os.PathLike):
            raise InputError('hot_words takes a list of names and terms, such as ["Brazzaville"].')
        path = LM_OFF if lm is False else os.fspath(lm) if lm else None
        search = Search(beam_size, path, lm_weight, word_bonus, hot_words=(*hot_words,), hot_word_bonus=hot_word_bonus)
        return self._apply(lambda sources: self.transcripts(sources, search, Strict()), audio, sample_rate)

    def rescore_with(self, model: Model, weight: float = USUAL_RESCORING_WEIGHT) -> None:
        """From now on, an audio LLM that learnt from the same frames helps to choose among the likeliest texts."""
        as_stored = load_encoder(self.source, True, target_lang=self.options.target_lang)  # ours may be in int8
        self.recognition.rescoring = Rescoring(model.judge_for(as_stored), weight)
        self._last_decoder = {}

    def transcripts(
        self, sources: Sequence[AudioSource], search: Search, faults: Faults, pause_seconds: float | None = None
    ) -> Iterator[Transcript]:
        """The same one by one, past the recordings that `faults` skips. A pause of `pause_seconds` ends a word."""
        yield from self.recognition.transcripts(sources, self.decoder(search), faults, pause_seconds)

    def logits(self, sources: Sequence[AudioSource]) -> Iterator[CutFrames]:
        """Each recording's, block by block, as `transcribe` hears it."""
        return self.recognition.logits(sources)

    def align(self, audio: Recording, text: str, sample_rate: int | None = None) -> Alignment:
        """The times of a known text's words in one recording. Either may have parts that the other lacks."""
        known = KnownText(text, self.vocabulary)

        def aligned(sources: list[AudioSource]) -> Iterator[Alignment]:
            if len(sources) > 1:
                raise InputError("A text is aligned with one recording. Give a file, and not a folder or a list.")
            for frames in self.logits(sources):
                with Strict().skipping(frames.source.name):
                    yield known.aligned_with(frames, self._seconds(1))

        found = self._apply(aligned, audio, sample_rate)
        return found[0] if isinstance(found, list) else found

    def decoder(self, search: Search) -> Decode:
        """From logits to words. A language model takes long to load, so the last one is kept."""
        search = search.for_model(self.source)
        key = search, os.stat(search.lm).st_mtime_ns if search.lm and os.path.exists(search.lm) else 0
        if key not in self._last_decoder:
            self._last_decoder = {key: make_decoder(self.vocabulary, search, self.recognition.rescoring)}
        return self._last_decoder[key]

    def _seconds(self, frame: int) -> float:
        return self.recognition.seconds(frame)
