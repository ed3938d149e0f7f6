import runpy
from collections import Counter

import pytest
import soundfile

from auricle import InputError
from auricle.commands.pack.command import pack
from auricle.data.manifest_writing import write_manifests
from classifier.data.labels import classes_asked_about, labels_of
from classifier.data.prepare import prepare
from faults.training import UPDATE
from support import CLASSIFIER, noise, settings, start, write_audio
from support.processes import Injection, die

ALL_TRAIN = ("--valid_share=0", "--test_share=0")
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tSpecies\n"


def prepared(folder, *options):
    values = settings(f"--data_folder={folder}", *ALL_TRAIN, *options, recipe=CLASSIFIER).values()
    return {clip.id or clip.path.rpartition("/")[2]: clip for clip in prepare(values)}


def sides(clips):
    return {name: clip.reason or (clip.split, *labels_of(clip)) for name, clip in clips.items()}


def write(folder, names, **texts):
    for name in names.split():
        write_audio(folder / name, 0.2)
    for name, text in texts.items():
        (folder / name.replace("_", ".")).write_text(text)


def test_class_folders_are_not_taken_for_splits(tmp_path):
    write(tmp_path, "train/a.wav testudo/site/b.wav background/c.wav e.wav")
    assert sides(prepared(tmp_path)) == {
        "train/a.wav": ("train", "train"),
        "testudo/site/b.wav": ("train", "testudo"),
        "background/c.wav": ("train",),
        "e.wav": "no label",
    }


def test_packed_class_folders_keep_their_classes_and_splits(tmp_path):
    write(tmp_path / "loose", "train/dog/a.wav train/owl/b.wav test/owl/c.wav")
    pack([str(tmp_path / "loose"), str(tmp_path / "tars"), *ALL_TRAIN])
    (tmp_path / "tars/test-000000.tar").rename(tmp_path / "tars/owls-test-0.tar")
    assert sides(prepared(tmp_path / "tars", "--label_column=folder")) == sides(prepared(tmp_path / "loose"))


def test_tables_give_several_labels_and_folds(tmp_path):
    table = "File Name,Labels,Fold\na.wav,dog; 007,1\nb.wav,\"['x', 'y']\",2.0\nc.wav,,3\na.wav,cat,1\ngone.wav,x,1\n"
    write(tmp_path, "a.wav b.wav c.wav", metadata_csv=table)
    assert sides(prepared(tmp_path, "--test_fold=2", "--valid_fold=3")) == {
        "a.wav": ("train", "007", "cat", "dog"),
        "b.wav": ("test", "x", "y"),
        "c.wav": ("valid",),
        "gone.wav": "missing",
    }
    for option, message in [
        ("--test_fold=9", "There are: 1, 2.0, 3"),
        ("--label_column=bird", "label_column=bird, and .*line 2 has only"),
        ("--group_column=site", "group_column=site"),
    ]:
        with pytest.raises(InputError, match=message):
            prepared(tmp_path, option)


@pytest.mark.slow
def test_a_group_stays_on_one_side(tmp_path):
    rows = "".join(f"{number}.wav,x,site{number % 6},{number % 4}\n" for number in range(24))
    write(tmp_path, " ".join(f"{number}.wav" for number in range(24)), metadata_csv=f"wav,label,site,fold\n{rows}")
    clips = prepared(tmp_path, "--group_column=site", "--valid_share=0.3", "--test_share=0.3").values()
    assert len({(clip.group, clip.split) for clip in clips}) == 6 and len({clip.split for clip in clips}) == 3
    with pytest.raises(InputError, match=r"line 8: 'site0' is in the train fold here, and in test at .*line 2"):
        prepared(tmp_path, "--group_column=site", "--test_fold=0")


def test_raven_tables_label_the_windows_they_overlap(tmp_path):
    for name in ("night.1", "quiet", "unheard"):
        write_audio(tmp_path / f"audio/{name}.wav", 3.5, 8000)
    rows = "1\tSpectrogram 1\t1\t0,2\t1,1\tOWL\n2\tSpectrogram 1\t1\t1.9\t2.7\tFOX\n3\tSpectrogram 1\t1\t9\t10\tFOX\n"
    for name, text in (("night.1", RAVEN + rows), ("quiet", RAVEN), ("lost", RAVEN + rows)):
        (tmp_path / f"{name}.Table.1.selections.txt").write_text(text, encoding="utf-16")
    found = sides(prepared(tmp_path, "--window_seconds=1", "--raven_overlap=0"))
    windows = [found.pop(f"audio/night.1.wav@{start}")[1:] for start in (0, 8000, 16000, 20000)]
    assert windows == [("OWL",), (), ("FOX",), ()]
    assert Counter(found.values()) == {("train",): 4, "no label": 1, "missing": 1, "past the end": 1}
    (tmp_path / "quiet.Table.1.selections.txt").write_text(f"{RAVEN}1\t\t1\t2\t1\tOWL\n")
    with pytest.raises(InputError, match="line 2: '2' to '1' is not a span"):
        prepared(tmp_path)


def built(folder, *options):
    chosen = settings(
        f"--data_folder={folder}/data", f"--output_folder={folder}/run", *ALL_TRAIN, *options, recipe=CLASSIFIER
    )
    (manifests := folder / "run/manifests").mkdir(parents=True, exist_ok=True)
    write_manifests(prepare(chosen.values()), manifests, f"{folder}/data")
    return chosen.build() | {"manifest_folder": manifests}


def test_sets_are_mixed_by_weight_and_mask_what_they_do_not_annotate(tmp_path):
    write(tmp_path / "data", "a/cat/1.wav a/cat/2.wav a/dog/1.wav a/dog/2.wav b/owl/1.wav c/owl/1.wav")
    (tmp_path / "kinds.csv").write_text("Our animals\nName;Kind\ncat;pet\ndog;pet\nowl;wild\nyak;tame\n")
    sets = "[{folder: a}, {folder: b, weight: 3, classes: [dog]}, {folder: c, name: far, split: valid}]"
    hparams = built(tmp_path, f"--datasets={sets}", f"--taxonomy={tmp_path}/kinds.csv")
    assert [list(head.classes) for head in hparams["heads"]] == [["cat", "dog", "owl"], ["pet", "wild"]]
    datasets = runpy.run_path(str(CLASSIFIER / "train.py"))["dataio_prepare"](hparams)
    assert [clip.id for clip in datasets["valid"].manifest] == ["far/owl/1.wav"]
    draw = type("Draw", (), {"training": False})
    examples = [datasets["train"].example(clip, draw) for clip in datasets["train"].manifest]
    seen = Counter(
        "/".join("".join(map(str, e[key].astype(int))) for key in ("present", "annotated")) for e in examples
    )
    assert seen == {"10010/11010": 2, "01010/11010": 2, "00101/01111": 12}


@pytest.mark.parametrize(
    ("option", "taxonomy", "message"),
    [
        ("--datasets=[{folder: ../x}]", "", "must lie in"),
        ("--datasets=[{folder: cat, wieght: 2}]", "", "entry 1: it needs a folder, and may have"),
        ("--datasets=[{folder: ., weight: 0}]", "", "weight must be above 0"),
        ("--seed=1", "label,genus\ncat,Felis\n", "lacks 1 labels, such as dog"),
        ("--seed=1", "label,genus\ncat,Felis\ndog,Canis\ncat,Canis\n", "line 4: 'cat' was placed elsewhere"),
        ("--head_weights={order: 1}", "label,genus\ncat,Felis\ndog,Canis\n", "can give heads for: genus"),
        ("--backbone=wav2vec", "label,genus\ncat,Felis\ndog,Canis\n", "hparams/wav2vec.yaml"),
    ],
)
def test_wrong_settings_say_what_to_do(tmp_path, option, taxonomy, message):
    write(tmp_path, "data/cat/1.wav data/dog/1.wav", kinds_csv=taxonomy)
    with pytest.raises(InputError, match=message):
        built(tmp_path, option, f"--taxonomy={tmp_path}/kinds.csv")


def test_unlabelled_test_files_and_sites_named_like_splits(tmp_path):
    write(tmp_path / "kaggle", "test/train/a.wav dev/b.wav")
    assert sides(prepared(tmp_path / "kaggle")) == {"test/train/a.wav": ("test", "train"), "b.wav": "no label"}
    table = "file,class,species\nDevon/a.wav,Aves,['owl' 'jay']\ntest/b.wav,Aves,owl\n"
    write(tmp_path / "sites", "Devon/a.wav test/b.wav", metadata_csv=table)
    assert sides(prepared(tmp_path / "sites")) == {
        "Devon/a.wav": ("train", "jay", "owl"),
        "test/b.wav": ("test", "owl"),
    }


def test_doubtful_labels_are_refused(tmp_path):
    write(
        tmp_path,
        "data/audio/a.wav data/audio/b.wav",
        a_csv="wav,bird\naudio/a.wav,x\n",
        b_csv="wav,bird\naudio/a.wav,y",
    )
    with pytest.raises(InputError, match="same labels \\(audio\\)"):
        built(tmp_path)
    with pytest.raises(InputError, match="The columns are: wav, bird"):
        built(tmp_path, f"--train_csv={tmp_path}/a.csv")
    with pytest.raises(InputError, match="this test clip is also in train"):
        built(tmp_path, f"--train_csv={tmp_path}/a.csv", f"--test_csv={tmp_path}/b.csv", "--label_column=bird")


def test_a_combined_raven_table_from_another_computer(tmp_path):
    header = "Begin Time (s)\tEnd Time (s)\tBegin Path\tFile Offset (s)\tSpecies\tAnnotation\n"
    rows = "0\t0.2\tD:\\x\\A\\6.wav\t0\tOWL\t\n9\t9.2\tD:\\x\\B\\6.wav\t0\t\tFOX\n19\t19.2\tD:\\x\\C\\6.wav\t0\t\t\n"
    write(tmp_path, "A/6.wav B/6.wav C/6.wav", all_txt=header + rows)
    expected = {"A/6.wav@0": ("train", "OWL"), "B/6.wav@0": ("train", "FOX"), "C/6.wav@0": "no label"}
    assert sides(prepared(tmp_path)) == expected
    write(tmp_path, "", all_txt=header.replace("File Offset", "Delta Time") + rows)
    with pytest.raises(InputError, match="line 3: a table of several recordings needs"):
        prepared(tmp_path)


def asked(clips):
    return {name: clip.reason or (labels_of(clip), classes_asked_about(clip)) for name, clip in clips.items()}


def test_birdnets_folders(tmp_path):
    write(tmp_path, "Owl/1.wav Owl,Fox/2.wav NOISE/3.wav -Owl/4.wav -Owl/5.wav -Owl/6.wav")
    found = asked(prepared(tmp_path))
    assert [found[name] for name in ("Owl/1.wav", "Owl,Fox/2.wav", "NOISE/3.wav", "-Owl/4.wav")] == [
        (["Owl"], []),
        (["Fox", "Owl"], []),
        ([], []),
        ([], ["Owl"]),
    ]
    assert {clip.split for name, clip in prepared(tmp_path, "--valid_share=0.4").items() if name[0] == "-"} == {"train"}
    assert asked(prepared(tmp_path, "--birdnet_folders=False"))["Owl,Fox/2.wav"] == (["Owl,Fox"], [])


def test_an_answer_speaks_only_of_its_class_and_window(tmp_path):
    lines = "a.wav,owl,unsure a.wav,fox,Yes b.wav,owl,yes b.wav,fox,no c.wav,owl,no d.wav,owl,".split()
    write(tmp_path / "data", "a.wav b.wav c.wav d.wav", metadata_csv="\n".join(["file,label,answer", *lines]))
    (tmp_path / "kinds.csv").write_text("label,kind\nowl,bird\nfox,mammal\n")
    hparams = built(tmp_path, f"--taxonomy={tmp_path}/kinds.csv")
    train = runpy.run_path(str(CLASSIFIER / "train.py"))["dataio_prepare"](hparams)["train"]
    examples = {clip.id: train.example(clip, type("Draw", (), {"training": False})) for clip in train.manifest}
    # Fox, owl, bird and mammal: 1 is present, 0 absent, and -1 unknown.
    assert {name: (each["present"] * 1 + each["annotated"] - 1).tolist() for name, each in examples.items()} == {
        "a.wav": [1, -1, -1, 1],
        "b.wav": [0, 1, 1, -1],
        "c.wav": [-1, 0, -1, -1],
    }
    for rows, message in [
        ("a.wav,owl,yes\na.wav,owl,no", "line 3 says no to 'owl', and .*line 2 yes"),
        ("a.wav,owl,perhaps", "line 2: the answer 'perhaps'"),
        ("a.wav,owl,yes\nb.wav,owl,yes", "No training window was answered with no"),
    ]:
        write(tmp_path / "data", "", metadata_csv=f"file,label,answer\n{rows}\n")
        with pytest.raises(InputError, match=message):
            built(tmp_path)


def test_each_class_is_held_out_and_a_begun_run_keeps_its_sides(tmp_path):
    sizes = {"common": 20, "rare": 4, "single": 1}
    write(tmp_path / "data", " ".join(f"{name}/{n}.wav" for name, size in sizes.items() for n in range(size)))
    options = ("--valid_share=0.2", "--test_share=0.1", f"--output_folder={tmp_path}/run")
    before = sides(prepared(tmp_path / "data", *options))
    assert Counter(before.values()) == {
        **{("train", "common"): 14, ("valid", "common"): 4, ("test", "common"): 2},
        **{("train", "rare"): 2, ("valid", "rare"): 1, ("test", "rare"): 1, ("train", "single"): 1},
    }
    sizes = ["--sample_rate=8000", "--window_seconds=0.2", "--batch_size=1", "--cnn_channels=[2]"]
    stop = Injection(UPDATE, [2], die)
    start(
        CLASSIFIER,
        tmp_path / "run",
        f"--data_folder={tmp_path}/data",
        *options,
        *sizes,
        "--checkpoint_every=1",
        prepare=stop,
    ).finish(-9)
    gone = next(name for name, side in before.items() if side == ("valid", "rare"))
    (tmp_path / "data" / gone).unlink()
    del before[gone]
    assert sides(prepared(tmp_path / "data", *options)) == before


def test_a_sliver_of_a_recording_gets_no_second_window(tmp_path):
    soundfile.write(tmp_path / "a.wav", noise(6, 32000)[:160001], 32000)
    write(tmp_path, "", a_txt=f"{RAVEN}1\t\t1\t1\t2\tOWL\n")
    assert list(prepared(tmp_path)) == ["a.wav@0"]


def test_a_raven_table_that_does_not_say_which_column_was_corrected_is_refused(tmp_path):
    header = "Begin Time (s)\tEnd Time (s)\tCommon Name\tSpecies Code\tConfidence\n"
    write(tmp_path, "a.wav", a_txt=f"{header}0\t0.2\tBlue Jay\tblujay\t0.9\n")
    assert sides(prepared(tmp_path)) == {"a.wav@0": ("train", "blujay")}  # BirdNET's own
    write(tmp_path, "", a_txt=f"{header}0\t0.2\towl\towl\t0.9\n0\t0.2\tfox\tjay\t0.9\n")
    with pytest.raises(InputError, match="line 3: Species Code is 'jay' and Common Name 'fox'"):
        prepared(tmp_path)
    assert sides(prepared(tmp_path, "--label_column=Common Name")) == {"a.wav@0": ("train", "fox", "owl")}
