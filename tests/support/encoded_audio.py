"""Audio in the containers that libsndfile does not write."""

from fractions import Fraction

import av
import numpy as np

LOSSLESS = [
    ("wav", "WAV"),
    ("flac", "FLAC"),
    ("aiff", "AIFF"),
    ("au", "AU"),
    ("sph", "NIST"),
    ("w64", "W64"),
    ("wav", "RF64"),
]
FFMPEG = [("mp3", "libmp3lame", 44100), ("mp3", "libmp3lame", 16000), ("m4a", "aac", 44100), ("webm", "libopus", 48000)]


def chirp(seconds, rate):
    """No two stretches are alike, so a segment that starts a sample off does not match."""
    time = np.arange(round(seconds * rate)) / rate
    return (0.4 * np.sin(2 * np.pi * (300 + 900 * time / seconds) * time)).astype(np.float32)


def encode_with_gap(path, wave, rate, resumes):
    """The wave at 0 s, no packets, and the wave again at second `resumes`."""
    size = rate // 50
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libopus", rate=rate, layout="mono")
        for offset in (0, resumes * rate):
            for at in range(0, len(wave), size):
                frame = av.AudioFrame.from_ndarray((wave[None, at : at + size] * 32767).astype("int16"), "s16", "mono")
                frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), offset + at
                container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path
