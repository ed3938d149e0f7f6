import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import auricle
from audio_llm import midi
from audio_llm.data.examples import Examples
from audio_llm.data.prepare import prepare
from audio_llm.network.tokens import whole_tokens
from auricle.data.manifest_writing import describe_data, write_manifests
from support import AUDIO_LLM, piano_piece, settings, write_audio


def values(folder, *options):
    chosen = ["--valid_share=0", "--test_share=0", "--encoder=mel", "--encoder_source=null", "--tokenizer=bert_midi"]
    return settings(f"--data_folder={folder}", *chosen, *options, recipe=AUDIO_LLM).values()


def prepared(folder, *options):
    return sorted(
        (Path(clip.path).name, clip.reason)
        if clip.reason
        else (Path(clip.path).name, clip.split, clip.labels["task"], *json.loads(clip.labels["answers"]))
        for clip in prepare(values(folder, *options))
    )


def test_librispeech(tmp_path):
    for subset, name in (("train-clean-100", "19-198"), ("dev-other", "20-7"), ("test-clean", "21-8")):
        path = write_audio(tmp_path / subset / name.replace("-", "/") / f"{name}-0000.flac")
        path.with_name(f"{name}.trans.txt").write_text(f"{name}-0000 IT'S HERE\n")
    assert [row[1:] for row in prepared(tmp_path)] == [
        (split, "recognition", "IT'S HERE") for split in auricle.data.SPLITS
    ]


@pytest.mark.parametrize(("folder", "suffix"), [("genres", "au"), ("Data/genres_original", "wav")])
def test_gtzan(tmp_path, folder, suffix):
    for number in (0, 10):
        write_audio(tmp_path / folder / f"jazz/jazz.{number:05d}.{suffix}", rate=22050)
    (tmp_path / folder / f"jazz/jazz.00054.{suffix}").write_bytes(b"corrupt" * 99)
    rows = prepared(tmp_path)
    assert [row[1:] for row in rows[:2]] == [("test", "tagging", "jazz"), ("train", "tagging", "jazz")] and len(
        rows[2]
    ) == 2


def test_clotho(tmp_path):
    header = "file_name," + ",".join(f"caption_{n}" for n in range(1, 6))
    for split, folder in (("development", "clotho_audio_development"), ("evaluation", "evaluation")):
        write_audio(tmp_path / folder / f" {split}, 1.wav", rate=44100)
        (tmp_path / f"clotho_captions_{split}.csv").write_text(f'{header}\n" {split}, 1.wav","Rain, loud!",b,c,d,e\n')
    captions = ["rain loud", *"bcde"]
    assert prepared(tmp_path) == [
        *((" development, 1.wav", "train", "captioning", caption) for caption in sorted(captions)),
        (" evaluation, 1.wav", "test", "captioning", *captions),
    ]


def test_audiocaps(tmp_path):
    write_audio(tmp_path / "train/Yr1nicOVtvkQ.wav")
    write_audio(tmp_path / "val/-BUWGM7qeUM_10.wav")
    header = "audiocap_id,youtube_id,start_time,caption\n"
    (tmp_path / "train.csv").write_text(f"{header}1,r1nicOVtvkQ,130,A woman talks\n2,aaaaaaaaaaa,0,Gone\n")
    (tmp_path / "val.csv").write_text(f"{header}3,-BUWGM7qeUM,10,Wind\n4,-BUWGM7qeUM,10,Gusts.\n")
    assert prepared(tmp_path) == [
        ("-BUWGM7qeUM_10.wav", "valid", "captioning", "wind", "gusts"),
        ("Yaaaaaaaaaaa.wav", "missing"),
        ("Yr1nicOVtvkQ.wav", "train", "captioning", "a woman talks"),
    ]


def test_wavcaps(tmp_path):
    ids = {"AudioSet_SL": ["Yb0RFKhbpFJA.wav", "YNQNTnl0zaqU.wav"], "FreeSound": [7], "SoundBible": ["7"]}
    for source, names in ids.items():
        for name in names:
            write_audio(tmp_path / f"Zip_files/{source}/mnt/deep/{Path(str(name)).stem}.flac")
        auricle.files.write_json(
            tmp_path / f"json_files/{source}/final.json", {"data": [{"id": n, "caption": source} for n in names]}
        )
    auricle.files.write_json(
        tmp_path / "json_files/blacklist/one.json", {"AudioSet": ["NQNTnl0zaqU"], "FreeSound": ["7"]}
    )
    assert prepared(tmp_path) == [
        ("7.flac", "blacklisted"),
        ("7.flac", "train", "captioning", "soundbible"),
        ("YNQNTnl0zaqU.flac", "blacklisted"),
        ("Yb0RFKhbpFJA.flac", "train", "captioning", "audioset_sl"),
    ]


def test_maestro(tmp_path):
    lines = ["canonical_composer,canonical_title,split,year,midi_filename,audio_filename,duration"]
    for split in ("train", "validation", "test"):
        path = piano_piece(tmp_path / f"2004/{split}.wav", [(2.5, 2.75, 60, 80)])
        shutil.move(path, path.with_suffix(".midi"))
        lines.append(f'Bach,"Fugue, BWV 1",{split},2004,2004/{split}.midi,2004/{split}.wav,3')
    (tmp_path / "2004/test.midi").write_bytes(b"MThd")
    (tmp_path / "maestro-v3.0.0.csv").write_text("\n".join(lines))
    note = "2.5000 2.7500 60 80"
    assert prepared(tmp_path, "--piano_seconds=2") == [
        ("test.wav", "bad MIDI"),
        *[("train.wav", "train", "piano", note)] * 2,
        *(("validation.wav", "valid", "piano", text) for text in ("", note)),
    ]


def test_a_table_keeps_each_question_and_nothing_is_cut(tmp_path):
    write_audio(tmp_path / "a.wav"), write_audio(tmp_path / "long.wav", 11)
    rows = [
        "a.wav;Who\N{NO-BREAK SPACE}is it?|Whose?;Ann;train",
        "a.wav;What?;yes;train",
        f"a.wav;Why?;{'no ' * 50};train",
    ]
    rows += [
        f"a.wav;Why?;{'no ' * 50};test",
        "long.wav;Who?;Bo;train",
        "a.wav;How?;\N{SNOWMAN};train",
        "a.wav;;x;train",
    ]
    (tmp_path / "qa.csv").write_text("\r\n".join(["Audio;Question;Answer;Split", *rows]), "utf-8-sig")
    clips = list(
        prepare(values(tmp_path, f"--train_csv={tmp_path}/qa.csv", "--tokenizer=bert", "--max_answer_tokens=40"))
    )
    assert [clip.reason or clip.split for clip in clips] == [
        *("train", "train", "answer too long", "too long", "unknown characters", "no question", "test")
    ]
    assert (
        json.loads(clips[0].labels["questions"]) == ["Who is it?", "Whose?"] and len({clip.id for clip in clips}) == 7
    )


def test_a_held_out_table_wins_and_the_task_picks_the_column(tmp_path):
    write_audio(tmp_path / "a.wav"), write_audio(tmp_path / "b.wav"), write_audio(tmp_path / "c.wav")
    rows = "audio,question,text,label,split\na.wav,One?,hello,glad,\na.wav,Two?,hello,calm,\n"
    (tmp_path / "test.csv").write_text(rows)
    (tmp_path / "metadata.csv").write_text(rows + "b.wav,One?,no,sad,development\nc.wav,One?,no,sad,Eval")
    assert [row[:2] + row[3:] for row in prepared(tmp_path, "--task=tagging")] == [
        *[("a.wav", "listed elsewhere")] * 2,
        *(("a.wav", "test", "calm"), ("a.wav", "test", "glad"), ("b.wav", "train", "sad"), ("c.wav", "test", "sad")),
    ]
    with pytest.raises(auricle.InputError, match="no column called promt"):
        prepared(tmp_path, "--question_column=promt")


def test_any_task_is_question_answering_and_a_near_miss_is_pointed_out(tmp_path, caplog):
    write_audio(tmp_path / "a.wav"), write_audio(tmp_path / "long.wav", 11)
    rows = ["a.wav,Which?,two, Counting ", "a.wav,Which?,glad,\uff45motion", "long.wav,Which?,two,counting"]
    (tmp_path / "test.csv").write_text(
        "\n".join(["audio,question,answer,task", *rows, "a.wav,What?,hi,recogniton"]), "utf-8"
    )
    assert [row[1:] for row in prepared(tmp_path)] == [
        ("test", "counting", "two"),
        ("test", "emotion", "glad"),
        ("test", "recogniton", "hi"),
        ("test", "counting", "two"),  # a long clip is scored too
    ]
    assert caplog.text.count("Did you mean") == 1 and "Did you mean recognition?" in caplog.text


@pytest.mark.parametrize(
    ("separator", "questions"),
    [("|", ["A", "B?", "Which?"]), ("||", ["A | B?", "Which?"]), ("null", ["A | B? || Which?"])],
)
def test_a_split_question_is_told_of_and_can_be_kept(tmp_path, caplog, separator, questions):
    write_audio(tmp_path / "a.wav")
    (tmp_path / "metadata.csv").write_text("audio,question,answer\na.wav,Who?,Ann\na.wav,A | B? || Which?,A")
    _, clip = prepare(values(tmp_path, f"--paraphrase_separator={separator}"))
    assert json.loads(clip.labels["questions"]) == questions
    assert ("metadata.csv, line 3 gives 'A" in caplog.text) == (len(questions) > 1)


def test_five_questions_about_a_clip_count_its_audio_once(tmp_path):
    write_audio(tmp_path / "a.wav", 7.2), write_audio(tmp_path / "b.wav", 3.6)
    rows = [f"{name}.wav,Question {number}?,yes" for number, name in enumerate("aabaaa")]
    (tmp_path / "metadata.csv").write_text("\n".join(["audio,question,answer", *rows]))
    (tmp_path / "manifests").mkdir()
    counts = write_manifests(prepare(values(tmp_path)), tmp_path / "manifests", str(tmp_path))
    assert counts["kept"]["train"]["seconds"] == pytest.approx(10.8)
    assert "train 2 clips 0.003 hours, in 6 rows" in " ".join(describe_data(counts, tmp_path).split())


def examples_of(folder, *options):
    hparams = values(folder, *options)
    parts = {
        "tokens": whole_tokens(hparams),
        "cache": None,
        "model": SimpleNamespace(encoder=SimpleNamespace(sample_rate=16000)),
    }
    clip, examples = next(prepare(hparams)), Examples(hparams | parts)
    drawn = [examples(clip, auricle.Draw(np.random.default_rng(seed), 0, True)) for seed in range(40)]
    return drawn, parts["tokens"], auricle.read_audio(clip.path, 16000)


def test_a_shift_never_costs_speech(tmp_path):
    write_audio(tmp_path / "a.wav", 0.9).with_suffix(".txt").write_text("hello")
    drawn, _, wave = examples_of(tmp_path, "--clip_seconds=1", "--max_shift_seconds=0.5")
    assert all(np.array_equal(each["audio"][-len(wave) :], wave) and len(each["audio"]) <= 16000 for each in drawn)
    assert len({len(each["audio"]) for each in drawn}) > 10 and len({tuple(each["question"]) for each in drawn}) == 5


def test_a_crowded_piano_window_shrinks_with_its_answer(tmp_path):
    notes = [midi.Note(n / 10, n / 10 + 0.05, 40 + n, 64) for n in range(28)]
    piano_piece(tmp_path / "a.wav", notes)
    notes = midi.notes_from_text(midi.notes_to_text(notes))
    drawn, tokens, wave = examples_of(tmp_path, "--piano_seconds=1", "--max_answer_tokens=40")
    for each in drawn:
        start, seconds = each["facts"]["start"], len(each["audio"]) / 16000
        assert np.array_equal(each["audio"], wave[round(start * 16000) :][: len(each["audio"])])
        assert (
            tokens.pieces(each["answer"][1:-1]) == midi.to_tokens(notes, start, seconds)
            and 20 < len(each["answer"]) <= 40
        )
