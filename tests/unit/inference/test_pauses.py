"""Where recordings are cut. The clips are placed at known times, and the pieces must agree with those."""

import json
import sys

import numpy as np
import pytest
import torch

from auricle import InputError, read_audio
from auricle.data import Clip
from auricle.data.sources.audio_array import AudioArray
from auricle.inference import ClipLengths
from support import SAMPLES, noise, write_audio

RATE = 16000
LENGTHS = ClipLengths(usual_seconds=3.0, longest_seconds=4.0, is_speech=True)


@pytest.fixture(scope="module")
def sentences():
    return [read_audio(path, RATE) for path in sorted(SAMPLES.glob("valid/*.opus"))[:24]]


def recording(waves, pause_seconds):
    """The samples, and for each clip the first and last moment at which it is loud."""
    padded = [np.pad(wave, (0, round(pause_seconds * RATE))) for wave in waves]
    starts = np.cumsum([0, *map(len, padded)])
    loud = [np.flatnonzero(np.abs(wave) > 0.1 * np.abs(wave).max()) for wave in waves]
    return np.concatenate(padded), [(start + at[[0, -1]]) / RATE for start, at in zip(starts, loud, strict=False)]


def pieces_of(wave, lengths=LENGTHS):
    return lengths.pieces(AudioArray(wave, RATE))


def lies_in_one(span, pieces):
    return any(start <= span[0] and span[1] <= end for start, end in pieces)


@pytest.mark.parametrize(("pause", "gain", "hiss"), [(0.4, 1, 0), (2, 1, 0), (0.6, 1, 0.01), (0.6, 0.003, 0.01)])
def test_each_sentence_lies_in_one_piece_of_the_usual_length(sentences, pause, gain, hiss):
    wave, spans = recording(sentences, pause)
    pieces = pieces_of(gain * (wave + hiss * noise(len(wave) / RATE)))
    assert len(wave) > 33 * RATE  # more than the detector hears at once
    assert all(lies_in_one(span, pieces) for span in spans)
    assert max(end - start for start, end in pieces) < max(3.0, max(map(len, sentences)) / RATE + 1.1)
    assert np.all(np.diff(np.ravel(pieces)) >= 0)


def test_a_quiet_sentence_between_loud_ones_is_kept(sentences):
    wave, spans = recording([sentences[0], sentences[1] / 20, sentences[2]], 1.5)
    assert lies_in_one(spans[1], pieces_of(wave))


@pytest.mark.parametrize("seconds", [2, 40])
def test_silence_noise_and_chords_have_no_pieces(seconds):
    times = np.arange(seconds * RATE) / RATE
    chords = sum(np.sin(2 * np.pi * hertz * times) for hertz in (262, 330, 392)) * np.exp(-3 * (times % 1)) / 4
    assert [pieces_of(wave) for wave in (np.zeros(len(times)), noise(seconds), chords)] == [[], [], []]


def test_a_model_of_what_the_detector_misses_hears_everything(tmp_path):
    def measured(paths):
        lengths = [len(read_audio(path, RATE)) for path in paths]
        clips = [Clip(str(path), duration=size / RATE, stop=size) for path, size in zip(paths, lengths, strict=True)]
        return ClipLengths.measure(np.linspace(0, 10, 101), clips)

    of_noise = measured([write_audio(tmp_path / f"{number}.wav") for number in range(3)])
    assert of_noise == ClipLengths(9.0, 9.9, is_speech=False)
    assert pieces_of(noise(40), of_noise) == [(0.0, 40.0)]


def test_a_damaged_record_is_named(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    assert ClipLengths.of_model(str(tmp_path)) == ClipLengths()
    for wrong in ({"usual_seconds": "long"}, {"longest_seconds": 0}, {"other": 1}):
        (tmp_path / "clip_lengths.json").write_text(json.dumps(wrong))
        with pytest.raises(InputError, match=r"clip_lengths\.json"):
            ClipLengths.of_model(str(tmp_path))


def test_the_detector_leaves_the_threads_alone():
    from auricle.data.cleaning.speech import _detector

    _detector.cache_clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.delitem(sys.modules, "silero_vad", raising=False)
        patch.delitem(sys.modules, "silero_vad.model", raising=False)
        torch.set_num_threads(2)
        _detector()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    assert threads == 2
