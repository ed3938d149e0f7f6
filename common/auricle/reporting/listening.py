"""Short sounds to see and hear in a page, and the page on which a person says yes or no to each."""

import base64
import io
from collections.abc import Mapping, Sequence

import numpy as np
import soundfile
import soxr

from auricle.reporting.artifacts import png_bytes
from auricle.reporting.report import template

_MP3_RATES = (8000, 16000, 22050, 32000, 44100, 48000)
_FRAME = 512
_COLUMNS = 360
_ROWS = 150
_RANGE_DB = 60
_LOUDEST_GAIN = 1000
_SLOWED_ABOVE = 96000  # such rates are for bats and insects, whose calls people cannot hear


def sound_card(
    wave: np.ndarray,
    rate: int,
    title: str,
    detail: str,
    texts: Mapping[str, str] | None = None,
    drawing: np.ndarray | None = None,
) -> dict[str, object]:
    """A spectrogram and a player. Quiet sounds are turned up, and ultrasound is slowed down.

    `texts` are shown under their names. A `drawing` of uint8 pixels lies under the spectrogram, on the same times.
    """
    wave = wave - wave.mean()
    wave = wave * min(0.7 / max(np.abs(wave).max(), 1e-9), _LOUDEST_GAIN)
    heard_at = rate / 10 if rate > _SLOWED_ABOVE else rate
    mp3_rate = next((each for each in _MP3_RATES if each >= heard_at), _MP3_RATES[-1])
    soundfile.write(mp3 := io.BytesIO(), soxr.resample(wave, heard_at, mp3_rate), mp3_rate, format="MP3")
    return {
        "title": title,
        "detail": detail + (", played 10 times slower" if heard_at != rate else ""),
        "picture": base64.b64encode(png_bytes(_spectrogram(wave))).decode(),
        "frequencies": [f"{rate / 2000:.3g} kHz", f"{rate / 8000:.3g} kHz", "0"],  # at the top, middle and bottom
        "sound": base64.b64encode(mp3.getvalue()).decode(),
        "texts": list((texts or {}).items()),
        "drawing": None if drawing is None else base64.b64encode(png_bytes(drawing)).decode(),
    }


def _spectrogram(wave: np.ndarray) -> np.ndarray:
    """Dark where it is loud. Height is the root of frequency, which leaves room for low sounds."""
    padded = np.pad(wave, _FRAME // 2)
    per_column = -(-len(wave) // (_COLUMNS * _FRAME // 2))  # so that no click falls between frames
    starts = np.linspace(0, len(wave) - 1, _COLUMNS * per_column).astype(int)
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FRAME)[starts] * np.hanning(_FRAME)
    spectra = np.abs(np.fft.rfft(frames)).reshape(_COLUMNS, per_column, -1).max(1)
    edges = (np.linspace(0, 1, _ROWS, endpoint=False) ** 2 * spectra.shape[1]).astype(int)
    levels = 20 * np.log10(np.maximum.reduceat(spectra, edges, axis=1).T[::-1] + 1e-6)
    below_loudest = (max(levels.max(), -40) - levels).clip(0, _RANGE_DB)
    return (below_loudest.round() * 255 / _RANGE_DB).astype(np.uint8)


def review_page(
    title: str,
    note: str,
    cards: Sequence[Mapping[str, object]],
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    earlier: Sequence[Sequence[str]],
) -> str:
    """A page that needs no other file. Its answers download as a table with that `header`, whose last is the answer.

    Each card has one of `rows`, which lack that cell. The `earlier` rows have it, and are handed on.
    """
    table = {"header": header, "rows": rows, "earlier": earlier}
    return template("review.html").render(title=title, note=note, cards=cards, table=table)
