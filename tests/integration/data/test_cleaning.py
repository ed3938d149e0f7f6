import os
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import soundfile

from auricle import read_audio, scan
from auricle.data.cleaning import listening, repeats
from auricle.data.cleaning.speech import speech_spans
from auricle.data.folders import RUN_FOLDER_MARK
from benchmarks.audio import encode
from support import SAMPLES, rows, scanned, settings, train
from support.encoded_audio import chirp

RATE = 16000


def speech(*numbers):
    return np.concatenate([read_audio(SAMPLES / f"train/synthetic_{number:03}.opus", RATE) for number in numbers])


def write(path, *waves):
    """The start and end of each wave, in seconds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.concatenate(waves), RATE)
    ends = np.cumsum([len(wave) for wave in waves]) / RATE
    return list(zip([0, *ends], ends, strict=False))


def covered(clips, name, span):
    """The share of that span of the file."""
    own = [(clip.start / clip.rate, clip.stop / clip.rate) for clip in clips if os.path.basename(clip.path) == name]
    return sum(max(0, min(stop, span[1]) - max(start, span[0])) for start, stop in own) / (span[1] - span[0])


@pytest.fixture
def radio(tmp_path):
    waves = chirp(6, RATE), speech(0, 1, 2), np.zeros(3 * RATE), speech(3, 4), chirp(5, RATE)
    return write(tmp_path / "data/radio.wav", *waves)


def test_speech_is_kept_and_every_other_second_has_its_reason(tmp_path, radio):
    kept, rejected = scanned(f"--data_folder={tmp_path}/data", "--speech_only=True", "--speech_max_seconds=3")
    shares = [covered(kept, "radio.wav", span) for span in radio]
    assert min(shares[1::2]) > 0.9 and max(shares[::2]) < 0.1
    assert max(clip.duration for clip in kept) <= 3 and {clip.reason for clip in rejected} == {"no speech"}
    assert covered(kept + rejected, "radio.wav", (0, radio[-1][1])) == pytest.approx(1)
    assert os.listdir(tmp_path / "data") == ["radio.wav"]


def test_long_speech_is_cut_at_its_clearest_pause_and_short_pauses_stay():
    levels = np.full(1000, 255)
    levels[:50] = levels[300:310] = levels[700:760] = 0
    assert speech_spans(levels, 0.5, 0.5, 100) == [range(45, 705), range(755, 1000)]
    assert 300 <= speech_spans(levels, 0.5, 0.5, 15)[0].stop < 310


def test_repeats_are_found_in_another_codec_gain_and_place_and_the_test_copy_stays(tmp_path):
    advert = speech(10, 11, 12)
    (whole,) = write(tmp_path / "test/advert.wav", advert)
    spans = write(tmp_path / "train/show.wav", speech(0, 1)[:-77], 0.2 * advert, speech(2, 3), speech(0, 1))
    encode(tmp_path / "train/copy.mp3", "libmp3lame", advert[1234:], RATE)
    kept, rejected = scanned(f"--data_folder={tmp_path}", "--drop_duplicates=True")
    assert covered(kept, "advert.wav", whole) == 1 and covered(kept, "copy.mp3", whole) == 0
    assert [covered(kept, "show.wav", span) for span in spans] == pytest.approx([1, 0, 1, 0], abs=0.1)
    assert {clip.reason for clip in rejected} == {"repeat"} and "was heard in" in rejected[0].detail


def test_the_same_voices_saying_the_same_few_words_are_no_repeats():
    kept, rejected = scanned(f"--data_folder={SAMPLES}/valid", "--drop_duplicates=True")
    assert kept and not rejected


def test_labelled_clips_stay_or_go_whole(tmp_path):
    write(tmp_path / "a.wav", np.zeros(2 * RATE), speech(0, 1))
    write(tmp_path / "b.wav", 0.5 * speech(0, 1))
    write(tmp_path / "c.wav", chirp(3, RATE))
    (tmp_path / "metadata.csv").write_text("wav,text\na.wav,x\nb.wav,x\nc.wav,x\n")
    values = settings(f"--data_folder={tmp_path}", "--speech_only=True", "--drop_duplicates=True").values()
    clips = [(clip.id, clip.start, clip.reason) for clip in scan(values, need_text=True)]
    assert clips == [("a.wav", 0, ""), ("b.wav", 0, "repeat"), ("c.wav", 0, "no speech")]


def test_a_stopped_scan_hears_only_what_it_had_not_and_blocks_change_nothing(tmp_path, radio, monkeypatch):
    def spans(run):
        (tmp_path / run).mkdir(exist_ok=True)
        (tmp_path / run / RUN_FOLDER_MARK).touch()
        kept, _ = scanned(f"--data_folder={tmp_path}/data", f"--output_folder={tmp_path / run}", "--speech_only=True")
        return np.array([(clip.start, clip.stop) for clip in kept])

    def counted(path, *more):
        with open(tmp_path / "reads", "a") as file:
            file.write("x")
        return read_audio(path, *more)

    in_one_block = spans("whole")
    monkeypatch.setattr(listening, "_BLOCK_FRAMES", 200)
    before, cache = spans("run"), tmp_path / "run" / listening.CACHE_NAME
    np.testing.assert_allclose(before, in_one_block, atol=0.1 * RATE)
    with closing(sqlite3.connect(cache)) as table, table:
        table.execute("DELETE FROM heard WHERE key = (SELECT max(key) FROM heard)")
    monkeypatch.setattr(listening, "read_audio", counted)
    assert spans("run").tolist() == before.tolist() and (tmp_path / "reads").read_text() == "x"
    cache.write_text("damaged" * 100)
    assert spans("run").tolist() == before.tolist()


def test_the_search_follows_only_real_hints_in_a_row_of_any_length(monkeypatch):
    prints = np.random.default_rng(0).integers(1, 2**32, 300_000, dtype=np.uint32)
    prints[250_000:250_100] = prints[1000:1100]
    followed, follow = [], repeats.follow
    monkeypatch.setattr(repeats, "follow", lambda *given: followed.append(1) or follow(*given))
    monkeypatch.setattr(repeats, "_PRINTS_AT_ONCE", 2**15)
    assert list(repeats.find_repeats(prints, np.array([0, len(prints)]))) == [(range(250_000, 250_100), 1000)]
    assert len(followed) == 1


@pytest.mark.slow
def test_check_advises_cleaning_and_prepare_plays_what_it_dropped(tmp_path, radio):
    write(tmp_path / "data/again.wav", speech(0, 1, 2), speech(7, 8))
    data, everything = tmp_path / "data", ("--valid_share=0", "--test_share=0")
    advice = train(tmp_path / "check", "--mode=check", *everything, data=data).finish().output
    assert "add --speech_only=True" in advice and "add --drop_duplicates=True" in advice
    train(tmp_path / "run", "--mode=prepare", "--speech_only=True", "--drop_duplicates=True", data=data).finish()
    reasons = {row["reason"].partition(":")[0] for row in rows(tmp_path / "run/manifests/rejected.csv")}
    assert {"no speech", "repeat"} <= reasons
    page = (tmp_path / "run/data.html").read_text()
    assert all("<audio" in page.partition(f"Left out: {reason}")[2] for reason in ("no speech", "repeat"))
