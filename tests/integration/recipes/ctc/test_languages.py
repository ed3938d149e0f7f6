"""Several languages in one model."""

import jiwer
import pytest

import auricle
from auricle.data import Manifest
from ctc.languages import balanced
from support import CTC, IN_PROCESS, rows, speech_table, write_table


@pytest.mark.parametrize("temperature", [1, 2, 100])
def test_a_languages_share_of_the_audio_follows_a_power_of_its_hours(tmp_path, temperature):
    clips = [("large", 4.0)] * 900 + [("small", 1.0)] * 400
    lines = [[number, seconds, "a.wav", 0, 1, name] for number, (name, seconds) in enumerate(clips)]
    write_table(tmp_path / "train.csv", [["ID", "duration", "wav", "start", "stop", "language"], *lines])
    datasets = {"train": auricle.Dataset(Manifest(tmp_path / "train.csv", ""), print)}
    epoch = list(balanced(datasets, temperature, tells=False)["train"].manifest)
    large, small = (sum(clip.duration for clip in epoch if clip.labels["language"] == each) for each in dict(clips))
    assert large / small == pytest.approx(9 ** (1 / temperature), rel=0.01)
    assert len({clip.id for clip in epoch}) == len(clips)


@pytest.mark.slow
def test_each_language_is_scored_apart_and_a_clip_without_one_is_refused(tmp_path):
    said = {"train": ["en"] * 4 + ["007"], "valid": ["en"], "test": ["en", "en", "007"]}
    texts = {"en": "one two", "007": "moja"}
    cells = [{"Lang Code": name, "split": split, "text": texts[name]} for split in said for name in said[split]]
    options = IN_PROCESS | {"train_csv": speech_table(tmp_path / "data", cells), "max_steps": 1, "whole_minutes": 0}
    options |= {"language_column": "lang code", "sampling_temperature": 5, "best_metric": "cer_language_mean"}
    run = auricle.train(CTC, "hparams/tiny.yaml", output_folder=tmp_path / "run", **options)
    model = auricle.load(run, cut_at_pauses=False)
    expected = {}
    for name, numbers in {"en": (6, 7), "007": (8,)}.items():
        heard = [model.transcribe(tmp_path / f"data/{number}.wav").text for number in numbers]
        expected[name] = jiwer.cer([texts[name]] * len(heard), heard)
    scores = run.results["test"]
    assert {name: scores[f"cer_in_{name}"] for name in texts} == pytest.approx(expected)
    assert expected["en"] != expected["007"] and scores["cer_language_mean"] == pytest.approx(
        sum(expected.values()) / 2
    )
    assert {row["language"]: row["clips"] for row in rows(run.folder / "languages_test.csv")} == {"en": "2", "007": "1"}
    assert "valid split has no clip in 007" in (run.folder / "train_log.txt").read_text()

    cells[2]["Lang Code"] = ""
    speech_table(tmp_path / "data", cells)
    with pytest.raises(auricle.InputError, match="line 4 names no language"):
        auricle.train(CTC, "hparams/tiny.yaml", output_folder=tmp_path / "refused", **options)
