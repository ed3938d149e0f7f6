"""What a listing or a container may say besides the usual: each is honoured, or refused by name."""

import json
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile

from auricle import InputError, read_audio
from auricle.data import Manifest
from auricle.data.manifest_writing import write_manifests
from auricle.data.sources.audio_file import inspect_audio
from auricle.data.sources.decoders import Repair
from support import noise, scanned
from support.encoded_audio import chirp

SIDES = [noise(1, seed=1), noise(1, seed=2)]


def lhotse(channel, *sources):
    recording = {"sources": [{"type": "file", "source": name, "channels": own} for name, own in sources]}
    supervision = {"start": 0, "duration": 1, "channel": channel}
    return json.dumps({"id": "a", "start": 0, "duration": 1, "recording": recording, "supervisions": [supervision]})


def listed(folder, files):
    soundfile.write(folder / "two.wav", np.stack(SIDES, 1), 16000, "FLOAT")
    soundfile.write(folder / "right.wav", SIDES[1], 16000, "FLOAT")
    for name, text in files.items():
        (folder / name).write_text(text)
    return scanned(f"--train_csv={folder / next(iter(files))}", "--valid_share=0", "--test_share=0")


@pytest.mark.parametrize(
    "files",
    [
        {"wav.scp": "r two.wav", "segments": "u r 0 1 1"},
        {"cuts.jsonl": lhotse(1, ("two.wav", [0, 1]))},
        {"cuts.jsonl": lhotse([1], ("gone.wav", [0]), ("right.wav", [1]))},
        {"a.json": '{"audio_filepath": "two.wav", "channel_selector": 1}\n'},
        {"a.csv": "wav,channel\ntwo.wav,right"},
        {"a.csv": "wav,channel\ngone.wav,0\ntwo.wav,1"},
        {"a.csv": "wav,channel\nright.wav,1"},
    ],
)
def test_a_rows_channel_is_the_one_that_is_heard(tmp_path, files):
    write_manifests(listed(tmp_path, files)[0], tmp_path, str(tmp_path))
    (clip,) = Manifest(tmp_path / "train.csv", str(tmp_path))
    np.testing.assert_array_equal(clip.read(16000), SIDES[1])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"wav.scp": "r two.wav", "segments": "u r 0 1 1 x"}, "only a channel may follow"),
        ({"wav.scp": "r all.ark:12"}, "offsets into an archive"),
        ({"a.csv": "wav,channel\ntwo.wav,1"}, "counted from 0 or from 1"),
        ({"a.json": '{"audio_filepath": ["two.wav", "right.wav"]}\n'}, "`audio_filepath` lists several files"),
        ({"a.json": '{"audio_filepath": "two.wav", "channel_selector": [0, 1]}\n'}, "is not supported"),
    ],
)
def test_what_cannot_be_honoured_is_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        listed(tmp_path, files)


def test_nemos_other_fields_and_a_channel_that_is_not_there(tmp_path):
    lines = [{"text_filepath": "a.txt"}, {"_skipme": 1, "offset": 0.5}, {"channel_selector": 2}]
    manifest = "".join(json.dumps({"audio_filepath": "two.wav", **line}) + "\n" for line in lines)
    kept, rejected = listed(tmp_path, {"a.json": manifest, "a.txt": "ka ta\n"})
    assert [clip.labels["wrd"] for clip in kept] == ["ka ta"]
    assert [clip.reason for clip in rejected] == ["skipped", "no such channel"]


@pytest.mark.parametrize(("suffix", "codec"), [("mkv", "flac"), ("mkv", "libopus"), ("mp4", "aac")])
def test_a_sound_track_that_starts_late_follows_the_pictures_clock(tmp_path, suffix, codec):
    path, wave = tmp_path / f"a.{suffix}", chirp(4, 48000)
    with av.open(str(path), "w") as container:
        video, audio = container.add_stream("mpeg4", rate=5), container.add_stream(codec, rate=48000, layout="mono")
        video.width = video.height = 16
        for _ in range(35):
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), "u1"))))
        frame = av.AudioFrame.from_ndarray((wave[None] * 32767).astype("int16"), "s16", "mono")
        frame.sample_rate, frame.time_base, frame.pts = 48000, Fraction(1, 48000), 3 * 48000
        for packets in (audio.encode(frame), audio.encode(None), video.encode(None)):
            container.mux(packets)
    whole = read_audio(path, 48000)
    assert np.argmax(np.abs(whole) > 0.1) / 48000 == pytest.approx(3, abs=0.01)
    for second in (1, 2, 5):
        piece = slice(second * 48000, (second + 1) * 48000 + 9000)
        assert np.abs(read_audio(path, 48000, piece.start, piece.stop) - whole[piece]).mean() < 0.01


@pytest.mark.parametrize("at", [0, 5000])
@pytest.mark.parametrize("kept", [1.0, 0.6])
def test_an_mp3_with_stray_bytes_is_seen_to_be_cut_off(tmp_path, at, kept):
    soundfile.write(path := tmp_path / "a.mp3", noise(8), 16000)
    content = path.read_bytes()
    path.write_bytes(content[:at] + bytes(20_000) + content[at : int(kept * len(content))])
    assert (Repair.CUT_OFF in inspect_audio(str(path))[2]) == (kept < 1)
