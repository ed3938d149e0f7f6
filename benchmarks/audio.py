"""The audio that the benchmarks make, and the word times that they are scored against."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import pandas

RATE = 16000
CODECS = {".mp3": "libmp3lame", ".m4a": "aac", ".aac": "aac", ".webm": "libopus"}


class SpokenWord(NamedTuple):
    begin: float
    end: float
    word: str


def encode(path: Path, codec: str, wave: np.ndarray, rate: int, options: dict[str, str] | None = None) -> Path:
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=rate, layout="mono")
        for at in range(0, len(wave), 10 * rate):
            frame = av.AudioFrame.from_ndarray(wave[None, at : at + 10 * rate], format="flt", layout="mono")
            frame.sample_rate = rate
            frame.pts = at
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def read_word_times(table: Path, corpus: Path) -> dict[Path, list[SpokenWord]]:
    """From the columns file, begin, end and word. Files are named from `corpus`, and times are in seconds."""
    words = defaultdict(list)
    for row in pandas.read_csv(table, keep_default_na=False).itertuples():
        words[(corpus / row.file).resolve()].append(SpokenWord(row.begin, row.end, row.word))
    return words
