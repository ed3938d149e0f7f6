"""From whole recordings to a recogniser's logits and words. `transcribe` and a run's own test both go this way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from auricle.data.sources.source import AudioSource
from auricle.encoders import SpeechEncoder
from auricle.inference.decoding import Decode, cutting_at_pauses, decode_stream
from auricle.inference.frames import CutFrames, FrameStream, Head
from auricle.inference.options import InferenceOptions
from auricle.inference.pauses import ClipLengths
from auricle.inference.rescoring import Rescoring
from auricle.inference.scripts import Faults
from auricle.inference.transcript import TimedWord, Transcript
from auricle.text.characters import Vocabulary

_PAUSE_SECONDS = 0.7  # longer than any sound inside a word
_UNHEARD_LOGIT = -12.0  # of a character, against the blank, where there is no speech
_UNHEARD_AT_ONCE = 1500  # frames


@dataclass
class Recognition:
    """An encoder with a CTC head, and all else that decides what it makes of a recording."""

    encoder: SpeechEncoder
    vocabulary: Vocabulary
    lengths: ClipLengths
    options: InferenceOptions
    rescoring: Rescoring | None = None  # for which a `decode` must have been made too

    def transcripts(
        self, sources: Sequence[AudioSource], decode: Decode, faults: Faults, pause_seconds: float | None = None
    ) -> Iterator[Transcript]:
        """Each piece is decoded as a sentence of its own. Inside one, a pause of `pause_seconds` ends a word too."""
        pause_frames = round((pause_seconds or _PAUSE_SECONDS) / self.seconds(1))
        decode = cutting_at_pauses(decode, self.vocabulary, pause_frames)
        for frames in self._heard(sources, self._rows_to_decode):
            with faults.skipping(frames.source.name):
                words = [
                    TimedWord(text, self.seconds(piece.start + start), self.seconds(piece.start + stop), round(sure, 4))
                    for piece, blocks in frames.by_piece()
                    for (text, start, stop), sure in decode_stream(blocks, decode, self.vocabulary)
                ]
                yield Transcript(frames.source.name, words, self.vocabulary.separator, frames.seconds)

    def logits(self, sources: Sequence[AudioSource]) -> Iterator[CutFrames]:
        """Of every frame. Between the pieces they favour the blank."""
        for frames in self._heard(sources, self.encoder.head):
            yield frames._replace(blocks=self._with_pauses(frames), pieces=[range(frames.length)])

    def seconds(self, frame: int) -> float:
        return frame * self.encoder.hop / self.encoder.sample_rate

    def _rows_to_decode(self, frames: Tensor, lengths: Tensor | None) -> Tensor:
        logits = self.encoder.head(frames, lengths)
        if self.rescoring is None:
            return logits
        valid = None if lengths is None else self.encoder.valid_frames(frames, lengths)
        return torch.cat([logits.float(), self.rescoring.judge.hear(frames, valid).float()], dim=-1)

    def _heard(self, sources: Sequence[AudioSource], head: Head) -> Iterator[CutFrames]:
        lengths = self.lengths if self.options.cut_at_pauses else None
        return FrameStream(self.encoder, self.options, head=head, lengths=lengths).read(sources)

    def _with_pauses(self, frames: CutFrames) -> Iterator[np.ndarray]:
        done = 0
        for piece, blocks in frames.by_piece():
            yield from self._blanks(piece.start - done)
            yield from blocks
            done = piece.stop
        yield from self._blanks(frames.length - done)

    def _blanks(self, count: int) -> Iterator[np.ndarray]:
        row = np.full(len(self.vocabulary), _UNHEARD_LOGIT, np.float32)
        row[self.vocabulary.blank] = 0.0
        for start in range(0, count, _UNHEARD_AT_ONCE):
            yield np.tile(row, (min(_UNHEARD_AT_ONCE, count - start), 1))
