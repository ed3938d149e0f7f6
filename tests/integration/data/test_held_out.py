"""Held-out audio and text are never learnt from, under any name."""

import csv

import numpy as np
import pytest
import soundfile

import auricle
from auricle import read_audio
from auricle.text import HeldOutText
from support import CTC, IN_PROCESS, SAMPLES, WAV2VEC, prepared, results, rows

CLIPS = sorted(SAMPLES.glob("train/*.opus"))[:16]
FORMATS = {"flac": {}, "mp3": {}, "ogg": {"subtype": "OPUS"}}


def write_table(path, header, lines):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header, *lines])


def table(path, clips):
    write_table(path, ["wav", "text"], [[clip, "one"] for clip in clips])
    return path


def joined(path, clips):
    """A long recording of the clips, and where each lies in it."""
    waves = [np.pad(read_audio(clip, 16000), (0, 9001)) for clip in clips]
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, 0.6 * np.concatenate(waves), 16000)
    ends = np.cumsum([len(wave) for wave in waves]) / 16000
    return [(end - len(wave) / 16000, end - 9001 / 16000) for end, wave in zip(ends, waves, strict=True)]


def spans(run, split):
    return [(int(row["start"]) / 16000, int(row["stop"]) / 16000) for row in rows(run / f"manifests/{split}.csv")]


def shared(span, others):
    return sum(max(0, min(span[1], end) - max(span[0], start)) for start, end in others)


def test_rows_of_the_test_table_are_not_trained_on(tmp_path):
    tables = {"train_csv": table(tmp_path / "a.csv", CLIPS), "test_csv": table(tmp_path / "b.csv", CLIPS[:10])}
    run, summary = prepared(CTC, tmp_path / "run", None, **tables, valid_share=0, match_held_out="path")
    assert [row["wav"] for row in rows(run / "manifests/train.csv")] == list(map(str, CLIPS[10:]))
    assert summary["kept"]["test"]["clips"] == summary["rejected"]["held out"]["clips"] == 10
    assert all("of the test split" in row["reason"] for row in rows(run / "manifests/rejected.csv"))


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_copy_in_another_encoding_is_not_trained_on(tmp_path, suffix):
    copies = [tmp_path / f"{number}.{suffix}" for number in range(5)]
    for clip, copy in zip(CLIPS, copies, strict=False):
        soundfile.write(copy, read_audio(clip, 24000), 24000, **FORMATS[suffix])
    tables = {"train_csv": table(tmp_path / "a.csv", CLIPS), "valid_csv": table(tmp_path / "b.csv", copies)}
    run, _ = prepared(CTC, tmp_path / "run", None, **tables)
    assert [row["wav"] for row in rows(run / "manifests/train.csv")] == list(map(str, CLIPS[5:]))


def test_only_the_held_out_stretches_of_a_long_recording_go(tmp_path):
    times = joined(tmp_path / "long/session.mp3", CLIPS[2:12])
    tables = {"train_csv": table(tmp_path / "a.csv", CLIPS[:2]), "valid_csv": table(tmp_path / "b.csv", CLIPS[4:12:3])}
    run, _ = prepared(CTC, tmp_path / "run", None, **tables, unlabelled_folder=tmp_path / "long")
    for number, (start, end) in enumerate(times, 2):
        kept = shared((start, end), spans(run, "unlabelled")) / (end - start)
        assert kept < 0.02 if number in (4, 7, 10) else kept > 0.95


@pytest.mark.parametrize("held_out", ["pieces", "recording"])
def test_pieces_and_their_recording_are_known_both_ways_round(tmp_path, held_out):
    times = joined(tmp_path / "session.flac", CLIPS[:6])
    write_table(
        tmp_path / "a.csv", ["wav", "start_time", "end_time", "text"], [["session.flac", *t, "one"] for t in times]
    )
    tables = [tmp_path / "a.csv", table(tmp_path / "b.csv", CLIPS[3:9])]
    train, valid = tables if held_out == "pieces" else tables[::-1]
    _, summary = prepared(CTC, tmp_path / "run", None, train_csv=train, valid_csv=valid)
    assert [summary["kept"][split]["clips"] for split in ("train", "valid")] == [3, 6]


def test_neighbours_and_other_channels_of_a_held_out_span_stay(tmp_path):
    waves = [read_audio(clip, 16000)[:16000] for clip in CLIPS[:4]]
    soundfile.write(tmp_path / "a.wav", np.stack([np.concatenate(waves[:2]), np.concatenate(waves[2:])], 1), 16000)
    lines = [["a.wav", start, start + 1, channel, "o", "train"] for channel in (0, 1) for start in (0, 1)]
    lines[0][-1] = "valid"
    write_table(tmp_path / "a.csv", ["wav", "start_time", "end_time", "wav_channel", "text", "split"], lines)
    assert prepared(CTC, tmp_path / "run", None, train_csv=tmp_path / "a.csv")[1]["kept"]["train"]["clips"] == 3


def test_a_second_scan_decodes_nothing(tmp_path, monkeypatch):
    tables = {"train_csv": table(tmp_path / "a.csv", CLIPS), "valid_csv": table(tmp_path / "b.csv", CLIPS[:3])}
    prepared(CTC, tmp_path / "run", None, **tables)
    monkeypatch.setattr("auricle.data.cleaning.listening.read_audio", None)
    table(tmp_path / "b.csv", CLIPS[:5])
    assert prepared(CTC, tmp_path / "run", None, **tables)[1]["rejected"]["held out"]["clips"] == 5


def test_the_recognisers_held_out_clips_are_not_pre_trained_on(tmp_path):
    (tmp_path / "labelled").mkdir()
    table(tmp_path / "labelled/metadata.csv", CLIPS)
    times = dict(zip(map(str, CLIPS), joined(tmp_path / "audio/all.flac", CLIPS), strict=True))
    pretraining, _ = prepared(WAV2VEC, tmp_path / "pre", tmp_path / "audio", probe_folder=tmp_path / "labelled")
    recogniser, _ = prepared(CTC, tmp_path / "ctc", tmp_path / "labelled")
    held_out = [times[row["wav"]] for split in ("valid", "test") for row in rows(recogniser / f"manifests/{split}.csv")]
    assert len(held_out) >= 2 and all(shared(span, spans(pretraining, "train")) < 0.05 for span in held_out)
    assert sum(end - start for start, end in spans(pretraining, "train")) > 15


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    tables = {"train_csv": table(folder / "a.csv", CLIPS[:4]), "valid_csv": table(folder / "b.csv", CLIPS[4:6])}
    return auricle.train(
        "ctc", "hparams/tiny.yaml", output_folder=folder / "run", **tables, **IN_PROCESS, max_steps=1
    ).folder


@pytest.mark.parametrize("through", ["run", "export", "run of the release"])
def test_an_evaluation_scores_trained_on_clips_apart(run, tmp_path, capsys, through):
    soundfile.write(tmp_path / "copy.flac", read_audio(CLIPS[0], 16000), 16000)
    given = {"test_csv": table(tmp_path / "new.csv", [tmp_path / "copy.flac", CLIPS[1], *CLIPS[8:11]])}
    given |= (
        {"output_folder": tmp_path / "out", "init_from": run / "export"}
        if through == "export"
        else {"output_folder": run}
    )
    if through == "run of the release":
        (run / "manifests/trained.fingerprints").unlink()
    scored = auricle.train("ctc", "hparams/tiny.yaml", mode="evaluate", **given, **IN_PROCESS)
    assert (scored.results["test"]["words"], scored.results["trained_on"]["words"]) == (3, 2)
    printed = capsys.readouterr().out
    assert "On the test clips (speakers unknown)" in printed and "On the clips that the model was trained on" in printed
    assert not list((run / "export").glob("*.fingerprints"))


def test_a_held_out_clip_over_max_duration_is_scored_as_transcribe_would(run, tmp_path):
    soundfile.write(tmp_path / "long.wav", np.concatenate([read_audio(clip, 16000) for clip in CLIPS[6:]] * 3), 16000)
    assert soundfile.info(tmp_path / "long.wav").duration > 40
    given = {"test_csv": table(tmp_path / "a.csv", ["long.wav", CLIPS[7], "gone.wav"]), "init_from": run / "export"}
    auricle.train("ctc", "hparams/tiny.yaml", mode="evaluate", output_folder=tmp_path / "out", **given, **IN_PROCESS)
    assert results(tmp_path / "out")["test"]["words"] == 2 and list(results(tmp_path / "out")["left_out"]) == [
        "missing"
    ]
    with open(tmp_path / "out/errors_test.csv") as file:
        scored = next(row["hypothesis"] for row in csv.DictReader(file) if row["clip"] == "long.wav")
    transcribed = auricle.load(run, device="cpu").transcribe(tmp_path / "long.wav").text
    assert len(scored) == pytest.approx(len(transcribed), rel=0.1)


@pytest.mark.parametrize(
    ("lines", "left"),
    [
        (["we said good bye now and left"], [["we said", "and left"]]),
        (["we said good", "bye", "now and left"], [["we said"], [], ["and left"]]),
        (["so one two three", "four five six too", "other text"], [[], [], ["other text"]]),
        (["he said zebra twice", "yes he did", "yes"], [["he said", "twice"], ["yes he did"], []]),
        (["good bye", "then"], [["good bye"], ["then"]]),
    ],
)
def test_held_out_sentences_are_found_inside_and_across_lines(lines, left):
    held_out = HeldOutText(["good bye now", "one two three four five six", "zebra", "yes"], word_spaces=True)
    assert list(held_out.removed_from(lines, known_words={"yes"})) == left
