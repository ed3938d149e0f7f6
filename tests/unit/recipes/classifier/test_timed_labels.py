"""Labels from timed files other than Raven's, and from tables with a column for each class."""

import json

import pytest

from audio_llm.data.prepare import _scan
from auricle import InputError
from auricle.data import data_sets
from auricle.data.annotations import Annotation, audacity_lines
from classifier.data.prepare import prepare
from support import CLASSIFIER, ROOT, settings, write_audio

FILES = {
    ".txt": "1.0\t2.0\towl\n\\\t1800.0\t2200.0\n11.0\t12.0\tfrog\n",
    ".lab": "1.0 2.0 owl\n11.0 12.0 frog\n",
    ".srt": "1\n00:00:01,000 --> 00:00:02,000\nowl\n\n2\n00:00:11,000 --> 00:00:12,000\nfrog\n",
    ".rttm": "SPEAKER a 1 1 1 <NA> <NA> owl <NA> <NA>\nSPEAKER a 1 11 1 <NA> <NA> frog <NA> <NA>\n",
    ".TextGrid": '"ooTextFile" "TextGrid" 0 15 <exists> 1 "IntervalTier" "x" 0 15 3 1 2 "owl" 2 11 "" 11 12 "frog"',
}


def windows(folder, *options):
    options = (f"--data_folder={folder}", "--window_seconds=5", "--raven_overlap=0", "--stratify=False", *options)
    clips = prepare(settings(*options, "--valid_share=0", "--test_share=0", recipe=CLASSIFIER).values())
    return [clip.reason or json.loads(clip.labels["label"]) for clip in clips]


@pytest.mark.parametrize("suffix", FILES)
def test_timed_labels_come_before_the_names_of_folders(tmp_path, suffix):
    write_audio(tmp_path / "north/a.wav", 15).with_suffix(suffix).write_text(FILES[suffix])
    assert windows(tmp_path) == [["owl"], [], ["frog"]]
    assert windows(tmp_path, "--use_listings=False") == [["north"]]


def test_the_audio_llm_takes_them_as_answers(tmp_path):
    write_audio(tmp_path / "a.wav", 15).with_suffix(".txt").write_text(FILES[".txt"])
    hparams = settings(f"--data_folder={tmp_path}", "--task=tagging", recipe=ROOT / "recipes/audio_llm").values()
    (data_set,) = data_sets(hparams, ())
    assert [(clip.start, clip.labels["answers"]) for clip in _scan(data_set)] == [
        (16000, '["owl"]'),
        (176000, '["frog"]'),
    ]


def test_predictions_are_no_labels(tmp_path):
    write_audio(tmp_path / "a.wav", 15).with_suffix(".txt").write_text(FILES[".txt"])
    write_audio(tmp_path / "b.wav", 15).with_suffix(".txt").write_text(
        *audacity_lines([(Annotation(0, 5, "owl"), 0.9)])
    )
    assert windows(tmp_path) == [["owl"], [], ["frog"], "no label"]


def test_a_column_for_each_class(tmp_path):
    write_audio(tmp_path / "a.wav", 15)
    table = "file,start_time,end_time,Barn Owl,frog\na.wav,0,5,1,0\na.wav,5,10,0,0\na.wav,10,15,1.0,{}\n"
    (tmp_path / "labels.csv").write_text(table.format("True"))
    assert windows(tmp_path) == [["Barn Owl"], [], ["Barn Owl", "frog"]]
    (tmp_path / "labels.csv").write_text(table.format("maybe"))
    with pytest.raises(InputError, match="line 4: 'maybe' in the column frog"):
        windows(tmp_path)


@pytest.mark.parametrize(
    "table",
    ["Begin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tAnnotation\n1\t2\t48000\tpeep\n", "1\t2\tpeep\n\\\t48000\t52000\n"],
)
def test_calls_that_would_be_resampled_away_are_refused(tmp_path, table):
    write_audio(tmp_path / "a.wav", 5, 250_000).with_suffix(".txt").write_text(table)
    with pytest.raises(InputError, match="--sample_rate=250000"):
        windows(tmp_path)
    assert windows(tmp_path, "--sample_rate=250000") == [["peep"]]
