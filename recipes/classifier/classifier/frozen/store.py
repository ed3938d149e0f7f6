"""A frozen model's embeddings of windows. Each is embedded once, for searching and training alike."""

import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

import auricle
from auricle.data import measure_audio
from auricle.inference import OutputStore, Span, whole_windows

from .embedder import Frozen

_BATCH = 8
_SECONDS_AT_RISK = 3.0


class Store(OutputStore):
    """Spans are in whole milliseconds, so that a table of answers names a stored window exactly."""

    def __init__(self, frozen: Frozen, channel: int | None = None) -> None:
        super().__init__(frozen.folder, frozen.width)
        self.frozen = frozen
        self.channel = channel
        self.window = round(1000 * frozen.seconds)
        self.embedded = 0  # windows, by this object

    def spans(self, start: int, stop: int, hop: int | None = None) -> list[Span]:
        """The windows of a stretch."""
        starts = whole_windows(stop - start, self.window, hop or self.window)
        return [Span(start + at, min(start + at + self.window, stop)) for at in starts]

    def key(self, path: str) -> int:
        return self.key_of(path, self.channel)

    def embedding(self, row: int) -> np.ndarray:
        return self.read(range(row, row + 1))[0]

    def add_recording(self, path: str, hop: int, advance: Callable[[float], object]) -> None:
        key = self.key(path)
        (rate, length) = measure_audio(path, self.channel)
        self.mark_finished(key, hop, self.rows(path, self.spans(0, round(1000 * length / rate), hop), advance))

    def rows(self, path: str, spans: Sequence[Span], advance: Callable[[float], object]) -> list[int]:
        """The row of each window. Those that are new are embedded, and `advance` is told of each share done."""
        key = self.key(path)
        wanted = dict.fromkeys(spans)
        known = self.rows_of(key)
        missing = [span for span in wanted if span not in known]
        advance(1 - len(missing) / len(wanted))
        if missing and not self.has_room(len(missing)):
            self.check_room(len(missing))

        waiting: dict[tuple[int, Span], np.ndarray] = {}
        saved_at = time.monotonic()
        for batch, vectors in self._embed(path, missing):
            waiting |= {(key, span): vector[None] for span, vector in zip(batch, vectors, strict=True)}
            if batch[-1] == missing[-1] or time.monotonic() > saved_at + _SECONDS_AT_RISK:
                self.append(waiting)
                self.embedded += len(waiting)
                waiting = {}
                saved_at = time.monotonic()
            advance(len(batch) / len(wanted))
        known = self.rows_of(key) if missing else known
        return [known[span].start for span in spans]

    def wave(self, path: str, span: Span, measured: tuple[int, int] | None = None) -> np.ndarray:
        """What the model hears of a span, before any padding."""
        rate, length = measured or measure_audio(path, self.channel)
        start = min(round(span.start * rate / 1000), length - 1)
        stop = min(max(round(span.stop * rate / 1000), start + 1), length)
        return auricle.read_audio(path, self.frozen.sample_rate, start, stop, self.channel)[: self.frozen.samples]

    def _embed(self, path: str, spans: list[Span]) -> Iterator[tuple[list[Span], np.ndarray]]:
        measured = measure_audio(path, self.channel) if spans else None
        for first in range(0, len(spans), _BATCH):
            batch = spans[first : first + _BATCH]
            waves = [self.wave(path, span, measured) for span in batch]
            vectors = self.frozen.embed(
                np.stack([np.pad(wave, (0, self.frozen.samples - len(wave))) for wave in waves])
            )
            for place in np.flatnonzero(~np.isfinite(vectors).all(1)):
                auricle.log.warning(
                    "%s at %g s: the embedding is not finite, and counts as 0.", path, batch[place][0] / 1e3
                )
                vectors[place] = 0
            yield batch, vectors
