"""Telling voices apart: made-up vectors, made-up microphones, and LibriSpeech with the real model."""

import numpy as np
import pytest
import soundfile

from auricle import Clip, InputError, read_audio
from auricle.data.annotations import Annotation, read_turns, rttm_text, turns_of
from auricle.data.sources.audio_file import AudioFile
from auricle.speakers import Diariser, Microphones, Resemblyzer, Voices, speakers_at
from auricle.speakers.clustering import find_voices
from auricle.speakers.listening import Windows
from support import noise


def made_up(speakers):
    """A window of two seconds for each turn. Voices have much in common, as real ones do."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=256) + rng.normal(size=(20, 256))[speakers] + 0.8 * rng.normal(size=(len(speakers), 256))
    starts = 2.2 * np.arange(len(speakers))
    return Windows(starts, starts + 2, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


@pytest.mark.parametrize(("voices", "turns"), [(1, 1), (1, 30), (2, 12), (5, 40), (3, 4500)])
def test_the_number_of_voices_is_found(voices, turns):
    speakers = np.concatenate([np.arange(voices), np.random.default_rng(1).integers(0, voices, turns - voices)])
    assert find_voices(made_up(speakers)).tolist() == speakers.tolist()


def test_a_number_that_is_given_is_kept():
    assert set(find_voices(made_up(np.arange(60) % 15), 15)) == set(range(15))
    assert set(find_voices(made_up(np.arange(20) % 4), 2)) == {0, 1}
    assert find_voices(made_up(np.arange(2)), 5).tolist() == [0, 1]


def test_a_word_goes_to_the_turn_that_has_most_of_it_or_is_nearest():
    turns = [Annotation(0, 10, "Ann"), Annotation(4, 5, "Bo"), Annotation(12, 13, "Cy")]
    assert speakers_at([(1, 2), (4.2, 4.4), (4.8, 6), (11.5, 11.8)], turns) == ["Ann", "Bo", "Ann", "Cy"]


def test_rttm_as_nist_has_it(tmp_path):
    text = rttm_text("x/my talk.wav", [Annotation(1.5, 4, "Ann B")])
    assert text == "SPEAKER my_talk 1 1.500 2.500 <NA> <NA> Ann_B <NA> <NA>\n"
    (tmp_path / "a.rttm").write_text(f";; a remark\nSPKR-INFO my_talk 1 <NA>\n{text}")
    assert turns_of("y/my talk.mp3", read_turns(tmp_path / "a.rttm")) == [(1.5, 4, "Ann_B")]
    (tmp_path / "a.rttm").write_text("SPEAKER a 1 soon 2 <NA> <NA> Ann\n")
    with pytest.raises(InputError, match="line 1"):
        read_turns(tmp_path / "a.rttm")


@pytest.mark.parametrize(
    ("mixing", "channels"),
    [([[1, 0.01], [0.1, 0.1]], [0, 1]), ([[1, 0.8], [0.8, 1]], None), ([[1, 0], [1, 0]], None), ([[1, 0.1]] * 2, None)],
)
def test_only_microphones_of_their_own_count_as_speakers(tmp_path, mixing, channels):
    voices = np.zeros((10 * 16000, 2))
    voices[: 5 * 16000, 0] = noise(5)
    voices[4 * 16000 : 9 * 16000, 1] = noise(5, seed=1)
    hiss = np.random.default_rng(0).normal(0, 1e-4, voices.shape)
    soundfile.write(tmp_path / "a.wav", voices @ mixing + hiss, 16000)
    found = Microphones.of(str(tmp_path / "a.wav"))
    assert (found and found.channels) == channels
    if found:
        owners = [[found.is_own(channel, start, start + 0.3) for channel in (0, 1)] for start in (1, 4.3, 7)]
        assert owners == [[True, False], [True, True], [False, True]]


@pytest.mark.slow
def test_real_voices_are_told_apart_and_only_known_ones_are_named(real_data, tmp_path):
    folders = sorted(path for path in (real_data / "librispeech/dev-speakers").iterdir() if path.is_dir())
    files = [sorted(folder.rglob("*.flac")) for folder in folders]
    order = [0, 1, 2, 1, 0, 2, 0, 1, 2]
    waves = [np.pad(read_audio(files[own][at], 16000)[: 5 * 16000], (0, 3200)) for at, own in enumerate(order)]
    soundfile.write(tmp_path / "talk.wav", np.concatenate(waves), 16000)
    model = Resemblyzer()
    clips = [Clip(str(path), duration=2.0, stop=32000, speaker="Bo") for path in files[1][10:20]]
    Voices.of_clips(clips, model).save(tmp_path / "voices.json")
    turns = Diariser(model, Voices.load(tmp_path / "voices.json", model)).turns(AudioFile(str(tmp_path / "talk.wav")))
    starts = np.cumsum([0, *map(len, waves[:-1])]) / 16000
    found = speakers_at([(start + 1, start + 1.5) for start in starts], turns)
    assert found == [("unknown-1", "Bo", "unknown-2")[own] for own in order]


def test_silence_has_no_turns_and_other_weights_are_refused(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(16000), 16000)
    model = Resemblyzer()
    assert Diariser(model, Voices(model.name)).turns(AudioFile(str(tmp_path / "a.wav"))) == []
    with pytest.raises(InputError, match="does not hold a speaker model"):
        Resemblyzer(tmp_path / "a.wav")
