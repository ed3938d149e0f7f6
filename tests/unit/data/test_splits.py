"""Who and what is held out, and that it stays so."""

import random
import shutil

import pytest

from auricle import InputError
from auricle.data import split_named_by
from support import CLASSIFIER, CTC, DIFFUSION, WAV2VEC, prepared, rows, speech_table, write_audio


def sides(run):
    return {row["ID"]: split for split in ("train", "valid", "test") for row in rows(run / f"manifests/{split}.csv")}


def speakers(run, split):
    return {row["speaker"] for row in rows(run / f"manifests/{split}.csv")}


@pytest.mark.parametrize(("count", "kind"), [(4, "new speakers"), (9, "new speakers"), (3, "known speakers")])
def test_four_speakers_or_more_are_held_out_whole(tmp_path, count, kind):
    speech_table(tmp_path / "data", [{"speaker": f"s{number % count}"} for number in range(36)])
    run, summary = prepared(CTC, tmp_path / "run", tmp_path / "data")
    assert summary["speakers"] == {"valid": kind, "test": kind}
    assert speakers(run, "train").isdisjoint(speakers(run, "test") | speakers(run, "valid")) == (count >= 4)


@pytest.mark.slow
def test_the_main_speaker_is_trained_on_and_unnamed_clips_make_the_score_unknown(tmp_path):
    for main in "abcd":
        names = [main] * 12 + [name for name in "abcd" if name != main] + [""]
        speech_table(tmp_path / main, [{"speaker": name} for name in names])
        run, summary = prepared(CTC, tmp_path / f"run-{main}", tmp_path / main)
        assert {main, ""} < speakers(run, "train") and summary["speakers"]["test"] == "unknown"


@pytest.mark.slow
def test_librispeechs_test_speakers_are_new(real_data, tmp_path):
    run, summary = prepared(CTC, tmp_path, real_data / "librispeech/train-clean-5")
    assert speakers(run, "test") and speakers(run, "test").isdisjoint(speakers(run, "train"))
    assert summary["speakers"]["test"] == "new speakers" and "held out" not in summary["rejected"]


def test_no_source_recording_of_esc10_is_on_two_sides(real_data, tmp_path):
    table = real_data / "esc10/meta.csv"
    run, _ = prepared(CLASSIFIER, tmp_path, None, train_csv=table, match_held_out="path")
    source_of = {row["filename"]: row["src_file"] for row in rows(table)}
    sources = {
        split: {source_of[name] for name, side in sides(run).items() if side == split} for split in ("train", "test")
    }
    assert sources["test"] and sources["test"].isdisjoint(sources["train"])


@pytest.mark.slow
@pytest.mark.parametrize("column", ["site", "src_file", "speaker"])
def test_a_classifier_keeps_an_origin_whole_unless_it_is_the_class(tmp_path, column):
    cells = [{"label": f"c{number % 2}", column: f"o{number // 2 % 5}"} for number in range(30)]
    speech_table(tmp_path / "data", cells)
    run, _ = prepared(CLASSIFIER, tmp_path / "run", tmp_path / "data")
    by_origin = {(cells[int(name[:-4])][column], side) for name, side in sides(run).items()}
    assert len(by_origin) == 5 and {side for _, side in by_origin} == {"train", "valid", "test"}

    run, _ = prepared(CLASSIFIER, tmp_path / "origins", tmp_path / "data", label_column=column, remember_splits=False)
    assert len({row["label"] for row in rows(run / "manifests/train.csv")}) == 5 and rows(run / "manifests/test.csv")


@pytest.mark.slow
@pytest.mark.parametrize("recipe", [CTC, CLASSIFIER, WAV2VEC, DIFFUSION])
@pytest.mark.parametrize("given", ["folder", "train_csv", "every_csv"])
def test_a_split_column_is_honoured(tmp_path, recipe, given):
    marked = ["train"] * 8 + ["Dev"] * 2 + ["TEST"] * 4
    table = speech_table(tmp_path / "data", [{"split": split, "label": f"c{n % 2}"} for n, split in enumerate(marked)])
    tables = {"folder": (), "train_csv": ("train",), "every_csv": ("train", "valid", "test")}[given]
    run, _ = prepared(recipe, tmp_path / "run", tmp_path / "data", **{f"{split}_csv": table for split in tables})
    for split, numbers in (("valid", range(8, 10)), ("test", range(10, 14))):
        assert {row["wav"] for row in rows(run / f"manifests/{split}.csv")} == {f"$data_root/{n}.wav" for n in numbers}


def test_a_split_that_is_none_is_refused(tmp_path):
    speech_table(tmp_path / "data", [{"split": "3"}])
    with pytest.raises(InputError, match=r"line 2: the split '3'.*split_column=null"):
        prepared(CTC, tmp_path / "run", tmp_path / "data")


def test_only_whole_words_name_a_split():
    assert not any(map(split_named_by, ["testimonies", "device_2", "Devon", "valley", "trainee", "validated", "testé"]))
    names = ["test-other", "Test", "dev_clean", "train100", "validation", "training set"]
    assert list(map(split_named_by, names)) == ["test", "test", "valid", "train", "valid", "train"]


@pytest.mark.slow
@pytest.mark.parametrize(("recipe", "named"), [(CTC, 0), (CTC, 6), (CLASSIFIER, 0)])
def test_new_data_moves_nothing_in_a_new_run(tmp_path, recipe, named):
    rng, cells, before = random.Random(named), [], {}
    for number, more in enumerate([5, 1, 1, 8, 40]):
        speaker = (f"s{rng.randrange(min(named, 3 + number))}" if named else "" for _ in range(more))
        cells += [{"label": f"c{rng.randrange(2)}", "speaker": name} for name in speaker]
        speech_table(tmp_path / "data", cells)
        now = sides(prepared(recipe, tmp_path / f"run{number}", tmp_path / "data")[0])
        assert before.items() <= now.items() and len(now) == len(cells)
        before = now
    assert set(before.values()) == {"train", "valid", "test"}
    assert {path.suffix for path in (tmp_path / "data").iterdir()} == {".wav", ".csv"}


@pytest.mark.slow
def test_a_folder_called_device_is_no_validation_split(tmp_path):
    for number in range(20):
        write_audio(tmp_path / f"data/device_1/{'a' * number}.wav".replace("/.", "/b."))
    before = sides(prepared(WAV2VEC, tmp_path / "first", tmp_path / "data")[0])
    write_audio(tmp_path / "data/device_2/new.wav")
    assert before.items() <= sides(prepared(WAV2VEC, tmp_path / "second", tmp_path / "data")[0]).items()
    shutil.copytree(tmp_path / "data/device_1", tmp_path / "elsewhere/device_1")
    assert before == sides(prepared(WAV2VEC, tmp_path / "third", tmp_path / "elsewhere")[0])
