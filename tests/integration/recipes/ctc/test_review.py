"""The report's plain words, its clips, and its list of doubtful training transcripts."""

import pytest

import auricle
from ctc.review import Checked, plain_words
from support import IN_PROCESS, rows, speech_table


@pytest.mark.parametrize(("heard", "advice"), [("abcd", "more transcripts"), ("axxd", "longer training")])
def test_the_words_are_for_whole_recordings_and_the_advice_follows_the_training_errors(heard, advice):
    metrics = {"wer": 0.2, "cer": 0.3, "wer_whole": 0.44, "cer_whole": 0.04}
    figures, whom, help_most, _ = plain_words(metrics, "known speakers", 12, 60, [Checked(1, "a", "abcd", heard)])
    assert figures == "In a draft, about 4 in 10 words need correcting, and fewer than 1 in 20 letters."
    assert "12 minutes" in whom and "Expect more errors for a new speaker" in whom and advice in help_most


@pytest.mark.slow
def test_a_run_opens_its_report_with_them_and_lists_a_wrong_transcript_first(tmp_path):
    speech_table(tmp_path / "train", [*[{}] * 7, {"text": "neon noon eon"}])
    speech_table(tmp_path / "valid", [{}] * 10)
    (tmp_path / "valid/held_out.csv").write_text("wav,text\n8.wav,one\n9.wav,one\n")
    tables = {"train_csv": tmp_path / "train/metadata.csv", "valid_csv": tmp_path / "valid/held_out.csv"}
    run = auricle.train(
        "ctc", "hparams/tiny.yaml", output_folder=tmp_path / "run", max_steps=30, **tables, **IN_PROCESS
    )
    checked = rows(run.folder / "doubtful_train.csv")
    assert len(checked) == 8 and checked[0]["transcript"] == "neon noon eon"
    page = (run.folder / "report.html").read_text()
    assert page.index("words need correcting") < page.index("Curves") and page.count("<audio") == 2 + 4
