"""Files whose header, length or clock disagrees with their content."""

import json
import logging

import numpy as np
import pytest
import soundfile

from auricle import AudioError, read_audio, scan
from auricle.data.sources import ffmpeg
from auricle.data.sources.audio_file import inspect_audio
from auricle.data.sources.decoders import Repair
from benchmarks.audio import encode
from support import noise, rows, scanned, settings, train, write_audio
from support.encoded_audio import FFMPEG, LOSSLESS, chirp, encode_with_gap


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return str(path)


@pytest.mark.parametrize(
    ("suffix", "kind", "rate"), [*((*each, None) for each in [*LOSSLESS, ("ogg", "OGG")]), *FFMPEG[:2], FFMPEG[3]]
)
def test_a_cut_off_file_gives_what_is_there_with_a_note(tmp_path, caplog, suffix, kind, rate):
    path = tmp_path / f"a.{suffix}"
    encode(path, kind, noise(8, rate), rate) if rate else write_audio(path, 8, format=kind)
    whole = read_audio(path, rate or 16000)
    rate, length, repairs = inspect_audio(cut_in_half(path))
    assert repairs == Repair.CUT_OFF and 3 < length / rate <= 4.1
    np.testing.assert_allclose(read_audio(path, rate)[: -rate // 10], whole[: length - rate // 10], atol=1e-4)
    assert "cut off" in caplog.text


def test_an_m4a_that_lost_its_index_is_refused(tmp_path):
    with pytest.raises(AudioError, match="header is damaged"):
        inspect_audio(cut_in_half(encode(tmp_path / "a.m4a", "aac", chirp(8, 16000), 16000)))


@pytest.mark.parametrize(
    ("claimed", "repairs"), [(192_044, Repair(0)), (96_000, Repair.LONGER), (0, Repair.LONGER), (192_000, Repair(0))]
)
def test_a_wav_is_read_whole_whatever_its_header_claims(tmp_path, claimed, repairs):
    path = write_audio(tmp_path / "a.wav", 6)
    whole, content = read_audio(path, 16000), path.read_bytes()
    sizes = [size.to_bytes(4, "little") for size in (claimed + 36, claimed)]
    path.write_bytes(content[:4] + sizes[0] + content[8:40] + sizes[1] + content[44:])
    assert inspect_audio(str(path)) == (16000, 96000, repairs)
    np.testing.assert_array_equal(read_audio(path, 16000, 50_000), whole[50_000:])


@pytest.mark.parametrize("suffix", ["aiff", "au"])
def test_so_are_its_relatives(tmp_path, suffix):
    whole = write_audio(tmp_path / f"a.{suffix}", 6)
    content, half = whole.read_bytes(), write_audio(tmp_path / f"half/a.{suffix}", 3)
    half.write_bytes(half.read_bytes() + content[-96_000:])
    np.testing.assert_array_equal(read_audio(half, 16000), read_audio(whole, 16000))


@pytest.mark.parametrize("tail", [b"LIST" + (9000).to_bytes(4, "little") + b"x" * 9000, b"ID3" * 3000, bytes(9000)])
def test_tags_and_padding_after_the_audio_are_not_samples(tmp_path, tail):
    path = write_audio(tmp_path / "a.wav")
    path.write_bytes(path.read_bytes() + tail)
    assert inspect_audio(str(path)) == (16000, 16000, Repair(0))


@pytest.mark.parametrize(("suffix", "codec"), [("mp3", "libmp3lame"), ("aac", "aac")])
@pytest.mark.parametrize("stray", [bytes(1500), b"no audio " * 170])
def test_stray_bytes_between_frames_are_skipped(tmp_path, suffix, codec, stray):
    path = encode(tmp_path / f"a.{suffix}", codec, noise(6), 16000)
    content = path.read_bytes()
    path.write_bytes(content[:9000] + stray + content[9000:])
    rate, length, repairs = inspect_audio(str(path), verify=True)
    assert repairs == Repair.STRAY_BYTES and length / rate == pytest.approx(6, abs=0.5)
    piece = read_audio(path, rate, 4 * rate, 5 * rate)
    assert np.corrcoef(piece, read_audio(path, rate)[4 * rate : 5 * rate])[0, 1] > 0.9
    if suffix == "mp3":  # only its header says how long it was
        path.write_bytes(path.read_bytes()[:-4000])
        assert inspect_audio(str(path))[2] == Repair.STRAY_BYTES | Repair.CUT_OFF


@pytest.mark.parametrize("suffix", ["webm", "mkv"])
def test_a_dropout_is_silence_and_later_times_follow_the_clock(tmp_path, suffix):
    path = encode_with_gap(tmp_path / f"a.{suffix}", chirp(6, 48000), 48000, resumes=9)
    whole = read_audio(path, 48000)
    assert len(whole) / 48000 == pytest.approx(15, abs=0.05)
    loud = np.abs(whole[: 14 * 48000]).reshape(-1, 24000)[:, 2000:-2000].max(1) > 0.1
    assert np.flatnonzero(~loud).tolist() == [*range(12, 18)]
    for second in (5, 7, 8, 12):
        piece = slice(second * 48000, (second + 2) * 48000)
        assert np.abs(read_audio(path, 48000, piece.start, piece.stop) - whole[piece]).mean() < 0.01


def test_channels_in_opposite_phase_do_not_cancel(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.stack([noise(2), -noise(2)], 1), 16000, "FLOAT")
    soundfile.write(tmp_path / "b.wav", np.stack([noise(2), noise(2, seed=1)], 1), 16000, "FLOAT")
    np.testing.assert_array_equal(read_audio(tmp_path / "a.wav", 16000), noise(2))
    assert [inspect_audio(str(tmp_path / name))[2] for name in ("a.wav", "b.wav")] == [Repair.OPPOSITE_PHASE, Repair(0)]


def test_videos_give_their_sound_and_other_files_are_counted(tmp_path, caplog):
    encode(tmp_path / "interview.mkv", "libopus", chirp(2, 48000), 48000)
    encode(tmp_path / "IMG_0001.MOV", "aac", chirp(2, 16000), 16000)
    for name in ("a.jpg", "b.JPG", "c.dss"):
        (tmp_path / name).touch()
    with caplog.at_level(logging.INFO, "auricle"):
        kept, _ = scanned(f"--data_folder={tmp_path}")
    assert [round(clip.duration) for clip in kept] == [2, 2] and "2 .jpg, 1 .dss" in caplog.text


def test_a_cut_off_file_is_not_trained_on_with_the_transcript_of_all_of_it(tmp_path):
    cut_in_half(write_audio(tmp_path / "a.wav", 6))
    (tmp_path / "train.csv").write_text("wav,text,start_time,end_time\na.wav,all,,\na.wav,early,0,2\na.wav,late,2,5")
    clips = scan(settings(f"--data_folder={tmp_path}").values(), need_text=True)
    assert [clip.reason for clip in clips] == ["cut off", "", "past the end"]


@pytest.mark.slow
def test_repairs_are_counted_and_listed(tmp_path):
    cut_in_half(write_audio(tmp_path / "data/cut.wav", 6))
    write_audio(tmp_path / "data/whole.wav", 6)
    train(tmp_path / "run", "--mode=prepare", data=tmp_path / "data").finish(says="cut off")
    (row,) = rows(tmp_path / "run/manifests/repaired.csv")
    assert "cut.wav" in row["wav"] and "Kept, with a repair" in (tmp_path / "run/data.html").read_text()


@pytest.mark.parametrize(("suffix", "codec"), [("mp3", "libmp3lame"), ("aac", "aac"), ("m4a", "aac")])
def test_a_piece_of_a_long_file_needs_no_new_pass_over_it(tmp_path, monkeypatch, suffix, codec):
    path = encode(tmp_path / f"a.{suffix}", codec, noise(100, 8000), 8000)
    monkeypatch.setattr(ffmpeg, "_WORTH_KEEPING_BYTES", 0)
    whole, packets, real_open = read_audio(path, 8000), [], ffmpeg._open

    class Counted:
        def __init__(self, path):
            packets.append("opened")
            self.container = real_open(path)

        def __getattr__(self, name):
            return getattr(self.container, name)

        def demux(self, stream):
            for packet in self.container.demux(stream):
                packets.append(packet.pts)
                yield packet

    monkeypatch.setattr(ffmpeg, "_open", Counted)
    piece = read_audio(path, 8000, 90 * 8000, 91 * 8000)
    assert np.corrcoef(piece, whole[90 * 8000 : 91 * 8000])[0, 1] > 0.9
    assert len(packets) < (1 if suffix == "m4a" else 100)  # of about 1,000


@pytest.mark.slow
def test_a_run_of_an_earlier_scanner_keeps_its_manifests_until_told_otherwise(tmp_path):
    data, run = tmp_path / "data", tmp_path / "run"
    for number in range(4):
        write_audio(data / f"{number}.wav", 1 + number / 10)
    options = "--valid_share=0", "--test_share=0", "--schedule_steps=3"
    train(run, *options, "--max_steps=1", data=data).finish()
    summary = json.loads((run / "manifests/summary.json").read_text())
    del summary["scanner"]
    (run / "manifests/summary.json").write_text(json.dumps(summary))
    encode(data / "passed_over_before.mkv", "libopus", chirp(1, 48000), 48000)
    train(run, *options, "--max_steps=2", data=data).finish(says="keeps the manifests")
    assert len(rows(run / "manifests/train.csv")) == 4
    train(run, *options, "--max_steps=3", "--accept_changes=True", data=data).finish()
    assert len(rows(run / "manifests/train.csv")) == 5
