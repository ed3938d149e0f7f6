import sqlite3
from contextlib import closing

import numpy as np
import pytest

from auricle import Clip, InputError
from auricle.inference import OutputStore, Span
from support import write_audio


def frames_of(clip):
    return 1e6 * clip.read(100).reshape(-1, 4)


def test_a_fill_carries_on_and_is_shared(tmp_path):
    clips = [Clip(str(write_audio(tmp_path / f"{n}.wav", n)), duration=n, stop=16000 * n) for n in (1, 2, 3)]
    gone = Clip(str(tmp_path / "gone.wav"), duration=1, stop=16000)
    OutputStore(tmp_path / "store", 4).fill([*clips[:2], gone], frames_of)
    store, computed = OutputStore(tmp_path / "store", 4), []
    store.fill(clips, lambda clip: computed.append(clip) or frames_of(clip), threads=2)
    assert computed == clips[2:] and len(store) == 150 and store.read_clip(clips[0], "faster") is None
    for clip in clips:
        np.testing.assert_array_equal(store.read_clip(clip), store.rounded(frames_of(clip)))
        np.testing.assert_allclose(store.read_clip(clip), frames_of(clip), rtol=1e-3, atol=1)


def test_its_size_is_forecast_and_bounded(tmp_path):
    store = OutputStore(tmp_path, 498, most_gb=0.001)
    store.append({(1, Span(0, 1)): np.ones((600, 498), "f")})
    assert sum(path.stat().st_size for path in tmp_path.glob("*.f[13]*")) == store.size_of(600)
    assert store.has_room(400) and not store.has_room(401)
    with pytest.raises(InputError, match="its limit is"):
        store.check_room(401)


def test_a_classifiers_index_of_the_last_release_opens(tmp_path):
    with closing(sqlite3.connect(tmp_path / "index.sqlite")) as index, index:
        index.execute(
            "CREATE TABLE windows (row INTEGER PRIMARY KEY, recording, start, stop, UNIQUE (recording, start, stop))"
        )
        index.execute("INSERT INTO windows VALUES (0, 7, 0, 5000)")
    np.array([0.6, 0.8], "<f2").tofile(tmp_path / "vectors.f16")
    np.array([10], "<f4").tofile(tmp_path / "norms.f32")
    store = OutputStore(tmp_path, 2)
    store.append({(7, Span(5000, 10_000)): np.array([[0, 2], [0, 3]], "f")})
    assert store.rows_of(7) == {(0, 5000): range(1), (5000, 10_000): range(1, 3)}
    np.testing.assert_allclose(store.read(range(3)), [[6, 8], [0, 2], [0, 3]], atol=0.01)
