import tracemalloc

import numpy as np
import pytest
import soundfile

from auricle import AudioError, read_audio
from auricle.data import normalise
from auricle.data.sources.audio_file import measure_audio
from benchmarks.audio import encode
from support import noise, write_audio
from support.encoded_audio import FFMPEG, LOSSLESS, chirp


def test_every_real_format_decodes(real_data):
    paths = [path for path in (real_data / "formats").glob("*/*") if path.name != "LICENSE"]
    assert len(paths) > 25
    for path in paths:
        rate, length = measure_audio(str(path), verify=True)
        assert len(read_audio(path, rate)) == length > 0, path
        assert abs(len(read_audio(path, 16000)) - length * 16000 / rate) <= 1, path


@pytest.mark.parametrize("seed", range(21))
def test_any_lossless_segment_is_the_samples_written(tmp_path, seed):
    rng = np.random.default_rng(seed)
    suffix, kind = LOSSLESS[seed % len(LOSSLESS)]
    rate, channels = int(rng.choice([8000, 11025, 44100, 192000])), int(rng.integers(1, 7))
    wave = rng.integers(-(2**14), 2**14, (9000, channels)).astype(np.int16)
    path = tmp_path / f"a b,é'$=#.{suffix.upper()}"
    soundfile.write(path, wave, rate, str(rng.choice(["PCM_16", "PCM_24"])), format=kind)
    start, stop = sorted(rng.choice(9001, 2, replace=False).tolist())
    expected = wave[start:stop] / 2**15
    assert measure_audio(str(path)) == (rate, 9000)
    np.testing.assert_allclose(read_audio(path, rate, start, stop), expected.mean(1), atol=1e-6)
    np.testing.assert_array_equal(read_audio(path, rate, start, stop, channels - 1), expected[:, -1])


@pytest.mark.parametrize(("suffix", "codec", "rate"), [*FFMPEG, ("ogg", "VORBIS", 44100), ("opus", "OPUS", 48000)])
def test_a_lossy_segment_starts_where_it_says(tmp_path, suffix, codec, rate):
    path, wave = tmp_path / f"a.{suffix}", chirp(20, rate)
    if codec.isupper():
        soundfile.write(path, wave, rate, codec, format="OGG")
    else:
        encode(path, codec, wave, rate)
    whole = read_audio(path, rate)
    assert measure_audio(str(path)) == (rate, len(whole))
    assert abs(len(whole) - len(wave)) <= 2048
    for start in [0, 17, *np.random.default_rng(0).integers(19 * rate, size=12).tolist(), len(whole) - 3000]:
        np.testing.assert_allclose(read_audio(path, rate, start, start + 3000), whole[start : start + 3000], atol=0.02)


@pytest.mark.slow
def test_a_long_mp3_is_read_by_segment_in_little_memory(tmp_path):
    piece = encode(
        tmp_path / "piece.mp3", "libmp3lame", chirp(60, 44100), 44100, {"write_xing": "0", "id3v2_version": "0"}
    )
    (long := tmp_path / "long.mp3").write_bytes(piece.read_bytes() * 60)
    _, period = measure_audio(str(piece))
    tracemalloc.start()
    assert measure_audio(str(long)) == (44100, 60 * period)
    segments = [read_audio(long, 44100, lap * period + 500_000, lap * period + 544_100) for lap in (59, 3, 59)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6
    np.testing.assert_allclose(segments[0], read_audio(piece, 44100)[500_000:544_100], atol=1e-4)
    np.testing.assert_array_equal(segments[0], segments[2])  # whatever was read in between


def test_resampling_keeps_a_tone(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.sin(2 * np.pi * 440 * np.arange(44100) / 44100) / 2, 44100, "FLOAT")
    expected = np.sin(2 * np.pi * 440 * np.arange(16000) / 16000) / 2
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav", 16000)[200:-200], expected[200:-200], atol=1e-4)


@pytest.mark.parametrize("size", [b"\xff\xff\xff\xff", b"\x00\xf0\xff\x7f"])
def test_a_wav_written_to_a_pipe_is_not_cut_off(tmp_path, size):
    content = write_audio(tmp_path / "a.wav").read_bytes()
    (tmp_path / "a.wav").write_bytes(content[:4] + size + content[8:40] + size + content[44:])
    assert measure_audio(str(tmp_path / "a.wav")) == (16000, 16000)


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"", "empty"), (b"just a note\n" * 99, "not audio"), (b"#EXTM3U\n#EXTINF:1,\nother.wav\n", "not audio")],
)
@pytest.mark.parametrize("suffix", ["wav", "mp3", "m4a"])
def test_what_is_not_audio_says_so(tmp_path, content, reason, suffix):
    write_audio(tmp_path / "other.wav")
    (tmp_path / f"a.{suffix}").write_bytes(content)
    with pytest.raises(AudioError, match=reason):
        measure_audio(str(tmp_path / f"a.{suffix}"))


@pytest.mark.parametrize("seed", range(30))
def test_random_damage_gives_finite_audio_or_an_audio_error(tmp_path, seed):
    rng = np.random.default_rng(seed)
    path = write_audio(tmp_path / f"a.{['wav', 'flac', 'ogg', 'mp3', 'aiff'][seed % 5]}", 2)
    content = np.frombuffer(path.read_bytes(), np.uint8).copy()
    content[rng.integers(len(content) if seed % 2 else 60, size=6)] = rng.integers(256, size=6)
    path.write_bytes(content.tobytes())
    try:
        assert np.isfinite(read_audio(path, 16000)).all()
    except AudioError as error:
        assert error.reason in ("cut off", "not audio", "empty", "past the limits", "not finite", "unreadable")


def test_limits_channels_and_non_finite_samples(tmp_path):
    soundfile.write(tmp_path / "nan.wav", np.append(noise(1), np.nan), 16000, "FLOAT")
    soundfile.write(tmp_path / "wide.wav", np.zeros((10, 300)), 16000)
    soundfile.write(tmp_path / "slow.wav", noise(1), 1)
    assert measure_audio(str(tmp_path / "nan.wav")) == (16000, 16001)
    for name, options, message in [
        ("nan.wav", {"verify": True}, "not finite: .* sample 16000"),
        ("nan.wav", {"channel": 1}, "no such channel"),
        ("wide.wav", {}, "300 channels"),
        ("slow.wav", {}, "1 Hz"),
    ]:
        with pytest.raises(AudioError, match=message):
            measure_audio(str(tmp_path / name), **options)


def test_normalising_matches_transformers_and_keeps_silence():
    from transformers import Wav2Vec2FeatureExtractor

    wave = noise(1) + 0.3
    np.testing.assert_allclose(
        normalise(wave), Wav2Vec2FeatureExtractor()(wave, sampling_rate=16000).input_values[0], atol=1e-5
    )
    assert not normalise(np.zeros(100, np.float32)).any()
