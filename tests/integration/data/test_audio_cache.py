from unittest import mock

import numpy as np
import pytest
import soundfile

from auricle import AudioError, Clip
from auricle.data.sources.audio_file import AudioFile
from auricle.data.sources.cache import AudioCache
from support import noise, train, write_audio
from support.processes import largest_difference


def clip_of(path, cache, start=0):
    return Clip(str(path), "a", "train", 0.5, start, start + 8000, cache=cache)


def test_a_second_read_decodes_nothing_and_callers_cannot_spoil_it(tmp_path):
    path, cache = write_audio(tmp_path / "a.flac"), AudioCache(10**6, 1)
    reads = [(start, rate) for start in (0, 100) for rate in (8000, 16000)]
    for start, rate in reads:
        clip_of(path, cache, start).read(rate).fill(0)
    expected = [clip_of(path, None, start).read(rate) for start, rate in reads]
    with mock.patch.object(AudioFile, "read", side_effect=AssertionError):
        for (start, rate), wave in zip(reads * 2, expected * 2, strict=True):
            np.testing.assert_array_equal(kept := clip_of(path, cache, start).read(rate), wave)
            kept.fill(0)


def test_a_file_that_changed_or_went_is_noticed(tmp_path):
    clip = clip_of(path := write_audio(tmp_path / "a.wav"), AudioCache(10**6, 1))
    clip.read(16000)
    soundfile.write(path, np.zeros(9000), 16000)
    assert not clip.read(16000).any()
    path.unlink()
    with pytest.raises(AudioError):
        clip.read(16000)


@pytest.mark.parametrize(("corpus_seconds", "kept"), [(10, 3), (1000, 0)])
def test_it_stays_within_its_bytes_and_keeps_no_sliver_of_a_large_corpus(tmp_path, corpus_seconds, kept):
    cache, read = AudioCache(200_000, corpus_seconds), mock.Mock(side_effect=lambda: noise(1))
    for number in [*range(10)] * 2:
        cache.fetch(str(tmp_path), number, read)
    assert read.call_count == 20 - kept


@pytest.mark.slow
def test_it_changes_no_result(tmp_path):
    for number in range(4):
        write_audio(tmp_path / f"data/{number}.ogg", 2.5)
    for size in (0, 1):
        train(tmp_path / str(size), f"--audio_cache_gb={size}", "--conv_channels=16", data=tmp_path / "data").finish()
    assert largest_difference(tmp_path / "0", tmp_path / "1") == 0
